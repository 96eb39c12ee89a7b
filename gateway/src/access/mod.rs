//! What a sandbox may reach, and with which secrets. `gateway`, `run` and `init` share these options.

pub mod chatgpt;
mod host;
mod providers;
mod secret;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;

use ai_sandbox_denylist::forge::FORGES;
use ai_sandbox_support::At;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub use self::host::Host;
pub use self::providers::{COPILOT_TOKEN, Preset, base_url_variable, implied_hosts, provider_keys};
pub use self::secret::{Purpose, SecretName, is_ordinary_word, is_placeholder};
use crate::Error;

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Network", about = None, long_about = None)]
pub struct Access {
    /// Keep the value of this variable in the gateway, which adds it to requests to these hosts
    #[arg(long, value_name = "NAME[=HOST,...]")]
    pub secret: Vec<String>,
    /// Allow a package registry, for reading only
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    pub registry: Vec<String>,
    /// Allow a host on ports 80 and 443, or on the port given; `*` stands for part of a name
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// Allow the hosts of an agent, or of a forge
    #[arg(long, value_enum, value_delimiter = ',')]
    pub preset: Vec<Preset>,
    /// Give the address of a name, which may then be a private one
    #[arg(long, value_name = "NAME:IP")]
    pub add_host: Vec<String>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Vec<PathBuf>,
    /// Go out through this proxy, except to the hosts in NO_PROXY [variable: AI_SANDBOX_UPSTREAM_PROXY]
    #[arg(long, value_name = "URL")]
    pub upstream_proxy: Option<String>,
}

/// The hosts that a gateway lets its clients reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Allowlist,
    /// Any host at any address, for clients that have the machine's network anyway, and come only for the secrets.
    Everywhere,
}

/// The same options, checked.
#[derive(Clone, Debug)]
pub struct Allowlist {
    pub secrets: Vec<SecretName>,
    pub registries: BTreeSet<Host>,
    /// The hosts that are allowed besides those.
    pub hosts: BTreeSet<Host>,
    pub addresses: BTreeMap<String, IpAddr>,
    /// The extra certificates as PEM text.
    pub certificates: String,
    /// The project's repositories, to which writes are limited unless the policy lists its own.
    pub repositories: Option<Vec<String>>,
    /// Where the user's ChatGPT sign-in is kept, if this gateway's clients may use it.
    pub chatgpt: Option<chatgpt::Keeper>,
    /// The folder with the records of what the project has pushed, if its sandboxes share them.
    pub push_records: Option<PathBuf>,
}

impl Allowlist {
    /// Whether a client can use a token through the gateway, and so has to show the gateway's password.
    pub fn has_secrets(&self) -> bool {
        !self.secrets.is_empty() || self.chatgpt.is_some()
    }
}

impl Access {
    /// `variables` can name the hosts of a known secret, as `GH_HOST` does.
    pub fn check(&self, variables: &Variables) -> Result<Allowlist, Error> {
        let mut secrets = Vec::new();
        for text in &self.secret {
            secrets.push(SecretName::parse(text, variables)?);
        }
        let mut hosts = Host::parse_all("--allow-host", &self.allow_host)?;
        hosts.extend(self.preset.iter().copied().flat_map(Preset::hosts));
        for host in secrets.iter().flat_map(|secret| &secret.hosts) {
            if let Some(forge) = FORGES.iter().find(|forge| forge.cloud == host.pattern) {
                hosts.extend(Preset::Forge(forge).hosts());
            }
        }
        let addresses = self.add_host.iter().map(|text| address(text));
        let certificates = self.ca_cert.iter().map(certificate);
        Ok(Allowlist {
            registries: Host::parse_all("--registry", &self.registry)?,
            hosts,
            secrets,
            repositories: None,
            chatgpt: None,
            push_records: None,
            addresses: addresses.collect::<Result<_, _>>()?,
            certificates: certificates.collect::<Result<_, _>>()?,
        })
    }
}

fn address(text: &str) -> Result<(String, IpAddr), Error> {
    if let Some((name, address)) = text.split_once([':', '='])
        && let Some(host) = Host::parse(name)
        && let Ok(address) = address.trim_matches(['[', ']']).parse()
    {
        return Ok((host.pattern, address));
    }
    let why = "expected a name and an address, such as git.example.com:10.0.0.5";
    Err(Error::bad_option("--add-host", text, why))
}

fn certificate(file: &PathBuf) -> Result<String, Error> {
    let bytes = fs::read(file).at("read", file)?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    let why = match found {
        _ if text.contains("PRIVATE KEY") => {
            "it holds a private key, which the agent would be able to read"
        }
        Ok(found) if !found.is_empty() => return Ok(found.iter().map(as_pem).collect()),
        _ => "it is not a PEM certificate",
    };
    Err(Error::bad_option("--ca-cert", file.display(), why))
}

pub(crate) fn as_pem(certificate: &CertificateDer) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new("CERTIFICATE", certificate.to_vec()), config)
}
