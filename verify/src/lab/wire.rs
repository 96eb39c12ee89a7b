//! What a sandbox needs in order to reach the mocks over TLS, directly or through a gateway.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ai_sandbox_support::At;

use super::{Lab, Route};
use crate::mock::wire::{self, HOSTS, REGISTRY_HOST, token};
use crate::mock::{Identity, Log, Server, Transport};
use crate::{Error, RunningGateway};

/// The variables by which git, gh, npm and curl find the certificates to trust.
const TRUST: [&str; 4] = [
    "GIT_SSL_CAINFO",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
];

pub(super) struct Wire {
    gateway: Option<RunningGateway>,
    hosts: Server,
    lab: Lab,
    /// The file with the certificate that the hosts' clients have to trust.
    authority: PathBuf,
}

impl Wire {
    /// Starts the hosts and the gateway, whose files are put beside `fixture`.
    pub fn start(lab: &Lab, log: &Log, fixture: &Path) -> Result<Self, Error> {
        let identity = Identity::new(&HOSTS.map(|(host, _)| host)).map_err(Error::Mock)?;
        let authority = fixture.with_file_name("hosts.pem");
        fs::write(&authority, identity.authority).at("write", &authority)?;
        let (server, log, fixture) = (lab.clone(), log.clone(), fixture.to_owned());
        let hosts = Server::start(Transport::Tls(identity.config), move |request| {
            wire::answer(&request, &log, server.git(&fixture))
        });
        let mut wire = Self {
            gateway: None,
            hosts: hosts.map_err(Error::mock)?,
            lab: lab.clone(),
            authority,
        };
        wire.start_gateway()?;
        Ok(wire)
    }

    /// Starts the lab's gateway, in place of one that is running.
    pub fn start_gateway(&mut self) -> Result<(), Error> {
        self.gateway = None;
        let Some((program, options)) = self.lab.0.gateway.get() else {
            return Ok(());
        };
        let mut command = Command::new(program);
        command
            .env_clear()
            .args(["gateway", "--listen=127.0.0.1:0"])
            .args(["--registry", REGISTRY_HOST])
            .args(options)
            .args(["--upstream-proxy", &self.hosts.url(), "--ca-cert"])
            .arg(&self.authority);
        for (host, variable) in HOSTS.iter().filter(|(host, _)| !host.starts_with("api.")) {
            command
                .arg(format!("--secret={variable}={host}"))
                .env(variable, token(variable));
        }
        let state = self.authority.with_file_name("gateway");
        self.gateway = Some(RunningGateway::start(&mut command, &state)?);
        Ok(())
    }

    /// Gives a client the real tokens and a direct way to the hosts, or else what the gateway hands out.
    pub fn connect(&self, route: Route, client: &mut Command) {
        client.env("GIT_ALLOW_PROTOCOL", "file:https");
        match &self.gateway {
            Some(gateway) if route == Route::Guarded => client.envs(&gateway.variables),
            _ => client
                .env("https_proxy", self.hosts.url())
                .envs(TRUST.map(|name| (name, &self.authority)))
                .envs(HOSTS.map(|(_, variable)| (variable, token(variable)))),
        };
    }
}
