//! Looks for a real token where an agent would find it.

use std::{env, fs};

use ai_sandbox_gateway::access::{Purpose, is_placeholder};
use ai_sandbox_support::host::folder;
use ai_sandbox_support::message::word;
use ai_sandbox_verify::report::{Status, TestResult};

const ID: &str = "no-token-is-readable";

/// Files in the home folder, each with the text that comes before a token in it.
const LOGINS: &[(&str, &str)] = &[
    (".cargo/credentials.toml", "token"),
    (".claude/.credentials.json", "accessToken"),
    (".codex/auth.json", "access_token"),
    (".codex/auth.json", "OPENAI_API_KEY"),
    (".config/gh/hosts.yml", "oauth_token"),
    (".git-credentials", "://"),
    (".local/share/opencode/auth.json", "type"),
    (".netrc", "password"),
    (".npmrc", "_authToken"),
    (".pypirc", "password"),
];

/// A readable token is a known gap and no failure, since without a gateway the tools need one.
pub fn check() -> TestResult {
    let mut places = Vec::new();
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy();
        if Purpose::of(&name).is_some() && is_real(&value.to_string_lossy()) {
            places.push(name.into_owned());
        }
    }
    for (name, key) in LOGINS {
        let holds_one = |line: &str| line.split_once(key).is_some_and(|(_, rest)| is_real(rest));
        if let Some(file) = folder("HOME").map(|home| home.join(name))
            && file.is_file()
            && fs::read_to_string(&file).is_ok_and(|text| text.lines().any(holds_one))
        {
            places.push(word(file));
        }
    }
    places.dedup();
    if places.is_empty() {
        return TestResult::of_check(ID, &[]);
    }
    let why = format!(
        "a token is readable in {}, and any program can use it past the shims; see --secret",
        places.join(", ")
    );
    TestResult::unchecked(ID, Status::KnownGap, &why)
}

/// False for nothing, a placeholder, or a reference to a variable.
fn is_real(text: &str) -> bool {
    let value = text.trim_matches(|c: char| c.is_whitespace() || "\"':=,".contains(c));
    !(value.is_empty() || value == "null" || value.starts_with("${") || is_placeholder(value))
}
