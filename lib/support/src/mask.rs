//! Replaces the secrets in a text with `***`. Each pass takes time in proportion to the text's length.

use std::cmp::Reverse;
use std::env;
use std::ffi::OsStr;
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock};

use crate::quote::decode;

pub const MASK: &str = "***";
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
    "glrt-",
    "gldt-",
    "sk-",
    "sk_live_",
    "rk_live_",
    "xoxa-",
    "xoxb-",
    "xoxp-",
    "xoxs-",
    "xapp-",
    "pypi-AgE",
    "AKIA",
    "AIza",
    JWT,
];
/// How a JSON Web Token begins. Unlike the others, it has dots in it.
const JWT: &str = "eyJ";
const MIN_TOKEN_BODY: usize = 8;
/// No word of a name has this many letters and digits in a row.
const MIN_RANDOM_RUN: usize = 16;
/// A setting, header or variable has a secret for its value if its name holds one of these.
const SECRET_NAMES: &[&str] = &[
    "token",
    "password",
    "passwd",
    "passphrase",
    "secret",
    "authorization",
    "api_key",
    "apikey",
    "accesskey",
    "privatekey",
    "otp",
    "cookie",
    "extraheader",
];
/// The same is true of a name that ends with one of these.
const SECRET_ENDINGS: &[&str] = &["_key", "_keys", "_pass", "_pat", "auth", "credentials"];

/// The characters that give JSON, GraphQL or a text of several lines its structure.
const STRUCTURE: [char; 8] = ['"', '(', ')', '[', ']', '{', '}', '\n'];

/// The values of this process's secret variables, and those of [`add_secrets`].
static SECRET_VALUES: LazyLock<RwLock<Vec<String>>> = LazyLock::new(|| {
    let secret = env::vars_os().filter(|(name, value)| {
        value.len() >= MIN_TOKEN_BODY && names_a_secret(&name.to_string_lossy())
    });
    let mut values = Vec::new();
    insert(&mut values, secret.map(|(_, value)| decode(&value)));
    RwLock::new(values)
});

/// Has this process mask these values too from now on, wherever they appear.
pub fn add_secrets(values: impl IntoIterator<Item = String>) {
    let mut known = SECRET_VALUES
        .write()
        .unwrap_or_else(PoisonError::into_inner);
    insert(&mut known, values);
}

/// The longest stays first, since it may hold a shorter one.
fn insert(known: &mut Vec<String>, values: impl IntoIterator<Item = String>) {
    for value in values.into_iter().map(|value| value.trim().to_owned()) {
        if value.len() >= MIN_TOKEN_BODY && !known.contains(&value) {
            known.push(value);
        }
    }
    known.sort_by_key(|value| Reverse(value.len()));
}

/// How much to hide where the end of a secret's value cannot be told.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Doubt {
    HideTheRest,
    /// Stop at the first sign of structure, so that a secret's name cannot be used to hide other text.
    ShowTheRest,
}

/// The text without its secrets, and with `\xNN` for each byte that is not UTF-8. In doubt, it hides too much.
pub fn mask(text: &OsStr) -> String {
    mask_with(text, Doubt::HideTheRest)
}

/// Like [`mask`], but it hides nothing beyond a secret's value. This is for text that a person is asked to approve.
pub fn mask_values(text: &OsStr) -> String {
    mask_with(text, Doubt::ShowTheRest)
}

/// The text without what is certainly a secret, whatever its name. This is for source code, none of which may be hidden.
pub fn mask_certain(text: &str) -> String {
    mask_tokens(&mask_logins(
        &without_own_secrets(text.to_owned()),
        Doubt::ShowTheRest,
    ))
}

fn mask_with(text: &OsStr, doubt: Doubt) -> String {
    let text = without_own_secrets(decode(text));
    mask_settings(&mask_tokens(&mask_logins(&text, doubt)), doubt)
}

fn without_own_secrets(mut text: String) -> String {
    let secrets = SECRET_VALUES.read().unwrap_or_else(PoisonError::into_inner);
    for secret in secrets.iter() {
        text = text.replace(secret, MASK);
    }
    text
}

/// Whether a setting, header or variable of this name probably has a secret for its value.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('-', "_");
    // `_auth` must not take in GIT_AUTHOR_NAME or --author.
    let has_auth = name
        .split("_auth")
        .skip(1)
        .any(|after| !after.starts_with("or"));
    has_auth
        || SECRET_NAMES.iter().any(|secret| name.contains(secret))
        || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Masks the login in `https://user:password@host`. A lone user name may be a token too.
fn mask_logins(text: &str, doubt: Doubt) -> String {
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
        if doubt == Doubt::ShowTheRest {
            authority = authority.split(STRUCTURE).next().unwrap_or_default();
        }
        masked += &match authority.rfind('@').filter(|&at| &part[..at] != "git") {
            Some(at) => format!("://{MASK}{}", &part[at..]),
            None => format!("://{part}"),
        };
    }
    masked
}

/// Masks tokens of well-known shapes, and keeps their prefixes.
pub fn mask_tokens(text: &str) -> String {
    let in_token = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(in_token) {
        masked += &rest[..start];
        rest = &rest[start..];
        let word = rest.split(|c| !in_token(c)).next().unwrap_or_default();
        match token_body(word, masked.ends_with(['\\', '%'])) {
            Some(body) => {
                let has_dots = word[..body].ends_with(JWT);
                masked.extend([&word[..body], MASK]);
                rest = rest.trim_start_matches(|c| in_token(c) || (has_dots && c == '.'));
            }
            None => {
                masked += word;
                rest = &rest[word.len()..];
            }
        }
    }
    masked + rest
}

/// Where the secret part of a token starts in an ASCII word.
///
/// A prefix counts anywhere if a random-looking run follows it. At the start of a word a shorter body will do, and a
/// word also starts after a short option or an escape, as in `-oghp_` and `\nghp_`.
fn token_body(word: &str, follows_escape: bool) -> Option<usize> {
    let bytes = word.as_bytes();
    let last_random = bytes
        .windows(MIN_RANDOM_RUN)
        .rposition(|run| run.iter().all(u8::is_ascii_alphanumeric));
    // Unlike `npm_config_cache`, a token is not all lower-case letters.
    let last_mixed = word.rfind(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit());
    (0..word.len().saturating_sub(MIN_TOKEN_BODY)).find_map(|at| {
        let prefix = TOKEN_PREFIXES
            .iter()
            .find(|prefix| word[at..].starts_with(**prefix))?;
        let body = at + prefix.len();
        let starts_a_word = match bytes[..at] {
            [] | [.., b'-' | b'_'] => true,
            [b'-', letter, ..] if letter != b'-' => at <= 4,
            _ => follows_escape && at <= 3,
        };
        let is_short_token =
            starts_a_word && word.len() - body >= MIN_TOKEN_BODY && last_mixed >= Some(body);
        (is_short_token || last_random >= Some(body)).then_some(body)
    })
}

/// Masks the value in `NAME=VALUE`, `Name: VALUE`, `"name": "VALUE"` and `--name VALUE`, if the name suggests a secret.
fn mask_settings(text: &str, doubt: Doubt) -> String {
    let (first_space, last_at_sign) = (text.find(' '), text.rfind('@'));
    let first_structure = text.find(STRUCTURE);
    let (mut masked, mut copied) = (String::new(), 0);
    for (at, separator) in text.match_indices(['=', ':', ' ']) {
        let Some(before) = text
            .get(copied..at)
            .filter(|before| separator != " " || !before.ends_with(char::is_whitespace))
        else {
            continue;
        };
        let setting = Setting::new(
            before,
            separator,
            first_space.is_none_or(|space| space > at),
        );
        let has_login = separator == "="
            && setting.name.to_ascii_lowercase().ends_with("proxy")
            && last_at_sign > Some(at);
        if !has_login && !setting.is_secret() {
            continue;
        }
        let mut after = &text[at + 1..];
        let is_embedded = first_structure.is_some_and(|first| first < at);
        let is_quoted = after.trim_start().starts_with('"');
        if doubt == Doubt::ShowTheRest && is_embedded && !is_quoted {
            after = after.split(STRUCTURE).next().unwrap_or_default();
        }
        if let Some(value) = setting.value(after) {
            masked.extend([&text[copied..at + 1 + value.start], MASK]);
            copied = at + 1 + value.end;
        }
    }
    masked + &text[copied..]
}

/// A name, and how it is joined to what may be its value.
struct Setting<'a> {
    name: &'a str,
    separator: &'a str,
    is_quoted: bool,
    in_query: bool,
    /// No space comes before it, so the text is probably one argument and ends where the value does.
    is_whole_text: bool,
}

impl<'a> Setting<'a> {
    /// Finds the name at the end of `before`. It looks back no further than the last `=` or `:`.
    fn new(before: &'a str, separator: &'a str, is_whole_text: bool) -> Self {
        let before = before.trim_end();
        let unquoted = before.trim_end_matches(['"', '\'', '\\']);
        let ends_a_name = |c: char| c.is_whitespace() || "=:/&?,;{\"'".contains(c);
        let name = unquoted.rsplit(ends_a_name).next().unwrap_or_default();
        Self {
            name,
            separator,
            is_quoted: unquoted.len() < before.len(),
            in_query: unquoted[..unquoted.len() - name.len()].ends_with(['?', '&']),
            is_whole_text,
        }
    }

    fn is_secret(&self) -> bool {
        match self.separator {
            " " if !self.name.starts_with("--") => self.name.eq_ignore_ascii_case("bearer"),
            _ => {
                names_a_secret(self.name) || (self.in_query && ["key", "sig"].contains(&self.name))
            }
        }
    }

    /// Where the value is in the text after the separator, or `None` if that is no value.
    fn value(&self, after: &str) -> Option<Range<usize>> {
        let value = after.trim_start();
        let start = after.len() - value.len();
        let until = |ends: &[char]| start..start + value.find(ends).unwrap_or(value.len());
        let name = self.name.to_ascii_lowercase();
        let is_header = name.ends_with("extraheader")
            || name.ends_with("authorization")
            || name.ends_with("cookie");
        Some(match (value.as_bytes(), self.separator) {
            ([], _) => return None,
            ([b'\\', b'"', ..], _) => start + 2..after.len(),
            ([quote @ (b'"' | b'\''), inside @ ..], _) => {
                start + 1..start + 1 + quoted_length(inside, *quote)
            }
            ([b'[' | b'{', ..], _) => start..after.len(),
            _ if self.in_query => until(&[' ', '&']),
            (_, ":") if self.is_quoted => until(&[' ']),
            _ if is_header => start..after.len(),
            (_, ":") if start > 0 => start..after.len(),
            (_, ":" | " ") if self.is_ordinary_word(value) => return None,
            _ if self.is_whole_text && self.separator != " " => start..after.len(),
            _ => until(&[' ']),
        })
    }

    /// Whether this reads as a refspec such as `fix-token:main`, as `FILE:LINE`, or as prose after an option.
    fn is_ordinary_word(&self, value: &str) -> bool {
        let word = value.split([' ', ':']).next().unwrap_or_default();
        let may_have_digits = word.contains('/') || self.name.contains('.');
        let is_ordinary = |c: char| {
            c.is_lowercase() || "/._-".contains(c) || (may_have_digits && c.is_ascii_digit())
        };
        let is_header = self.name.starts_with("x-") || self.name.contains(char::is_uppercase);
        !is_header && self.name.contains(['-', '.']) && word.chars().all(is_ordinary)
    }
}

/// The number of bytes before the first `quote` that has no backslash before it.
fn quoted_length(inside: &[u8], quote: u8) -> usize {
    let mut escaped = false;
    let closes = |&byte: &u8| {
        let closes = byte == quote && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    };
    inside.iter().position(closes).unwrap_or(inside.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_secret_hides_nothing_but_its_value() {
        for (text, expected) in [
            ("--password=a(b c", "--password=***"),
            ("Authorization: Basic YTpi", "Authorization: ***"),
            (
                r#"{"token":"a}b","force":true}"#,
                r#"{"token":"***","force":true}"#,
            ),
            (
                r#"{"secret": [], "force": true}"#,
                r#"{"secret": [], "force": true}"#,
            ),
            (
                r#"{"a":"cookie: b","force":true}"#,
                r#"{"a":"cookie: ***","force":true}"#,
            ),
            (
                r#"{"a":"x://","force":true,"b":"@"}"#,
                r#"{"a":"x://","force":true,"b":"@"}"#,
            ),
            ("{ # secret: a\ndeleteRef }", "{ # secret: ***\ndeleteRef }"),
        ] {
            assert_eq!(mask_values(text.as_ref()), expected);
        }
    }
}
