//! Finds the user's login for a forge, where gh, glab and git would. Nothing here may ask the user anything.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use ai_sandbox_denylist::forge::{FORGES, Forge, GITHUB, GITLAB};
use ai_sandbox_gateway::access::Host;

use crate::git::{ask, trusted_program, users_git};

/// How long a credential helper has to answer. It may be waiting for a keychain to be unlocked.
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Login {
    /// The variable under which the gateway holds it.
    pub variable: String,
    pub value: String,
    /// Where it comes from, in words that follow "with".
    pub source: String,
}

/// The login for `HOST[:PORT]`. git is asked in the current folder, since its helper may depend on the repository.
pub(crate) fn find(host: &str) -> Option<Login> {
    let login = |variable: &str, value: String, source: &str| Login {
        variable: variable.to_owned(),
        value: value.trim().to_owned(),
        source: source.to_owned(),
    };
    for name in FORGES.iter().flat_map(|forge| variables_for(forge, host)) {
        if let Some(value) = env::var(name).ok().filter(|value| !value.trim().is_empty()) {
            return Some(login(name, value, &format!("the token in {name}")));
        }
    }
    if let Some(value) = ask_gh(host) {
        return Some(login(
            usual_variable(&GITHUB, host)?,
            value,
            "your gh login",
        ));
    }
    if let Some(value) = ask_glab(host) {
        return Some(login(
            usual_variable(&GITLAB, host)?,
            value,
            "your glab login",
        ));
    }
    let name = if GITHUB.is_cloud_site(host) {
        usual_variable(&GITHUB, host)?.to_owned()
    } else if looks_like_gitlab(host) {
        usual_variable(&GITLAB, host)?.to_owned()
    } else {
        variable_for(host)
    };
    if let Some(value) = ask_helpers(host) {
        return Some(login(&name, value, "your git login"));
    }
    in_remotes(host).map(|value| login(&name, value, "the login in the remote's URL"))
}

/// The variables whose token a forge's client would send to `host`.
fn variables_for(forge: &Forge, host: &str) -> &'static [&'static str] {
    let names = if forge.is_cloud_site(host) {
        forge.cloud_tokens
    } else {
        forge.server_tokens
    };
    // A variable that serves for any host holds the token of the chosen one alone.
    let is_for_cloud_only = !forge.has_one_token_for_all_hosts();
    let is_meant = match chosen_host(forge) {
        Some(chosen) => chosen == host || (host == forge.cloud && is_for_cloud_only),
        None => host == forge.cloud,
    };
    if is_meant { names } else { &[] }
}

/// The variable in which a forge's client first looks for a token for `host`.
fn usual_variable(forge: &Forge, host: &str) -> Option<&'static str> {
    let names = if forge.is_cloud_site(host) {
        forge.cloud_tokens
    } else {
        forge.server_tokens
    };
    names.first().copied()
}

/// The `HOST[:PORT]` in a variable such as `GITLAB_HOST`, which may hold a URL.
fn chosen_host(forge: &Forge) -> Option<String> {
    Some(Host::parse(&env::var(forge.host_variable).ok()?)?.to_string())
}

fn looks_like_gitlab(host: &str) -> bool {
    host.starts_with("gitlab.") || chosen_host(&GITLAB).is_some_and(|chosen| chosen == host)
}

/// The name under which the gateway holds the login for a forge of no known kind.
pub(crate) fn variable_for(host: &str) -> String {
    let name = host.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("GIT_TOKEN_{}", name.to_ascii_uppercase())
}

fn ask_gh(host: &str) -> Option<String> {
    ask_client("gh", &["auth", "token", &format!("--hostname={host}")])
}

fn ask_glab(host: &str) -> Option<String> {
    let token_for = |host| {
        ask_client(
            "glab",
            &["config", "get", "token", &format!("--host={host}")],
        )
    };
    let token = token_for(host)?;
    // For a host that it does not know, glab gives the token that is set for no host in particular.
    let is_for_any_host = token_for("unknown.invalid").is_some_and(|other| other == token);
    (!is_for_any_host).then_some(token)
}

/// The stored token that a forge's client prints.
fn ask_client(program: &str, arguments: &[&str]) -> Option<String> {
    let mut client = Command::new(trusted_program(program)?);
    client.args(arguments).envs([
        ("GLAB_CHECK_UPDATE", "false"),
        ("GLAB_SEND_TELEMETRY", "false"),
    ]);
    // A client would give the token of such a variable for any host.
    for forge in FORGES {
        for name in forge.cloud_tokens.iter().chain(forge.server_tokens) {
            client.env_remove(name);
        }
    }
    client.env_remove("OAUTH_TOKEN");
    let output = client.current_dir("/").stdin(Stdio::null()).output().ok()?;
    let token = String::from_utf8(output.stdout).ok()?;
    (output.status.success() && !token.trim().is_empty()).then_some(token)
}

fn ask_helpers(host: &str) -> Option<String> {
    let git = users_git(Path::new("."))
        .settings(["core.askPass=", "credential.interactive=false"])
        .variables([("GIT_TERMINAL_PROMPT", "0"), ("GCM_INTERACTIVE", "never")])
        .without(["GIT_ASKPASS", "SSH_ASKPASS"]);
    let question = git
        .command("credential fill")
        .input(format!("protocol=https\nhost={host}\n\n"));
    let answer = String::from_utf8(question.start().ok()?.output_within(PATIENCE).ok()?).ok()?;
    let password = answer
        .lines()
        .find_map(|line| line.strip_prefix("password="))?;
    (!password.is_empty()).then(|| password.to_owned())
}

/// The password in the URL of a remote on that host, or a user name that is long enough to be a token.
fn in_remotes(host: &str) -> Option<String> {
    let remotes = ask(Path::new("."), "remote --verbose")?;
    remotes.split_whitespace().find_map(|url| {
        let authority = url.strip_prefix("https://")?.split('/').next()?;
        let login = authority.strip_suffix(host)?.strip_suffix('@')?;
        let secret = match login.split_once(':') {
            Some((user, "" | "x-oauth-basic")) => user,
            Some((_, password)) => password,
            None if login.len() >= 20 => login,
            None => return None,
        };
        let decoded = percent_encoding::percent_decode_str(secret).decode_utf8();
        Some(decoded.ok()?.into_owned())
    })
}
