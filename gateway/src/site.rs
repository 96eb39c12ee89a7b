//! Where a request goes, and what the gateway knows about that host.

use std::fmt;
use std::sync::Arc;

use hyper::http::uri::Authority;

use crate::Error;
use crate::access::{Allowlist, Host, Purpose, SecretName, Variables};

/// A secret with its value.
pub(crate) struct Secret {
    pub name: SecretName,
    pub value: String,
}

/// A host and a port, as a client names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    /// In lower case, with no dot at the end.
    pub name: String,
    pub port: u16,
}

/// An allowed destination.
#[derive(Clone)]
pub(crate) struct Site {
    pub destination: Destination,
    pub kind: Kind,
    pub is_tls: bool,
    secrets: Vec<Arc<Secret>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It has no secret and no rule, so its traffic is not read.
    Unguarded,
    /// github.com, or a host under ghe.com: git and web pages.
    GitHubWeb,
    /// Their `api.` and `uploads.` hosts.
    GitHubApi,
    /// An Enterprise Server, which has git and the API on one host.
    GitHubServer,
    Registry,
    Model,
    Other,
}

/// The allowlist, with the secrets' values.
pub(crate) struct Sites {
    pub allowlist: Allowlist,
    pub secrets: Vec<Arc<Secret>>,
}

impl Destination {
    pub fn of(authority: &Authority, default_port: u16) -> Self {
        Self {
            name: authority.host().trim_end_matches('.').to_ascii_lowercase(),
            port: authority.port_u16().unwrap_or(default_port),
        }
    }

    /// False for a pattern, an address, or anything else that a person should not be asked to allow.
    pub fn is_plain_name(&self) -> bool {
        self.is_name()
            && self
                .name
                .rsplit('.')
                .next()
                .is_some_and(|last| last.starts_with(|c: char| c.is_ascii_alphabetic()))
    }

    pub fn is_name(&self) -> bool {
        self.name.len() <= 253
            && self
                .name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

impl Sites {
    pub fn new(allowlist: Allowlist, variables: &Variables) -> Result<Self, Error> {
        let secret = |name: &SecretName| {
            let value = name.value(variables)?.to_owned();
            Ok(Arc::new(Secret {
                name: name.clone(),
                value,
            }))
        };
        let secrets = allowlist
            .secrets
            .iter()
            .map(secret)
            .collect::<Result<_, Error>>()?;
        Ok(Self { allowlist, secrets })
    }

    /// The hosts whose traffic is read.
    pub fn guarded(&self) -> impl Iterator<Item = &Host> {
        let with_secrets = self.secrets.iter().flat_map(|secret| &secret.name.hosts);
        with_secrets.chain(&self.allowlist.registries)
    }

    /// `None` if the destination is not allowed.
    pub fn find(&self, destination: &Destination) -> Option<Site> {
        let Destination { name, port } = destination;
        let covers = |host: &Host| destination.is_name() && host.covers(name, *port);
        let secrets = self
            .secrets
            .iter()
            .filter(|secret| secret.name.hosts.iter().any(covers));
        let secrets: Vec<_> = secrets.cloned().collect();
        let is_for = |purpose| {
            secrets
                .iter()
                .any(|secret| Purpose::of(&secret.name.name) == Some(purpose))
        };
        let is_registry = self.allowlist.registries.iter().any(covers);
        let kind = match github_site(name) {
            _ if secrets.is_empty() && !is_registry => self
                .allowlist
                .hosts
                .iter()
                .any(covers)
                .then_some(Kind::Unguarded)?,
            Some(site) if site == name || name.starts_with("www.") => Kind::GitHubWeb,
            Some(_) => Kind::GitHubApi,
            None if is_registry || is_for(Purpose::Registry) => Kind::Registry,
            None if is_for(Purpose::GitHub) => Kind::GitHubServer,
            None if is_for(Purpose::Model) => Kind::Model,
            None => Kind::Other,
        };
        Some(Site {
            destination: destination.clone(),
            kind,
            is_tls: false,
            secrets,
        })
    }
}

impl Site {
    pub fn unguarded(destination: &Destination) -> Self {
        Self {
            destination: destination.clone(),
            kind: Kind::Unguarded,
            is_tls: false,
            secrets: Vec::new(),
        }
    }

    /// The secrets that may go to it. None does without TLS.
    pub fn secrets(&self) -> &[Arc<Secret>] {
        if self.is_tls { &self.secrets } else { &[] }
    }

    pub fn is_github(&self) -> bool {
        matches!(
            self.kind,
            Kind::GitHubWeb | Kind::GitHubApi | Kind::GitHubServer
        )
    }

    /// The host, as the policy's `repositories` would name it.
    pub fn forge(&self) -> &str {
        github_site(&self.destination.name).unwrap_or(&self.destination.name)
    }

    pub fn default_port(&self) -> u16 {
        if self.is_tls { 443 } else { 80 }
    }

    /// The name, with the port unless that is the default.
    pub fn authority(&self) -> String {
        if self.destination.port == self.default_port() {
            self.destination.name.clone()
        } else {
            self.destination.to_string()
        }
    }

    pub fn url(&self, path: &str) -> String {
        let scheme = if self.is_tls { "https" } else { "http" };
        format!("{scheme}://{}{path}", self.authority())
    }
}

/// The main name of the GitHub cloud site that `name` belongs to.
fn github_site(name: &str) -> Option<&str> {
    let main = ["api.", "uploads.", "www."]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name);
    let is_tenant = main
        .strip_suffix(".ghe.com")
        .is_some_and(|tenant| !tenant.contains('.'));
    (main == "github.com" || is_tenant).then_some(main)
}
