//! The settings of a sandbox's gateway: what it allows, and the secrets that only it may hold.

use std::env;

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::forge::GITHUB;
use ai_sandbox_gateway::UPSTREAM_VARIABLE;
use ai_sandbox_gateway::access::{Allowlist, Host, Preset, Purpose, Variables, implied_hosts};

use crate::options::{Network, Options};
use crate::{LaunchError, Result, registries, say};

pub(crate) const PORT: u16 = 3128;
/// In a cluster, the port for probes, which the agents may not reach.
pub(crate) const PROBE_PORT: u16 = 3129;
/// The variables that give a pod its own name, and the address of the gateway's Service.
pub(crate) const POD_VARIABLE: &str = "AI_SANDBOX_POD";
pub(crate) const SERVICE_VARIABLE: &str = "AI_SANDBOX_SERVICE";
/// The gateway's folder, in its container. The agent's has the subfolder for clients at the same path.
pub const STATE: &str = "/var/lib/ai-sandbox/gateway";
pub(crate) const CLIENT: &str = "/var/lib/ai-sandbox/gateway/client";
/// Where `run` hands the secrets over, on a tmpfs.
pub(crate) const SECRETS_FILE: &str = "/tmp/secrets.json";

pub(crate) struct Gateway {
    pub allowlist: Allowlist,
    /// `GH_HOST`, if a secret's host came from it. The agent's gh needs it too.
    pub github_host: Option<String>,
    /// The variables that were given for the sandbox, but are secrets, and the upstream proxy.
    withheld: Variables,
}

impl Gateway {
    /// Takes the secrets out of `variables`, which are those for the agent.
    pub fn new(options: &Options, agent: Option<Agent>, variables: &mut Variables) -> Result<Self> {
        let mut known = variables.clone();
        if let Ok(host) = env::var("GH_HOST") {
            known.entry("GH_HOST".to_owned()).or_insert(host);
        }
        let mut allowlist = options.access.check(&known)?;
        if let (Some(secret), Network::None | Network::Host) =
            (allowlist.secrets.first(), options.network)
        {
            return Err(LaunchError::bad_option(
                "--secret",
                &secret.name,
                "only --network allowlist has a gateway to hold it",
            ));
        }
        let secrets = || allowlist.secrets.iter().map(|secret| &secret.name);
        let mut withheld: Variables = secrets()
            .filter_map(|name| variables.remove_entry(name))
            .collect();
        let upstream = options
            .access
            .upstream_proxy
            .clone()
            .or_else(|| (options.network == Network::Allowlist).then(hosts_own_proxy)?);
        withheld.extend(upstream.map(|url| (UPSTREAM_VARIABLE.to_owned(), url)));
        let github_host = known
            .remove("GH_HOST")
            .filter(|_| secrets().any(|name| Purpose::of(name) == Some(Purpose::Forge(&GITHUB))));

        let has_github_token = ["GH_TOKEN", "GITHUB_TOKEN"]
            .iter()
            .any(|name| variables.contains_key(*name));
        let presets = agent
            .map(Preset::Agent)
            .into_iter()
            .chain(has_github_token.then_some(Preset::Forge(&GITHUB)));
        allowlist.hosts.extend(
            presets
                .flat_map(Preset::hosts)
                .chain(implied_hosts(variables)),
        );
        if options.allow_registries {
            let found = Some(registries::configured()).filter(|found| !found.is_empty());
            allowlist
                .registries
                .extend(found.ok_or(LaunchError::NoRegistries)?);
        }
        Ok(Self {
            allowlist,
            github_host,
            withheld,
        })
    }

    /// Whether it ends TLS for any host, so that clients have to trust it.
    pub fn intercepts(&self) -> bool {
        !self.allowlist.secrets.is_empty() || !self.allowlist.registries.is_empty()
    }

    /// The options that say what it allows. They hold no secret.
    pub fn arguments(&self) -> Vec<String> {
        let Allowlist {
            secrets,
            registries,
            hosts,
            addresses,
            certificates: _,
        } = &self.allowlist;
        let mut arguments =
            Vec::from_iter(secrets.iter().map(|secret| format!("--secret={secret}")));
        arguments.extend(registries.iter().map(|host| format!("--registry={host}")));
        arguments.extend(hosts.iter().map(|host| format!("--allow-host={host}")));
        arguments.extend(
            addresses
                .iter()
                .map(|(name, address)| format!("--add-host={name}:{address}")),
        );
        arguments
    }

    /// The names of the variables that it cannot start without.
    pub fn needs(&self) -> Vec<String> {
        let secrets = self
            .allowlist
            .secrets
            .iter()
            .map(|secret| secret.name.clone());
        secrets
            .chain(
                self.value(UPSTREAM_VARIABLE)
                    .map(|_| UPSTREAM_VARIABLE.to_owned()),
            )
            .collect()
    }

    /// The values to hand over for `names`. None of them may be among the variables that the agent gets.
    pub fn values(&self, names: &[String], for_agent: &Variables) -> Result<Variables> {
        let mut values = Variables::new();
        for name in names {
            let value = self.value(name).ok_or_else(|| {
                LaunchError::bad_option("--secret", name, "that variable is not set here")
            })?;
            if let Some((other, _)) = for_agent
                .iter()
                .find(|(_, passed)| passed.contains(value.trim()))
            {
                return Err(LaunchError::bad_option(
                    "the variable",
                    other,
                    "it holds the value of a secret, so it would give that away",
                ));
            }
            values.insert(name.clone(), value);
        }
        for secret in self
            .allowlist
            .secrets
            .iter()
            .filter(|secret| names.contains(&secret.name))
        {
            secret.value(&values)?;
        }
        let no_proxy = env::var("NO_PROXY").or_else(|_| env::var("no_proxy"));
        values.extend(no_proxy.map(|hosts| ("NO_PROXY".to_owned(), hosts)));
        Ok(values)
    }

    /// Fails if one of `texts` holds the value that a secret has on this machine.
    pub fn check_hidden_from<'t>(
        &self,
        texts: impl Iterator<Item = &'t String> + Clone,
    ) -> Result<()> {
        let is_shown = |name: &&String| {
            self.value(name)
                .is_some_and(|value| texts.clone().any(|text| text.contains(value.trim())))
        };
        let shown = self
            .allowlist
            .secrets
            .iter()
            .map(|secret| &secret.name)
            .find(is_shown);
        shown.map_or(Ok(()), |name| {
            Err(LaunchError::bad_option(
                "--secret",
                name,
                "its value is also in a variable or in the command, which would give it away",
            ))
        })
    }

    fn value(&self, name: &str) -> Option<String> {
        self.withheld
            .get(name)
            .cloned()
            .or_else(|| env::var(name).ok())
            .filter(|value| !value.trim().is_empty())
    }
}

/// The value of `--upstream-proxy`, if it can be written to a file.
pub(crate) fn upstream_for_file(options: &Options) -> Result<Option<&str>> {
    let url = options.access.upstream_proxy.as_deref();
    match url.and_then(|url| url.rsplit_once('@')) {
        Some((_, host)) => {
            let why = "its login would be written where the agent can read it; set AI_SANDBOX_UPSTREAM_PROXY instead";
            Err(LaunchError::bad_option("--upstream-proxy", host, why))
        }
        None => Ok(url),
    }
}

/// The proxy that this machine goes out through, if a container can use it and the user has named no other.
fn hosts_own_proxy() -> Option<String> {
    let value = |name: &str| env::var(name).ok().filter(|url| !url.trim().is_empty());
    let url = value("HTTPS_PROXY")
        .or_else(|| value("https_proxy"))
        .filter(|_| value(UPSTREAM_VARIABLE).is_none())?;
    let is_loopback = Host::parse(&url)
        .is_some_and(|host| host.pattern == "localhost" || host.pattern.starts_with("127."));
    let why = match () {
        () if url.starts_with("socks") => "it is not an HTTP proxy",
        () if is_loopback || url.contains("[::1]") => {
            "a container cannot reach this machine's loopback address"
        }
        () => return Some(url),
    };
    say(format_args!(
        "HTTPS_PROXY is not used, since {why}; name another proxy with --upstream-proxy"
    ));
    None
}

/// Says which well-known tokens the agent will be able to read.
pub(crate) fn recommend_secrets(variables: &Variables) {
    let is_token =
        |(name, value): &(&String, &String)| Purpose::of(name).is_some() && !value.is_empty();
    let names: Vec<_> = variables
        .iter()
        .filter(is_token)
        .map(|(name, _)| name.as_str())
        .collect();
    if !names.is_empty() {
        say(format_args!(
            "the agent can read {}; --secret keeps a token outside the container",
            names.join(" and ")
        ));
    }
}
