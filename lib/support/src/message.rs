//! Other people's text as it goes into a message or a log: first masked, then quoted.
//!
//! Masking guesses, and may hide more than a secret. What a person is asked to trust goes through
//! [`crate::mask::mask_values`] and [`crate::quote`] instead.

use std::ffi::OsStr;

use crate::mask::mask;
use crate::quote::{escape, quote};

/// One argument or path, without its secrets and quoted as a shell would need it.
pub fn word(text: impl AsRef<OsStr>) -> String {
    quote(mask(text.as_ref()))
}

/// Any text as one line. Secrets are masked first, because an escape such as `\n` would join the word after it.
pub fn line(text: impl AsRef<OsStr>) -> String {
    escape(mask(text.as_ref()))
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

#[cfg(test)]
mod tests {
    use super::*;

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
            ("a\nghp_abcDEF01", r"a\nghp_***"),
            (r"a\nghp_abcDEF01", r"a\nghp_***"),
            ("-oghp_abcDEF01", "-oghp_***"),
            ("x%20sk-abcDEF01", "x%20sk-***"),
            ("myghp_abcdefghijklmnopqrstuvwxyz", "myghp_***"),
            ("eyJhbGciOiJI.eyJzdWIi.c2lnbmF0 x", "eyJ*** x"),
            ("X-Api-Key:abc", "X-Api-Key:***"),
            ("private-token:aB3", "private-token:***"),
            ("a\nCookie: b=c; d=e", r"a\nCookie: ***"),
            (r#"{"token":"a\"b c","n":1}"#, r#"{"token":"***","n":1}"#),
            (r#"{\"apiKey\": \"abc\"}"#, r#"{\"apiKey\": \"***"#),
            ("{'password': 1234, 'n': 1}", "{'password': *** 'n': 1}"),
            ("db.password=two words&more", "db.password=***"),
            ("run DEPLOY_KEY='a b' now", "run DEPLOY_KEY='***' now"),
            ("set secret = abc now", "set secret = *** now"),
            ("deploy --token aB3 now", "deploy --token *** now"),
            ("send Bearer aB3", "send Bearer ***"),
            ("input[token]=abc", "input[token]=***"),
        ] {
            assert_eq!(line(text), expected);
            assert_eq!(line(expected), expected);
        }
    }

    #[test]
    fn look_alikes_are_left_alone() {
        for text in [
            "ssh://git@example.com/a",
            "npm_config_registry",
            "fix-token:main",
            "task-12345678",
            "fix-token:refs/heads/v2",
            "secrets.toml:12: a mistake",
            "gh auth status --show-token would print it",
            "GIT_AUTHOR_NAME=a",
            "highs_2024_data",
        ] {
            assert_eq!(line(text), text);
        }
    }
}
