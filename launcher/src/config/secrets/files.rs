//! The files in which projects keep secrets, and each of them without those.

use std::ffi::OsStr;
use std::path::Path;

use ai_sandbox_gateway::access::Variables;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values;
use crate::config::env_file::{self, Line};
use crate::config::git_config::without_secrets;

const VARIABLES: &[&str] = &[".dev.vars", ".flaskenv"];
/// The files that may lie in a folder of env files without being one.
const NOT_VARIABLES: &[&str] = &[".DS_Store", "LICENSE", "Makefile", "README"];
const EXAMPLE_WORDS: &[&str] = &["defaults", "dist", "example", "sample", "template"];
const SETTINGS: &[&str] = &[
    ".npmrc",
    ".pypirc",
    ".yarnrc",
    ".yarnrc.yml",
    "bunfig.toml",
    "credentials",
    "credentials.toml",
    "gradle.properties",
    "pip.conf",
    "uv.toml",
];
const LOGINS: &[&str] = &[".git-credentials", ".netrc", ".pgpass", "master.key"];
const KEY_ENDINGS: &[&str] = &[".key", ".p8", ".pem", ".ppk"];
const KEY_STORE_ENDINGS: &[&str] = &[".jks", ".p12", ".pfx"];
/// A JSON file with one of these in its name may be a cloud account's key.
const ACCOUNT_WORDS: &[&str] = &["account", "adminsdk", "client_secret", "credentials", "key"];
/// The fewest characters of a secret that is also hidden under a harmless name.
const MIN_TWIN: usize = 16;
/// The folders whose files come from packages, and so hold nothing of the user's.
const PACKAGES: &[&str] = &[".git", "node_modules", "site-packages"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Kind {
    /// A `.env` file.
    Variables,
    /// An example of one, whose values are made up unless they have a known token's shape.
    Example,
    /// A package manager's config.
    Settings,
    /// A JSON file in which every value is a part of a login.
    JsonLogins,
    GitConfig,
    /// A file that is a private key if it says so.
    MaybeKey,
    /// A file that has nothing but logins or keys.
    Logins,
}

/// A file without its secrets.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Cleaned {
    /// The text, and each secret value that it lacks.
    Replaced(String, Vec<String>),
    /// None of it may be shown, for this reason.
    Hidden(&'static str),
}

/// Decides on a variable, before its name and shape do.
pub(crate) enum Ruling {
    Show,
    Replace(String),
    Judge,
}

impl Kind {
    /// This is asked of every file in the workspace, so it looks at names alone.
    pub fn of(folder: &Path, name: &OsStr) -> Option<Self> {
        let name = name.to_str()?;
        let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let is_account = || {
            let name = name.to_ascii_lowercase();
            ACCOUNT_WORDS.iter().any(|word| name.contains(word))
        };
        let is_backup = ["~", ".bak", ".old", ".orig"].iter().any(|end| {
            name.strip_suffix(end)
                .is_some_and(|it| it.ends_with(".env"))
        });
        let is_env = name
            .strip_prefix(".env")
            .is_some_and(|rest| rest.starts_with(['.', '-', '_']) || rest.starts_with("rc"));
        if is_env || is_backup || name.ends_with(".env") || VARIABLES.contains(&name) {
            Some(Self::of_env_file(name))
        } else if name == "auth.json" {
            Some(Self::JsonLogins)
        } else if SETTINGS.contains(&name) {
            Some(Self::Settings)
        } else if LOGINS.contains(&name) || ends(KEY_STORE_ENDINGS) {
            Some(Self::Logins)
        } else if ends(KEY_ENDINGS)
            || name.starts_with("id_")
            || name.ends_with("_key")
            || (name.ends_with(".json") && is_account())
        {
            Some(Self::MaybeKey)
        } else if is_env_folder(folder) && may_be_an_env_file(name) {
            Some(Self::of_env_file(name))
        } else {
            None
        }
    }

    fn of_env_file(name: &str) -> Self {
        let mut words = name.split(['.', '-', '_']);
        if words.any(|word| EXAMPLE_WORDS.contains(&word)) {
            Self::Example
        } else {
            Self::Variables
        }
    }

    /// `None` if the file holds no secret. `rule` is asked about each variable's name and value.
    pub fn clean(
        self,
        path: &Path,
        bytes: &[u8],
        rule: impl Fn(&str, &str) -> Ruling,
    ) -> Option<Cleaned> {
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'));
        let is_key = |text: &str| {
            text.contains("PRIVATE KEY-----")
                || text.starts_with("PuTTY-User-Key")
                || text.contains(r#""client_secret""#)
        };
        let cleaned = match (self, text) {
            _ if bytes.is_empty() => return None,
            (Self::Logins, _) => Cleaned::Hidden("it holds only logins or keys"),
            (Self::MaybeKey, text) => {
                return text
                    .is_some_and(is_key)
                    .then_some(Cleaned::Hidden("it is a private key"));
            }
            (_, None) => Cleaned::Hidden("it is not UTF-8 text"),
            (Self::Variables, Some(text)) => variables(
                text,
                path.file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b".envrc")),
                rule,
            ),
            (Self::Example, Some(text)) => settings(text, values::without_tokens),
            (Self::Settings, Some(text)) => settings(text, values::in_setting),
            (Self::JsonLogins, Some(text)) => json_logins(text)?,
            (Self::GitConfig, Some(text)) => {
                let cleaned = String::from_utf8_lossy(&without_secrets(bytes)?).into_owned();
                Cleaned::Replaced(cleaned, vec![text.to_owned()])
            }
        };
        match &cleaned {
            Cleaned::Replaced(_, secrets) if secrets.is_empty() => None,
            _ => Some(cleaned),
        }
    }
}

/// Whether a folder keeps env files under any name, as `.envs/.local` does. Python's environments go by the same
/// names, and their programs lie deeper or in `bin`.
fn is_env_folder(folder: &Path) -> bool {
    let mut names = folder.iter().rev().map(OsStr::to_str);
    match (names.next().flatten(), names.next().flatten()) {
        (Some(".env" | ".env.d" | ".envs"), _) => true,
        (Some(".git" | "bin"), _) => false,
        (_, parent) => parent == Some(".envs"),
    }
}

/// Whether a file in such a folder is named for a service or a stage, as `.django` and `production` are.
fn may_be_an_env_file(name: &str) -> bool {
    let has_own_format = name.starts_with(".git") || NOT_VARIABLES.contains(&name);
    !has_own_format && (name.starts_with('.') || !name.contains('.'))
}

/// Whether the files in a folder, given from the top of a shared one, can be the user's own.
pub(crate) fn may_hold_secrets(folder: &Path) -> bool {
    !folder
        .iter()
        .any(|name| PACKAGES.iter().any(|own| name == *own))
}

fn variables(text: &str, is_script: bool, rule: impl Fn(&str, &str) -> Ruling) -> Cleaned {
    let lines = env_file::lines(text);
    let all = Variables::from_iter(lines.iter().filter_map(|line| line.variable.clone().ok()?));
    let replacement = |name: &str, value: &str| match rule(name, value) {
        Ruling::Show => None,
        Ruling::Replace(placeholder) => Some(placeholder),
        Ruling::Judge => placeholder(name, value, &all),
    };
    let (mut cleaned, mut secrets) = (String::new(), Vec::new());
    for Line { text, variable, .. } in &lines {
        // People keep old secrets in comments.
        let uncommented = env_file::lines(text.trim_start_matches(['#', ' ', '\t'])).pop();
        let variable = match variable {
            Ok(None) => uncommented.and_then(|line| line.variable.ok()?),
            Ok(variable) => variable.clone(),
            Err(_) if is_script || is_bare_name(text) => None,
            Err(_) => return Cleaned::Hidden("it cannot be read as NAME=VALUE lines"),
        };
        let line = match &variable {
            Some((name, value)) if let Some(placeholder) = replacement(name, value) => {
                with_value(text, &placeholder)
            }
            Some(_) => match text.split_once(" #") {
                Some((setting, comment)) => format!("{setting} #{}", values::in_text(comment)),
                None => text.clone(),
            },
            None => values::in_comment(text),
        };
        if line != *text {
            secrets.push(variable.map_or(text.clone(), |(_, value)| value));
        }
        cleaned.extend([&line, "\n"]);
    }
    Cleaned::Replaced(cleaned, secrets)
}

/// What the agent gets for one of `all` the variables of a file, or `None` if that holds no secret.
pub(crate) fn placeholder(name: &str, value: &str, all: &Variables) -> Option<String> {
    if is_local_login(name, value, all) {
        return None;
    }
    // A service may take its token as the user's name too.
    let mut names = all
        .keys()
        .filter(|own| all[*own] == value && value.len() >= MIN_TWIN);
    values::for_variable(name, value)
        .or_else(|| names.find_map(|twin| values::for_variable(twin, value)))
}

fn is_bare_name(line: &str) -> bool {
    line.trim()
        .bytes()
        .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

/// A variable's line with another value, in the same quotes. Docker reads quotes as part of a value, so none are added.
fn with_value(line: &str, value: &str) -> String {
    let (name, old) = line.split_once('=').unwrap_or((line, ""));
    match old.trim_start().chars().next() {
        Some('"') => format!(
            "{name}=\"{}\"",
            value.replace('\\', r"\\").replace('"', "\\\"")
        ),
        Some('\'') => format!("{name}='{value}'"),
        _ => format!("{name}={value}"),
    }
}

/// Whether a password is for a server on the user's machine, as `DB_PASSWORD` is beside `DB_HOST=localhost`.
fn is_local_login(name: &str, value: &str, all: &Variables) -> bool {
    let mut endings = ["HOST_PASSWORD", "ROOT_PASSWORD", "PASSWORD", "PASS", "PWD"].into_iter();
    let Some(start) = endings.find_map(|ending| name.strip_suffix(ending)) else {
        return false;
    };
    let mut hosts = ["HOST", "HOSTNAME", "SERVER", "URI", "URL"].into_iter();
    if let Some(host) = hosts.find_map(|ending| all.get(&format!("{start}{ending}"))) {
        return values::is_local(host);
    }
    let logins = [format!(":{value}@"), format!(":${{{name}}}@")];
    let uses = all
        .values()
        .filter_map(|url| logins.iter().find_map(|login| url.split_once(login)));
    let hosts = Vec::from_iter(uses.filter_map(|(_, rest)| rest.split('/').next()));
    !hosts.is_empty() && hosts.into_iter().all(values::is_local)
}

/// `None` if the file is not about logins, as an app's texts for its sign-in page are not.
fn json_logins(text: &str) -> Option<Cleaned> {
    fn replace(value: &mut Value, secrets: &mut Vec<String>) {
        match value {
            Value::String(text) => secrets.push(std::mem::replace(text, values::placeholder(text))),
            Value::Array(items) => items.iter_mut().for_each(|item| replace(item, secrets)),
            Value::Object(fields) => fields.values_mut().for_each(|item| replace(item, secrets)),
            _ => {}
        }
    }
    let Ok(mut json) = serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')) else {
        return Some(Cleaned::Hidden("it is not JSON"));
    };
    let mut secrets = Vec::new();
    for (key, logins) in json.as_object_mut()? {
        if ["-basic", "-oauth", "-token", "bearer", "tokens", "API_KEY"]
            .iter()
            .any(|end| key.ends_with(end))
        {
            replace(logins, &mut secrets);
        }
    }
    Some(Cleaned::Replaced(format!("{json:#}\n"), secrets))
}

fn settings(text: &str, clean_line: fn(&str) -> String) -> Cleaned {
    let (mut cleaned, mut secrets) = (String::new(), Vec::new());
    for line in text.split_inclusive('\n') {
        // npm's own form: `//HOST/PATH/:_authToken=…`.
        let host = line
            .trim_start()
            .strip_prefix("//")
            .and_then(|rest| rest.split_once('/'));
        let own = match host {
            Some((host, _)) if values::is_local(host) => line.to_owned(),
            _ => clean_line(line),
        };
        if own != line {
            secrets.push(line.trim().to_owned());
        }
        cleaned += &own;
    }
    Cleaned::Replaced(cleaned, secrets)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cleaned(name: &str, text: &str) -> Option<String> {
        let kind = Kind::of("".as_ref(), name.as_ref()).unwrap();
        match kind.clean(name.as_ref(), text.as_bytes(), |_, _| Ruling::Judge)? {
            Cleaned::Replaced(text, _) => Some(text),
            Cleaned::Hidden(_) => Some(String::new()),
        }
    }

    #[test]
    fn each_kind_of_file_loses_its_secrets_and_nothing_else() {
        for (name, text, expected) in [
            (
                ".env",
                "\u{feff}A=1 # one\r\nexport SECRET = 'a b'\r\n# OLD_PASS=hush\r\n",
                "A=1 # one\nexport SECRET ='placeholder'\n# OLD_PASS=placeholder\n",
            ),
            (
                ".env.local",
                "KEY=\"-----BEGIN PRIVATE KEY-----\nAAAA\"\nB=2",
                "KEY=\"placeholder\"\nB=2\n",
            ),
            (
                ".env",
                "DB_HOST=db\nDB_PASS=open\nMAIL_HOST=a.example\nMAIL_PASS=hush\n",
                "DB_HOST=db\nDB_PASS=open\nMAIL_HOST=a.example\nMAIL_PASS=placeholder\n",
            ),
            (".env", "A=1\nSECRET=\"never closed\n", ""),
            (
                ".envrc",
                "use flake\nexport SECRET=hush\n",
                "use flake\nexport SECRET=placeholder\n",
            ),
            (
                ".npmrc",
                "//a.example/:_authToken=hush\n//localhost:4873/:_authToken=open\n",
                "//a.example/:_authToken=placeholder\n//localhost:4873/:_authToken=open\n",
            ),
            (
                ".yarnrc.yml",
                "npmAuthToken: \"hush\"\n",
                "npmAuthToken: \"placeholder\"\n",
            ),
            (
                "bunfig.toml",
                "a = { token = 'hush', url = 'https://a.example' }",
                "a = { token = 'placeholder', url = 'https://a.example' }",
            ),
            (
                "gradle.properties",
                "signing.password=two; words\n",
                "signing.password=placeholder\n",
            ),
            (
                "auth.json",
                r#"{"bearer": {"a.example": "hush"}}"#,
                "{\n  \"bearer\": {\n    \"a.example\": \"placeholder\"\n  }\n}\n",
            ),
            ("server.pem", "-----BEGIN EC PRIVATE KEY-----\n", ""),
        ] {
            assert_eq!(cleaned(name, text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_file_with_no_secret_is_left_alone() {
        assert_eq!(cleaned(".env.example", "SECRET=your-key-here\n"), None);
        assert_eq!(cleaned(".env", "# Settings\nPORT=3000\nDEBUG\n"), None);
        assert_eq!(
            cleaned(".npmrc", "//a.example/:_authToken=${TOKEN}\n"),
            None
        );
        assert_eq!(cleaned("server.pem", "-----BEGIN CERTIFICATE-----\n"), None);
    }
}
