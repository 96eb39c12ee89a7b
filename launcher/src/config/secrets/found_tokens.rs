//! The tokens in the project's own files that are for hosts which the sandbox may reach. The agent sees placeholders
//! there, so the gateway holds those tokens, and the programs that read them go on working.

use std::path::{Path, PathBuf};

use ai_sandbox_denylist::Agent;
use ai_sandbox_gateway::access::{
    Allowlist, Host, Purpose, SecretName, Variables, is_ordinary_word,
};
use ai_sandbox_support::host;

use super::stand_in;
use crate::config::destinations::{hosts_implied_by, main_host, with_shells_destinations};
use crate::config::values::Network;
use crate::config::{Options, env_file};
use crate::say;

/// The files in the workspace's top folder. An earlier one wins, as it does for most programs.
const ENV_FILES: [&str; 2] = [".env.local", ".env"];

struct Token {
    secret: SecretName,
    value: String,
    /// The name of the file that it is in.
    file: &'static str,
}

/// A token for a forge, as the user is told of it.
pub(crate) struct ForgeToken {
    /// The `HOST[:PORT]` with the forge's repositories.
    pub host: String,
    /// Where it comes from, in words that follow "with".
    pub source: String,
}

/// Adds a secret for each such token, and returns their values. `known` has the variables that the options give.
pub(in crate::config) fn adopt(allowlist: &mut Allowlist, known: &Variables) -> Variables {
    let mut values = Variables::new();
    for Token {
        mut secret, value, ..
    } in find(allowlist, known)
    {
        secret.is_exported = false;
        say(format_args!(
            "the gateway holds a token from your files, as the secret {secret}"
        ));
        values.insert(secret.name.clone(), value);
        allowlist.secrets.push(secret);
    }
    values
}

/// The tokens for forges that the gateway of a `run` with these options would adopt.
pub(crate) fn for_forges(
    options: &Options,
    agent: Option<Agent>,
    variables: &Variables,
) -> Vec<ForgeToken> {
    if !matches!(options.network, None | Some(Network::Allowlist)) {
        return Vec::new();
    }
    let known = with_shells_destinations(variables);
    // A bad option is reported when the gateway is set up.
    let Ok(mut allowlist) = options.access.check(&known) else {
        return Vec::new();
    };
    allowlist.hosts.extend(hosts_implied_by(agent, variables));
    let mut tokens = Vec::new();
    for Token { secret, file, .. } in find(&allowlist, &known) {
        if let Some(Purpose::Forge(_)) = Purpose::of(&secret.name)
            && let Some(host) = main_host(&secret)
        {
            let source = format!("the {} in {file}", secret.name);
            tokens.push(ForgeToken { host, source });
        }
    }
    tokens
}

/// The tokens whose hosts are all allowed, and have no other secret.
fn find(allowlist: &Allowlist, known: &Variables) -> Vec<Token> {
    let mut found = Vec::from_iter(
        ENV_FILES
            .into_iter()
            .flat_map(|file| in_env_file(file, known)),
    );
    for folder in [PathBuf::from(".")].into_iter().chain(host::folder("HOME")) {
        found.extend(in_npmrc(&folder, allowlist));
    }
    let mut usable = Vec::<Token>::new();
    for token in found {
        let secret = &token.secret;
        let is_allowed =
            |host| allowlist.hosts.contains(host) || allowlist.registries.contains(host);
        let clashes =
            |own: &SecretName| own.name == secret.name || !own.hosts.is_disjoint(&secret.hosts);
        let own = Variables::from([(secret.name.clone(), token.value.clone())]);
        let is_kept =
            |value| !is_ordinary_word(value) && !known.values().any(|given| given.contains(value));
        if secret.hosts.iter().all(is_allowed)
            && !allowlist.secrets.iter().any(clashes)
            && !usable.iter().any(|earlier| clashes(&earlier.secret))
            && secret.value(&own).is_ok_and(is_kept)
        {
            usable.push(token);
        }
    }
    usable
}

/// The well-known tokens in a file of the current folder. The same file may say where they go.
fn in_env_file(file: &'static str, known: &Variables) -> Vec<Token> {
    let lines = env_file::lines(&text_of(Path::new("."), file));
    let own = Variables::from_iter(lines.into_iter().filter_map(|line| line.variable.ok()?));
    let mut all = known.clone();
    all.extend(own.clone());
    let mut tokens = Vec::new();
    for (name, value) in own {
        if Purpose::of(&name).is_some()
            && !known.contains_key(&name)
            && let Ok(secret) = SecretName::parse(&name, &all)
        {
            tokens.push(Token {
                secret,
                value,
                file,
            });
        }
    }
    tokens
}

/// The tokens for allowed registries.
fn in_npmrc(folder: &Path, allowlist: &Allowlist) -> Vec<Token> {
    let file = ".npmrc";
    let token = |line: &str| {
        let (place, token) = line.trim().strip_prefix("//")?.split_once(":_authToken=")?;
        let host = Host::parse(place).filter(|host| allowlist.registries.contains(host))?;
        let name = host
            .to_string()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let secret = format!("NPM_TOKEN_{}={host}", name.to_ascii_uppercase());
        let secret = SecretName::parse(&secret, &Variables::new()).ok()?;
        let value = token.trim_matches(['"', '\'']).to_owned();
        (!value.contains("${")).then_some(Token {
            secret,
            value,
            file,
        })
    };
    text_of(folder, file).lines().filter_map(token).collect()
}

fn text_of(folder: &Path, name: &str) -> String {
    let bytes = stand_in::read(folder, &folder.join(name)).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}
