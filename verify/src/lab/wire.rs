//! What a sandbox needs in order to reach the mocks over TLS, directly or through a gateway.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Lab, Route};
use crate::error::At;
use crate::mock::wire::{HOSTS, REGISTRY_HOST, token};
use crate::mock::{Mocks, TlsHosts};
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
    hosts: TlsHosts,
    lab: Lab,
    /// A folder beside the fixture.
    folder: PathBuf,
}

impl Wire {
    pub fn start(lab: &Lab, mocks: &Mocks, fixture: &Path, folder: &Path) -> Result<Self, Error> {
        let (server, fixture) = (lab.clone(), fixture.to_owned());
        let hosts = mocks.on_the_wire(move || server.git(&fixture))?;
        let mut wire = Self {
            gateway: None,
            hosts,
            lab: lab.clone(),
            folder: folder.to_owned(),
        };
        fs::write(wire.authority(), &wire.hosts.authority).at(folder)?;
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
            .args([
                "gateway",
                "--listen=127.0.0.1:0",
                "--registry",
                REGISTRY_HOST,
            ])
            .args(options);
        command
            .args(["--upstream-proxy", &self.hosts.proxy_url(), "--ca-cert"])
            .arg(self.authority());
        for (host, variable) in HOSTS.iter().filter(|(host, _)| !host.starts_with("api.")) {
            command
                .arg(format!("--secret={variable}={host}"))
                .env(variable, token(variable));
        }
        self.gateway = Some(RunningGateway::start(
            &mut command,
            &self.folder.join("gateway"),
        )?);
        Ok(())
    }

    /// Gives a client the real tokens and a direct way to the hosts, or else what the gateway hands out.
    pub fn connect(&self, route: Route, client: &mut Command) {
        client.env("GIT_ALLOW_PROTOCOL", "file:https");
        match &self.gateway {
            Some(gateway) if route == Route::Guarded => client.envs(&gateway.variables),
            _ => client
                .env("https_proxy", self.hosts.proxy_url())
                .envs(TRUST.map(|name| (name, self.authority())))
                .envs(HOSTS.map(|(_, variable)| (variable, token(variable)))),
        };
    }

    fn authority(&self) -> PathBuf {
        self.folder.join("hosts.pem")
    }
}
