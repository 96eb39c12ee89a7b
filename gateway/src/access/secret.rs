//! The name of a secret, and the hosts that it is for. Its value is not here.

use std::collections::BTreeSet;
use std::fmt;

use ai_sandbox_denylist::forge::{FORGES, Forge, GITHUB};
use ai_sandbox_denylist::known::PLACEHOLDER;

use super::providers::{COPILOT_TOKEN, PROVIDERS, host_of_key};
use super::{Host, Variables};
use crate::Error;

const REGISTRY_TOKENS: &[&str] = &[
    "CARGO_REGISTRY_TOKEN",
    "NODE_AUTH_TOKEN",
    "NPM_TOKEN",
    "TWINE_PASSWORD",
    "UV_PUBLISH_TOKEN",
    "YARN_NPM_AUTH_TOKEN",
];

/// The secrets with which a client signs its requests. They are never sent, so there is nothing to put in.
const SIGNING_KEYS: &[&str] = &[
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_STORAGE_KEY",
];
/// The most characters of a secret that can be taken for a word.
const MAX_WORD: usize = 12;

/// One `--secret`.
#[derive(Clone, Debug)]
pub struct SecretName {
    pub name: String,
    pub hosts: BTreeSet<Host>,
    /// Whether clients get a variable of this name. They do not for a token that was found in a file.
    pub is_exported: bool,
}

/// What a well-known variable holds a token for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Forge(&'static Forge),
    Registry,
    Model,
}

impl Purpose {
    pub fn of(name: &str) -> Option<Self> {
        if let Some(forge) = Forge::of_token(name) {
            Some(Self::Forge(forge))
        } else if REGISTRY_TOKENS.contains(&name) {
            Some(Self::Registry)
        } else if PROVIDERS.iter().any(|(key, _)| *key == name) {
            Some(Self::Model)
        } else {
            None
        }
    }
}

impl SecretName {
    /// The fewest bytes of a value that is taken as a secret.
    pub const MIN_VALUE: usize = 6;

    pub fn parse(text: &str, variables: &Variables) -> Result<Self, Error> {
        let (name, given) = text
            .split_once('=')
            .map_or((text, None), |(name, hosts)| (name, Some(hosts)));
        // What follows the name is never shown, since it may be the secret itself.
        let bad = |why: &str| Error::bad_option("--secret", name, why);
        if name.is_empty()
            || name.starts_with(|c: char| c.is_ascii_digit())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return Err(bad("this is not a variable's name"));
        }
        if SIGNING_KEYS.contains(&name) {
            return Err(bad(
                "a client signs its requests with this, so a placeholder cannot stand in for it; use a bearer token, such as AWS_BEARER_TOKEN_BEDROCK=HOST, or hand in a short-lived key with -e",
            ));
        }
        let Some(names) = given.map(str::to_owned).or(usual_host(name, variables)) else {
            return Err(match Forge::of_token(name) {
                Some(Forge { host_variable, .. }) => bad(&format!(
                    "set {host_variable}, or give its host as NAME=HOST"
                )),
                None => bad("give the hosts that it is for, as NAME=HOST"),
            });
        };
        let mut hosts = Host::parse_all("--secret", names.split(','))
            .ok()
            .filter(|hosts| hosts.iter().all(|host| host.domain().contains('.') || host.port.is_some()))
            .ok_or_else(|| bad("after = come hosts such as api.example.com; the value is taken from the variable"))?;
        for host in hosts.clone() {
            let forges = FORGES
                .iter()
                .filter(|forge| forge.is_cloud_site(&host.pattern));
            for label in forges.flat_map(|forge| forge.api_subdomains) {
                let pattern = format!("{label}.{}", host.pattern);
                hosts.insert(Host { pattern, ..host });
            }
        }
        Ok(Self {
            name: name.to_owned(),
            hosts,
            is_exported: true,
        })
    }

    /// What clients hold in place of the value. Its ending keeps it from being the start of another.
    pub fn placeholder(&self) -> String {
        // gh and Copilot ignore a value that does not start as GitHub's tokens do.
        let is_githubs = self.name == COPILOT_TOKEN || Forge::of_token(&self.name) == Some(&GITHUB);
        let start = if is_githubs { "gho_" } else { "" };
        format!("{start}{PLACEHOLDER}{}-0", self.name)
    }

    /// Takes the value from `variables`.
    pub fn value<'a>(&self, variables: &'a Variables) -> Result<&'a str, Error> {
        let value = variables.get(&self.name).map_or("", |value| value.trim());
        let why = match value.len() {
            0 => "that variable is not set here",
            1..Self::MIN_VALUE => "its value is too short to be a token",
            4097.. => "its value is over 4,096 bytes",
            _ if !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                "its value has a line break, or another character that cannot go in a header"
            }
            _ => return Ok(value),
        };
        Err(Error::bad_option("--secret", &self.name, why))
    }
}

/// As `--secret` takes it.
impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        write!(f, "{}={}", self.name, hosts.join(","))
    }
}

/// Whether a value is a word such as `ollama`, which a local model server takes for a key. Masking it would spoil replies.
pub fn is_ordinary_word(value: &str) -> bool {
    let is_spelled_as_one = value.starts_with(|first: char| first.is_ascii_alphabetic())
        && value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    (is_spelled_as_one && value.len() <= MAX_WORD) || value == "lm-studio"
}

pub fn is_placeholder(value: &str) -> bool {
    value.contains(PLACEHOLDER)
}

/// The host that a well-known variable is for.
fn usual_host(name: &str, variables: &Variables) -> Option<String> {
    if let Some(forge) = Forge::of_token(name) {
        let chosen = variables.get(forge.host_variable).map(String::as_str);
        return forge.host_for(name, chosen).map(str::to_owned);
    }
    let host = host_of_key(name, variables)?;
    if name == COPILOT_TOKEN {
        return Some(format!("{host},api.github.com"));
    }
    Some(host)
}
