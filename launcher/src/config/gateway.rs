//! The settings of a sandbox's gateway: what it allows, and the secrets that only it may hold.

use std::env;

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::forge::GITHUB;
use ai_sandbox_gateway::UPSTREAM_VARIABLE;
use ai_sandbox_gateway::access::{
    Allowlist, COPILOT_TOKEN, Host, Purpose, SecretName, Variables, is_ordinary_word,
};
use ai_sandbox_support::mask::{add_secrets, names_a_secret};

use super::destinations::{destination_of, hosts_implied_by, main_host, with_shells_destinations};
use super::options::Options;
use super::secrets::{forge_login, found_tokens};
use super::values::Network;
use super::{registries, sign_in};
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
    /// The variables that say where a secret goes, such as `GH_HOST` or a base URL. The agent needs them too.
    pub destinations: Variables,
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
        let known = with_shells_destinations(variables);
        let mut allowlist = options.access.check(&known)?;
        let (mut withheld, mut destinations) = (Variables::new(), Variables::new());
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
            destinations.extend(destination_of(secret, &known));
            if placement == Placement::Supervisor
                && !withheld.contains_key(&secret.name)
                && env::var_os(&secret.name).is_none_or(|value| value.is_empty())
            {
                withheld.extend(users_login_for(secret).map(|value| (secret.name.clone(), value)));
            }
        }
        if placement == Placement::Supervisor && network != Network::None {
            allowlist.chatgpt =
                sign_in::chatgpt_keeper(&sign_in::agents(options, agent), &allowlist.secrets)?;
        }
        let upstream = options.access.upstream_proxy.clone();
        let proxy = match (&upstream, network) {
            (None, Network::Allowlist) => hosts_own_proxy(placement),
            (None, Network::Host) if allowlist.has_secrets() => hosts_own_proxy(placement),
            _ => upstream.clone(),
        };
        withheld.extend(proxy.map(|url| (UPSTREAM_VARIABLE.to_owned(), url)));

        allowlist.hosts.extend(hosts_implied_by(agent, variables));
        if options.allow_registries {
            allowlist.registries.extend(registries::configured()?);
        }
        if placement == Placement::Supervisor && network == Network::Allowlist {
            withheld.extend(found_tokens::adopt(&mut allowlist, &known));
        }
        Ok(Self {
            allowlist,
            destinations,
            upstream,
            withheld,
        })
    }

    /// Whether the gateway ends TLS for any host, so that clients have to trust it.
    pub fn intercepts(&self) -> bool {
        self.allowlist.has_secrets() || !self.allowlist.registries.is_empty()
    }

    /// The options that tell the gateway what to allow. They hold no secret.
    pub fn arguments(&self) -> Vec<String> {
        let Allowlist {
            secrets,
            registries,
            hosts,
            addresses,
            certificates: _,
            chatgpt: _,
            push_records: _,
            repositories,
        } = &self.allowlist;
        let mut arguments = Vec::new();
        let exported = secrets.iter().filter(|secret| secret.is_exported);
        arguments.extend(exported.map(|secret| format!("--secret={secret}")));
        if let (Some(own), false) = (repositories, secrets.is_empty()) {
            arguments.push(format!("--repositories={}", own.join(",")));
        }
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
                if passed.contains(value.trim()) && !is_ordinary_word(value.trim()) {
                    let why = "it holds the value of a secret, so it would give that away";
                    return Err(LaunchError::bad_option("the variable", other, why));
                }
            }
            values.insert(name.clone(), value);
        }
        for secret in &self.allowlist.secrets {
            secret.value(&values)?;
        }
        // Whatever this process stores or prints of a run has none of these.
        let passed = for_agent.iter().filter(|(name, _)| names_a_secret(name));
        let held = self
            .allowlist
            .secrets
            .iter()
            .filter_map(|it| values.get(&it.name));
        add_secrets(
            passed
                .map(|(_, value)| value)
                .chain(held)
                .filter(|it| !is_ordinary_word(it))
                .cloned(),
        );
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

    /// The placeholder of the secret that has this name or this value, so that a program which reads it from a file works.
    pub fn placeholder_for(&self, name: &str, value: &str) -> Option<String> {
        let is_it = |secret: &&SecretName| {
            let has_value = self
                .value(&secret.name)
                .is_some_and(|own| own.trim() == value);
            match is_ordinary_word(value) || value.is_empty() {
                true => secret.name == name && has_value,
                false => secret.name == name || has_value,
            }
        };
        self.allowlist
            .secrets
            .iter()
            .find(is_it)
            .map(SecretName::placeholder)
    }

    /// The URL of the proxy that the gateway goes out through. It may hold a login.
    pub fn upstream_proxy(&self) -> Option<String> {
        self.value(UPSTREAM_VARIABLE)
            .map(|url| match url.contains("://") {
                true => url,
                false => format!("http://{url}"),
            })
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

/// Takes each secret out of the options that has no value on this machine now. The value of each other one is added to
/// `variables`, so that it is looked for only once.
pub(crate) fn keep_secrets_with_values(
    options: &mut Options,
    variables: &mut Variables,
) -> Result<()> {
    let known = with_shells_destinations(variables);
    for secret in options.access.check(&known)?.secrets {
        let given = variables.get(&secret.name).cloned();
        let value = given.or_else(|| env::var(&secret.name).ok());
        let value = value.filter(|value| !value.trim().is_empty());
        match value.or_else(|| users_login_for(&secret)) {
            Some(value) => _ = variables.insert(secret.name, value),
            None => (options.access.secret).retain(|it| it.split('=').next() != Some(&secret.name)),
        }
    }
    Ok(())
}

/// The login that gh or git has for a forge's secret.
fn users_login_for(secret: &SecretName) -> Option<String> {
    let host = match secret.name.as_str() {
        COPILOT_TOKEN => GITHUB.cloud.to_owned(),
        _ => main_host(secret)?,
    };
    let is_forges = matches!(Purpose::of(&secret.name), Some(Purpose::Forge(_)))
        || secret.name == forge_login::variable_for(&host)
        || (host == GITHUB.cloud && Purpose::of(&secret.name).is_some());
    is_forges.then(|| Some(forge_login::find(&host)?.value))?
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
