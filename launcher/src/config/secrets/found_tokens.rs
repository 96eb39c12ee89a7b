//! The tokens in the project's own files that are for hosts which the sandbox may reach. The agent sees placeholders
//! there, so the gateway holds those tokens, and the programs that read them go on working.

use std::path::{Path, PathBuf};

use ai_sandbox_gateway::access::{
    Allowlist, Host, Purpose, SecretName, Variables, is_ordinary_word,
};
use ai_sandbox_support::host;

use super::stand_in;
use crate::config::env_file;
use crate::say;

/// The files in the workspace's top folder. An earlier one wins, as it does for most programs.
const ENV_FILES: [&str; 2] = [".env.local", ".env"];

/// Adds a secret for each such token, and returns their values. `known` has the variables that the options give.
pub(in crate::config) fn adopt(allowlist: &mut Allowlist, known: &Variables) -> Variables {
    let mut values = Variables::new();
    let mut found = Vec::from_iter(
        ENV_FILES
            .into_iter()
            .flat_map(|file| in_env_file(file, known)),
    );
    for folder in [PathBuf::from(".")].into_iter().chain(host::folder("HOME")) {
        found.extend(in_npmrc(&folder, allowlist));
    }
    for (mut secret, value) in found {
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
            say(format_args!(
                "the gateway holds a token from your files, as the secret {secret}"
            ));
            allowlist.secrets.push(secret);
            values.extend(own);
        }
    }
    values
}

/// The well-known tokens in a file of the current folder. The same file may say where they go.
fn in_env_file(name: &str, known: &Variables) -> Vec<(SecretName, String)> {
    let lines = env_file::lines(&text_of(Path::new("."), name));
    let own = Variables::from_iter(lines.into_iter().filter_map(|line| line.variable.ok()?));
    let mut all = known.clone();
    all.extend(own.clone());
    let tokens = own
        .into_iter()
        .filter(|(name, _)| Purpose::of(name).is_some() && !known.contains_key(name));
    tokens
        .filter_map(|(name, value)| Some((SecretName::parse(&name, &all).ok()?, value)))
        .collect()
}

/// The tokens for allowed registries.
fn in_npmrc(folder: &Path, allowlist: &Allowlist) -> Vec<(SecretName, String)> {
    let token = |line: &str| {
        let (place, token) = line.trim().strip_prefix("//")?.split_once(":_authToken=")?;
        let host = Host::parse(place).filter(|host| allowlist.registries.contains(host))?;
        let name = host
            .to_string()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let secret = format!("NPM_TOKEN_{}={host}", name.to_ascii_uppercase());
        let secret = SecretName::parse(&secret, &Variables::new()).ok()?;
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
