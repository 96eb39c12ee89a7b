//! Finds the user's login for a forge, where gh and git would. Nothing here may ask the user anything.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use ai_sandbox_denylist::forge::GITHUB;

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
    let is_cloud = GITHUB.is_cloud_site(host);
    let names = if is_cloud {
        GITHUB.cloud_tokens
    } else {
        GITHUB.server_tokens
    };
    let gh_name = (*names.first()?).to_owned();
    let login = |variable: &str, value: String, source: &str| Login {
        variable: variable.to_owned(),
        value: value.trim().to_owned(),
        source: source.to_owned(),
    };
    if host == GITHUB.cloud || env::var(GITHUB.host_variable).is_ok_and(|own| own == host) {
        for name in names {
            if let Some(value) = env::var(name).ok().filter(|value| !value.trim().is_empty()) {
                return Some(login(name, value, &format!("the token in {name}")));
            }
        }
    }
    if let Some(value) = ask_gh(host) {
        return Some(login(&gh_name, value, "your gh login"));
    }
    let name = if is_cloud {
        gh_name
    } else {
        variable_for(host)
    };
    if let Some(value) = ask_helpers(host) {
        return Some(login(&name, value, "your git login"));
    }
    in_remotes(host).map(|value| login(&name, value, "the login in the remote's URL"))
}

/// The name under which the gateway holds the login for a forge that is not GitHub's.
pub(crate) fn variable_for(host: &str) -> String {
    let name = host.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("GIT_TOKEN_{}", name.to_ascii_uppercase())
}

fn ask_gh(host: &str) -> Option<String> {
    let mut gh = Command::new(trusted_program("gh")?);
    gh.args(["auth", "token", &format!("--hostname={host}")]);
    // gh would give the token of such a variable for any host.
    for name in GITHUB.cloud_tokens.iter().chain(GITHUB.server_tokens) {
        gh.env_remove(name);
    }
    let output = gh.current_dir("/").stdin(Stdio::null()).output().ok()?;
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
