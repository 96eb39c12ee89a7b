//! The settings of a sandbox's gateway: what it allows, and the secrets that only it may hold.

use std::env;

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::forge::GITHUB;
use ai_sandbox_gateway::UPSTREAM_VARIABLE;
use ai_sandbox_gateway::access::{Allowlist, Host, Preset, Purpose, Variables, implied_hosts};

use super::options::Options;
use super::registries;
use super::values::Network;
use crate::{LaunchError, Result, say};

/// Where a sandbox's gateway runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// On the host, in the supervisor of `run`.
    Supervisor,
    /// In a container of its own, under compose and Kubernetes.
    Sidecar,
}

pub(crate) struct Gateway {
    pub allowlist: Allowlist,
    /// `GH_HOST`, if a secret's host came from it. The agent's gh needs it too.
    pub github_host: Option<String>,
    /// The value of `--upstream-proxy`.
    upstream: Option<String>,
    /// The variables that were given for the sandbox, but are secrets, and the upstream proxy.
    withheld: Variables,
}

impl Gateway {
    /// Takes the secrets out of `variables`, which are those for the agent.
    pub(super) fn new(
        options: &Options,
        placement: Placement,
        network: Network,
        agent: Option<Agent>,
        variables: &mut Variables,
    ) -> Result<Self> {
        let mut known = variables.clone();
        if let Ok(host) = env::var("GH_HOST") {
            known.entry("GH_HOST".to_owned()).or_insert(host);
        }
        let mut allowlist = options.access.check(&known)?;
        let (mut withheld, mut github_host) = (Variables::new(), None);
        for secret in &allowlist.secrets {
            let why = match (network, placement) {
                (Network::None, _) => Some("with --network none, nothing could use it"),
                (Network::Host, Placement::Sidecar) => {
                    Some("here only --network allowlist has a gateway to hold it")
                }
                _ => None,
            };
            if let Some(why) = why {
                return Err(LaunchError::bad_option("--secret", &secret.name, why));
            }
            withheld.extend(variables.remove_entry(&secret.name));
            if Purpose::of(&secret.name) == Some(Purpose::Forge(&GITHUB)) {
                github_host = known.get("GH_HOST").cloned();
            }
        }
        let upstream = options.access.upstream_proxy.clone();
        let proxy = match (&upstream, network) {
            (None, Network::Allowlist) => hosts_own_proxy(placement),
            (None, Network::Host) if !allowlist.secrets.is_empty() => hosts_own_proxy(placement),
            _ => upstream.clone(),
        };
        withheld.extend(proxy.map(|url| (UPSTREAM_VARIABLE.to_owned(), url)));

        if let Some(agent) = agent {
            allowlist.hosts.extend(Preset::Agent(agent).hosts());
        }
        if has_github_token(variables) {
            allowlist.hosts.extend(Preset::Forge(&GITHUB).hosts());
        }
        allowlist.hosts.extend(implied_hosts(variables));
        if options.allow_registries {
            allowlist.registries.extend(registries::configured()?);
        }
        Ok(Self {
            allowlist,
            github_host,
            upstream,
            withheld,
        })
    }

    /// Whether the gateway ends TLS for any host, so that clients have to trust it.
    pub fn intercepts(&self) -> bool {
        !self.allowlist.secrets.is_empty() || !self.allowlist.registries.is_empty()
    }

    /// The options that tell the gateway what to allow. They hold no secret.
    pub fn arguments(&self) -> Vec<String> {
        let Allowlist {
            secrets,
            registries,
            hosts,
            addresses,
            certificates: _,
        } = &self.allowlist;
        let mut arguments = Vec::new();
        arguments.extend(secrets.iter().map(|secret| format!("--secret={secret}")));
        arguments.extend(registries.iter().map(|host| format!("--registry={host}")));
        arguments.extend(hosts.iter().map(|host| format!("--allow-host={host}")));
        for (name, address) in addresses {
            arguments.push(format!("--add-host={name}:{address}"));
        }
        arguments
    }

    /// The names of the variables that the gateway cannot start without.
    pub fn needs(&self) -> Vec<String> {
        let secrets = self.allowlist.secrets.iter();
        let mut names = Vec::from_iter(secrets.map(|secret| secret.name.clone()));
        if self.value(UPSTREAM_VARIABLE).is_some() {
            names.push(UPSTREAM_VARIABLE.to_owned());
        }
        names
    }

    /// Takes the secrets out of a command's variables.
    pub fn withhold_from(&self, variables: &mut Variables) -> Result<()> {
        for secret in &self.allowlist.secrets {
            variables.remove(&secret.name);
        }
        self.values(variables).map(drop)
    }

    /// The values of what the gateway needs. None of them may be among the variables that the agent gets.
    pub fn values(&self, for_agent: &Variables) -> Result<Variables> {
        let mut values = Variables::new();
        for name in &self.needs() {
            let Some(value) = self.value(name) else {
                let why = "that variable is not set here";
                return Err(LaunchError::bad_option("--secret", name, why));
            };
            for (other, passed) in for_agent {
                if passed.contains(value.trim()) {
                    let why = "it holds the value of a secret, so it would give that away";
                    return Err(LaunchError::bad_option("the variable", other, why));
                }
            }
            values.insert(name.clone(), value);
        }
        for secret in &self.allowlist.secrets {
            secret.value(&values)?;
        }
        if let Ok(hosts) = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")) {
            values.insert("NO_PROXY".to_owned(), hosts);
        }
        Ok(values)
    }

    /// Fails if a text that will be written to a file holds the value that a secret has on this machine.
    pub fn check_hidden_from(&self, text: &str) -> Result<()> {
        for secret in &self.allowlist.secrets {
            if let Some(value) = self.value(&secret.name)
                && text.contains(value.trim())
            {
                let why =
                    "its value is also in a variable or in the command, which would give it away";
                return Err(LaunchError::bad_option("--secret", &secret.name, why));
            }
        }
        Ok(())
    }

    /// The value of `--upstream-proxy`. It is an error if that cannot be written to a file.
    pub fn upstream_for_file(&self) -> Result<Option<&str>> {
        let url = self.upstream.as_deref();
        if let Some((_, host)) = url.and_then(|url| url.rsplit_once('@')) {
            let why = "its login would be written where the agent can read it; set AI_SANDBOX_UPSTREAM_PROXY instead";
            return Err(LaunchError::bad_option("--upstream-proxy", host, why));
        }
        Ok(url)
    }

    fn value(&self, name: &str) -> Option<String> {
        let given = self.withheld.get(name).cloned();
        let value = given.or_else(|| env::var(name).ok());
        value.filter(|value| !value.trim().is_empty())
    }
}

pub(super) fn has_github_token(variables: &Variables) -> bool {
    variables.contains_key("GH_TOKEN") || variables.contains_key("GITHUB_TOKEN")
}

/// The proxy that this machine goes out through, if the gateway can use it and the user has named no other.
fn hosts_own_proxy(placement: Placement) -> Option<String> {
    let value = |name: &str| env::var(name).ok().filter(|url| !url.trim().is_empty());
    if value(UPSTREAM_VARIABLE).is_some() {
        return None;
    }
    let url = value("HTTPS_PROXY").or_else(|| value("https_proxy"))?;
    let is_loopback = Host::parse(&url)
        .is_some_and(|host| host.pattern == "localhost" || host.pattern.starts_with("127."));
    let why = if url.starts_with("socks") {
        "it is not an HTTP proxy"
    } else if placement == Placement::Sidecar && (is_loopback || url.contains("[::1]")) {
        "a container cannot reach this machine's loopback address"
    } else {
        return Some(url);
    };
    say(format_args!(
        "HTTPS_PROXY is not used, since {why}; name another proxy with --upstream-proxy"
    ));
    None
}
