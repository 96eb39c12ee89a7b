//! Where a request goes, and what the gateway knows about that host.

use std::collections::BTreeSet;
use std::fmt;
use std::net::Ipv4Addr;
use std::sync::Arc;

use ai_sandbox_denylist::forge::{CloudHost, Forge, Serves};
use hyper::Uri;
use hyper::http::uri::Authority;

use crate::Error;
use crate::access::{Allowlist, Host, Purpose, SecretName, Variables, chatgpt};
use crate::scrub::Patterns;

/// A secret with its value.
pub(crate) struct Secret {
    pub name: SecretName,
    pub value: String,
}

/// A host and a port, as a client names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    /// The name in lower case, with no dot at the end.
    pub name: String,
    pub port: u16,
}

/// How a connection carries HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Plain,
    Tls,
}

/// An allowed destination.
#[derive(Clone)]
pub(crate) struct Site {
    pub destination: Destination,
    /// The name by which a policy's `repositories` know it.
    main: String,
    pub kind: Kind,
    pub transport: Transport,
    secrets: Vec<Arc<Secret>>,
    /// What to mask in its replies, if that does not follow from its secrets and those that the gateway has started with.
    pub own_patterns: Option<Arc<Patterns>>,
}

/// What a site is, which decides the rules for it and how its secret is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It has no secret and no rule, so its traffic is not read.
    Unguarded,
    /// One of the hosts of a forge in the table.
    Forge(&'static Forge, Serves),
    Registry,
    Model,
    /// One of the hosts of a ChatGPT sign-in that the gateway keeps.
    ChatGpt,
    Other,
}

/// The allowlist, with the secrets' values.
pub(crate) struct Sites {
    pub allowlist: Allowlist,
    pub secrets: Vec<Arc<Secret>>,
    chatgpt_hosts: Vec<Host>,
    companions: Vec<Companion>,
}

/// A further host of a forge's site, which gets that site's token.
struct Companion {
    host: Host,
    serves: Serves,
    /// The site's own name.
    main: String,
    forge: &'static Forge,
    secret: Arc<Secret>,
}

impl Companion {
    fn all_of(secret: &Arc<Secret>) -> Vec<Self> {
        let (Some(forge), mut all) = (Forge::of_token(&secret.name.name), Vec::new()) else {
            return Vec::new();
        };
        for main in &secret.name.hosts {
            let is_part = CloudHost::named(&main.pattern).is_some_and(|it| it.site != main.pattern);
            if is_part || main.pattern.contains('*') || main.pattern.parse::<Ipv4Addr>().is_ok() {
                continue;
            }
            for (pattern, serves) in forge.companions_of(&main.pattern) {
                let (host, secret) = (
                    Host {
                        pattern,
                        port: main.port,
                    },
                    Arc::clone(secret),
                );
                all.push(Self {
                    host,
                    serves,
                    main: main.pattern.clone(),
                    forge,
                    secret,
                });
            }
        }
        all
    }
}

impl Transport {
    pub fn of(url: &Uri) -> Self {
        match url.scheme_str() {
            Some("https") => Self::Tls,
            _ => Self::Plain,
        }
    }

    pub fn default_port(self) -> u16 {
        match self {
            Self::Plain => 80,
            Self::Tls => 443,
        }
    }
}

impl Destination {
    pub fn of(authority: &Authority, default_port: u16) -> Self {
        Self {
            name: authority.host().trim_end_matches('.').to_ascii_lowercase(),
            port: authority.port_u16().unwrap_or(default_port),
        }
    }

    /// Whether a person can be asked to allow it, which is not so for a pattern or an address.
    pub fn is_plain_name(&self) -> bool {
        let last_label = self.name.rsplit('.').next().unwrap_or_default();
        self.is_name() && last_label.starts_with(|c: char| c.is_ascii_alphabetic())
    }

    pub fn is_name(&self) -> bool {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        self.name.len() <= 253 && self.name.chars().all(is_allowed)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

impl Sites {
    pub fn new(allowlist: Allowlist, variables: &Variables) -> Result<Self, Error> {
        let mut secrets = Vec::new();
        for name in allowlist.secrets.clone() {
            let value = name.value(variables)?.to_owned();
            secrets.push(Arc::new(Secret { name, value }));
        }
        let mut chatgpt_hosts = Vec::new();
        if allowlist.chatgpt.is_some() {
            chatgpt_hosts.extend(
                [chatgpt::TOKEN_HOST, chatgpt::SERVICE_HOST]
                    .into_iter()
                    .filter_map(Host::parse),
            );
        }
        let companions = secrets.iter().flat_map(Companion::all_of).collect();
        Ok(Self {
            allowlist,
            secrets,
            chatgpt_hosts,
            companions,
        })
    }

    /// The hosts whose traffic is read.
    pub fn guarded(&self) -> impl Iterator<Item = &Host> {
        let with_secrets = self.secrets.iter().flat_map(|secret| &secret.name.hosts);
        with_secrets
            .chain(&self.allowlist.registries)
            .chain(&self.chatgpt_hosts)
            .chain(self.companions.iter().map(|it| &it.host))
    }

    /// The site of that name as the gateway itself reaches it, or `None` if that is not allowed.
    pub fn with_tls(&self, name: &str) -> Option<Site> {
        let (name, transport) = (name.to_owned(), Transport::Tls);
        let site = self.find(&Destination {
            name,
            port: transport.default_port(),
        })?;
        Some(Site { transport, ..site })
    }

    /// The site at a destination, or `None` if that is not allowed.
    pub fn find(&self, destination: &Destination) -> Option<Site> {
        let Destination { name, port } = destination;
        let covers = |host: &Host| destination.is_name() && host.covers(name, *port);
        let mut secrets = self.secrets.clone();
        secrets.retain(|secret| secret.name.hosts.iter().any(covers));
        if secrets.is_empty()
            && let Some(companion) = self.companions.iter().find(|it| covers(&it.host))
        {
            let mut site = Site::unguarded(destination);
            site.kind = Kind::Forge(companion.forge, companion.serves);
            site.secrets.push(Arc::clone(&companion.secret));
            if companion.serves == Serves::Api {
                site.main.clone_from(&companion.main);
            }
            return Some(site);
        }
        let purposes = Vec::from_iter(secrets.iter().filter_map(|own| Purpose::of(&own.name.name)));
        let forge = purposes.iter().find_map(|purpose| match purpose {
            Purpose::Forge(forge) => Some(*forge),
            Purpose::Registry | Purpose::Model => None,
        });
        let is_registry = self.allowlist.registries.iter().any(covers);
        let kind = if secrets.is_empty() && self.chatgpt_hosts.iter().any(covers) {
            Kind::ChatGpt
        } else if secrets.is_empty() && !is_registry {
            if !self.allowlist.hosts.iter().any(covers) {
                return None;
            }
            Kind::Unguarded
        } else if let Some(cloud) = CloudHost::named(name) {
            Kind::Forge(cloud.forge, cloud.serves)
        } else if let Some(forge) = forge {
            Kind::Forge(forge, Serves::Everything)
        } else if is_registry || purposes.contains(&Purpose::Registry) {
            Kind::Registry
        } else if purposes.contains(&Purpose::Model) {
            Kind::Model
        } else {
            Kind::Other
        };
        Some(Site {
            kind,
            secrets,
            ..Site::unguarded(destination)
        })
    }
}

impl Site {
    pub fn unguarded(destination: &Destination) -> Self {
        let name = destination.name.as_str();
        Self {
            destination: destination.clone(),
            main: CloudHost::named(name)
                .map_or(name, |cloud| cloud.site)
                .to_owned(),
            kind: Kind::Unguarded,
            transport: Transport::Plain,
            secrets: Vec::new(),
            own_patterns: None,
        }
    }

    /// The same site, with a token that has no name as its one secret.
    pub fn with_token(&self, token: &str) -> Self {
        let (name, value) = (
            SecretName {
                name: String::new(),
                hosts: BTreeSet::new(),
                is_exported: false,
            },
            token.to_owned(),
        );
        Self {
            secrets: vec![Arc::new(Secret { name, value })],
            own_patterns: Some(Arc::new(Patterns::new([token]))),
            ..self.clone()
        }
    }

    /// The secrets that may go to it. None does without TLS.
    pub fn secrets(&self) -> &[Arc<Secret>] {
        match self.transport {
            Transport::Plain => &[],
            Transport::Tls => &self.secrets,
        }
    }

    /// Whether it has a token, and may have repositories.
    pub fn may_serve_git(&self) -> bool {
        let kind_fits = matches!(
            self.kind,
            Kind::Forge(_, Serves::Web | Serves::Everything) | Kind::Registry | Kind::Other
        );
        kind_fits && !self.secrets.is_empty()
    }

    /// The kind of forge that it belongs to, if that is in the table.
    pub fn forge(&self) -> Option<&'static Forge> {
        match self.kind {
            Kind::Forge(forge, _) => Some(forge),
            _ => None,
        }
    }

    /// The forge whose API is at `path` on this site.
    pub fn api_at(&self, path: &str) -> Option<&'static Forge> {
        let is_below = |api: &&str| path == *api || (api.ends_with('/') && path.starts_with(api));
        match self.kind {
            Kind::Forge(forge, Serves::Api) => Some(forge),
            Kind::Forge(forge, Serves::Everything) if forge.server_api.iter().any(is_below) => {
                Some(forge)
            }
            _ => None,
        }
    }

    /// The repository at `path` on this site, as the policy's `repositories` would name it.
    pub fn repository(&self, path: &str) -> String {
        format!("{}/{path}", self.main)
    }

    /// The URL of `path` on this site. It has a port only if that is not the default.
    pub fn url(&self, path: &str) -> String {
        let scheme = match self.transport {
            Transport::Plain => "http",
            Transport::Tls => "https",
        };
        if self.destination.port == self.transport.default_port() {
            format!("{scheme}://{}{path}", self.destination.name)
        } else {
            format!("{scheme}://{}{path}", self.destination)
        }
    }
}
