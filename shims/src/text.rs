//! Makes other people's text safe to print: it stays on its line, and gives away no credential.

use std::env;
use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

pub(crate) const MASK: &str = "***";
/// How the tokens of well-known services begin.
const TOKEN_PREFIXES: &[&str] = &[
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "npm_",
    "glpat-",
    "sk-",
    "xoxb-",
    "xoxp-",
    "AKIA",
];
const MIN_TOKEN_BODY: usize = 8;
/// A setting, header or variable whose name holds one of these has a secret for its value.
const SECRET_NAMES: &[&str] = &[
    "token",
    "password",
    "passwd",
    "secret",
    "authorization",
    "_auth",
    "api_key",
    "api-key",
    "apikey",
    "otp",
];

/// One argument or path, quoted as a shell would need it.
pub fn word(text: impl AsRef<OsStr>) -> String {
    let text = line(text);
    let is_plain = |c: char| c.is_alphanumeric() || "%*+,-./:=@^_{}~".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text;
    }
    shlex::try_quote(&text).map_or_else(|_| text.clone(), |quoted| quoted.into_owned())
}

/// Any text as one line.
pub fn line(text: impl AsRef<OsStr>) -> String {
    let mut escaped = String::new();
    for chunk in text.as_ref().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            let reorders = matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || reorders {
                escaped.extend(c.escape_default());
            } else {
                escaped.push(c);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(escaped, "\\x{byte:02x}");
        }
    }
    mask_settings(mask_tokens(mask_logins(&mask_environment(escaped))))
}

/// The first few of many names, and how many more there are.
pub fn some_of<T: AsRef<OsStr>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let shown = names
        .by_ref()
        .take(5)
        .map(word)
        .collect::<Vec<_>>()
        .join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub(crate) fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    // `_auth` must not take in GIT_AUTHOR_NAME.
    let name = name.replace("author_", "");
    SECRET_NAMES.iter().any(|secret| name.contains(secret))
}

fn mask_environment(mut text: String) -> String {
    for (name, value) in env::vars_os() {
        let secret = value.to_str().filter(|value| value.len() >= MIN_TOKEN_BODY);
        if let Some(secret) =
            secret.filter(|secret| text.contains(secret) && names_a_secret(&name.to_string_lossy()))
        {
            text = text.replace(secret, MASK);
        }
    }
    text
}

/// `https://user:password@host`. A lone user name may be a token too.
fn mask_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut masked = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let mut authority = part.split(['/', ' ']).next().unwrap_or_default();
        // A password with a slash in it: what follows the colon is no port.
        if !authority.contains('@')
            && authority
                .rsplit_once(':')
                .is_some_and(|(_, port)| port.parse::<u16>().is_err())
        {
            authority = part.split(' ').next().unwrap_or_default();
        }
        masked += &match authority.rfind('@').filter(|&at| &part[..at] != "git") {
            Some(at) => format!("://{MASK}{}", &part[at..]),
            None => format!("://{part}"),
        };
    }
    masked
}

fn mask_tokens(text: String) -> String {
    let in_token = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mask = |piece: &str| {
        let word = piece.trim_end_matches(|c| !in_token(c));
        let is_token = |prefix: &&&str| {
            let body = word
                .strip_prefix(**prefix)
                .filter(|body| body.len() >= MIN_TOKEN_BODY);
            // Unlike `npm_config_cache`, a token is not all lower-case letters.
            body.is_some_and(|body| {
                body.contains(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit())
            })
        };
        match TOKEN_PREFIXES.iter().find(is_token) {
            Some(prefix) => format!("{prefix}{MASK}{}", &piece[word.len()..]),
            None => piece.to_owned(),
        }
    };
    text.split_inclusive(|c| !in_token(c)).map(mask).collect()
}

/// `_authToken=...` up to the next separator, and `Authorization: ...` to the end.
fn mask_settings(text: String) -> String {
    let mut masked = String::new();
    let mut rest = text.as_str();
    while let Some(at) = rest.find(['=', ':']) {
        let (name, after) = rest.split_at(at + 1);
        let key = name
            .rsplit([' ', '/', '&', '?'])
            .next()
            .unwrap_or(name)
            .to_ascii_lowercase();
        masked += name;
        rest = after;
        let is_header = name.ends_with(':') && after.starts_with(' ') && names_a_secret(&key);
        if is_header || key.ends_with("authorization:") {
            return masked + " " + MASK;
        }
        if key.ends_with(".extraheader=") {
            return masked + MASK;
        }
        if name.ends_with('=')
            && (names_a_secret(&key) || (key.ends_with("proxy=") && after.contains('@')))
        {
            masked += MASK;
            rest = after.trim_start_matches(|c| !matches!(c, ' ' | '&'));
        }
    }
    masked + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_on_its_line() {
        assert_eq!(
            line("a\nai-sandbox: \x1b[2J\u{202e}é"),
            r"a\nai-sandbox: \u{1b}[2J\u{202e}é"
        );
        assert_eq!(line(OsStr::from_bytes(b"a\xff")), r"a\xff");
        assert_eq!(word("two words"), "'two words'");
        assert_eq!(word(""), "''");
    }

    #[test]
    fn credentials_are_masked() {
        for (text, expected) in [
            (
                "https://bot:p@ss@example.com/a@b",
                "https://***@example.com/a@b",
            ),
            ("x ghp_abcDEF0123456789, y", "x ghp_***, y"),
            (
                "--//example.com/:_authToken=abc",
                "--//example.com/:_authToken=***",
            ),
            (
                "http.extraHeader=Authorization: Basic YTpi",
                "http.extraHeader=***",
            ),
            (
                "user?access_token=abc&page=2",
                "user?access_token=***&page=2",
            ),
        ] {
            assert_eq!(line(text), expected);
        }
    }

    #[test]
    fn look_alikes_are_left_alone() {
        for text in [
            "ssh://git@example.com/a",
            "npm_config_registry",
            "fix-token:main",
            "task-12345678",
        ] {
            assert_eq!(line(text), text);
        }
    }
}
