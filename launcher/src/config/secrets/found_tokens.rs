//! The tokens in the project's own files that are for hosts which the sandbox may reach. The agent sees placeholders
//! there, so the gateway holds those tokens, and the programs that read them go on working.

use std::path::{Path, PathBuf};

use ai_sandbox_gateway::access::{
    Allowlist, Host, Purpose, SecretName, Variables, is_ordinary_word,
};
use ai_sandbox_support::host;

use super::stand_in;
use crate::config::env_file;

/// The files in the workspace's top folder. An earlier one wins, as it does for most programs.
const ENV_FILES: [&str; 2] = [".env.local", ".env"];

/// Adds a secret for each such token, and returns their values. `known` has the variables that the options give.
pub(in crate::config) fn adopt(allowlist: &mut Allowlist, known: &Variables) -> Variables {
    let mut values = Variables::new();
    let mut found = Vec::from_iter(ENV_FILES.into_iter().flat_map(in_env_file));
    found.retain(|(name, _)| !known.contains_key(name));
    for folder in [PathBuf::from(".")].into_iter().chain(host::folder("HOME")) {
        found.extend(in_npmrc(&folder, allowlist));
    }
    for (text, value) in found {
        let Ok(mut secret) = SecretName::parse(&text, known) else {
            continue;
        };
        let is_allowed =
            |host| allowlist.hosts.contains(host) || allowlist.registries.contains(host);
        let clashes =
            |own: &SecretName| own.name == secret.name || !own.hosts.is_disjoint(&secret.hosts);
        let own = Variables::from([(secret.name.clone(), value)]);
        let is_kept =
            |value| !is_ordinary_word(value) && !known.values().any(|given| given.contains(value));
        if secret.hosts.iter().all(is_allowed)
            && !allowlist.secrets.iter().any(clashes)
            && secret.value(&own).is_ok_and(is_kept)
        {
            secret.is_exported = false;
            allowlist.secrets.push(secret);
            values.extend(own);
        }
    }
    values
}

/// The well-known tokens in a file of the current folder.
fn in_env_file(name: &str) -> Vec<(String, String)> {
    let lines = env_file::lines(&text_of(Path::new("."), name));
    let variables = lines.into_iter().filter_map(|line| line.variable.ok()?);
    variables
        .filter(|(name, _)| Purpose::of(name).is_some())
        .collect()
}

/// The tokens for allowed registries, each as `--secret` would name it.
fn in_npmrc(folder: &Path, allowlist: &Allowlist) -> Vec<(String, String)> {
    let token = |line: &str| {
        let (place, token) = line.trim().strip_prefix("//")?.split_once(":_authToken=")?;
        let host = Host::parse(place).filter(|host| allowlist.registries.contains(host))?;
        let name = host
            .to_string()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let secret = format!("NPM_TOKEN_{}={host}", name.to_ascii_uppercase());
        (!token.contains("${")).then(|| (secret, token.trim_matches(['"', '\'']).to_owned()))
    };
    text_of(folder, ".npmrc")
        .lines()
        .filter_map(token)
        .collect()
}

fn text_of(folder: &Path, name: &str) -> String {
    let bytes = stand_in::read(folder, &folder.join(name)).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}
