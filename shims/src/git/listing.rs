//! Masks the passwords in what `git remote -v` and `git config --list` print, since that goes into a transcript.
//!
//! A command that asks for one value, such as `git remote get-url`, is left alone: scripts go on to use what it prints.

use std::ffi::OsString;

use ai_sandbox_denylist::find_rule;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::Invocation;
use ai_sandbox_git::Repo;
use ai_sandbox_support::mask::{MASK, mask, names_a_secret};
use bstr::ByteSlice;

use super::{children, parse};
use crate::ancestry;

/// A lone user name of this length is taken for a token, whatever its shape.
const MIN_TOKEN: usize = 32;

/// Whether a command lists remotes or settings, and may have a secret among them.
pub(super) fn may_show_a_secret(
    repo: &Repo,
    policy: &Policy,
    name: &str,
    args: &[OsString],
) -> bool {
    if !matches!(name, "remote" | "config" | "var") {
        return false;
    }
    let readings = parse::readings(name, args).unwrap_or_default();
    let Some(listing) = readings.iter().find(|reading| is_listing(reading)) else {
        return false;
    };
    if !find_rule("git.credential.print").is_some_and(|rule| policy.is_in_force(rule)) {
        return false;
    }
    // With nothing to mask, git keeps its terminal and its pager.
    let is_clean = |text: String| masked(text.as_bytes()) == text.as_bytes();
    let has_no_secret = !listing.any_on(&["file", "blob"])
        && repo.config().is_ok_and(|config| {
            let mut entries = config.entries();
            entries.all(|it| {
                is_clean(format!(
                    "{}={}",
                    it.key,
                    it.value.as_deref().unwrap_or_default()
                ))
            })
        });
    !has_no_secret && !ancestry::feeds_a_consumer(&children::enclosing_command())
}

fn is_listing(invocation: &Invocation) -> bool {
    match invocation.command {
        "remote" => invocation.on("verbose"),
        "remote show" | "config list" => true,
        "config" => invocation.any_on(&["list", "get-regexp"]),
        "config get" => invocation.on("regexp"),
        "var" => invocation.on("l") || invocation.operand(0) == Some("-l".as_ref()),
        _ => false,
    }
}

/// A listing without the passwords in its URLs, and without the logins in its `http.extraHeader` settings.
pub(crate) fn masked(listing: &[u8]) -> Vec<u8> {
    let urls = mask_after(listing, "://", |rest| {
        let authority = rest.split(|byte| b"/ \t\n\0".contains(byte)).next()?;
        let login = &authority[..authority.rfind_byte(b'@')?];
        match login.split_once_str(":") {
            Some((user, _)) if is_token(user) => Some((0, login.len())),
            Some((user, _)) => Some((user.len() + 1, login.len())),
            None => is_token(login).then_some((0, login.len())),
        }
    });
    mask_after(&urls, ".extraheader", |rest| {
        // The value follows `=`, a space, or a line feed under `-z`.
        let header = rest.get(1..)?.split(|byte| b"\n\0".contains(byte)).next()?;
        let (name, _) = header.split_once_str(":")?;
        names_a_secret(&name.to_str_lossy()).then_some((name.len() + 2, header.len() + 1))
    })
}

/// Masks the part of the text after each `marker` that `secret` picks, by its start and end.
fn mask_after(
    text: &[u8],
    marker: &str,
    secret: impl Fn(&[u8]) -> Option<(usize, usize)>,
) -> Vec<u8> {
    let mut parts = text.split_str(marker);
    let mut masked = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        masked.extend(marker.bytes());
        match secret(part) {
            Some((start, end)) => {
                masked.extend([&part[..start], MASK.as_bytes(), &part[end..]].concat())
            }
            None => masked.extend(part),
        }
    }
    masked
}

fn is_token(user: &[u8]) -> bool {
    let user = user.to_str_lossy();
    user.len() >= MIN_TOKEN || mask(user.as_ref().as_ref()) != user
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secrets_are_masked() {
        for (listing, expected) in [
            (
                "o\thttps://bot:p@ss@a.test/b (fetch)\n",
                "o\thttps://bot:***@a.test/b (fetch)\n",
            ),
            (
                "url.https://ghp_abcDEF0123@a.test/.insteadof=b",
                "url.https://***@a.test/.insteadof=b",
            ),
            (
                "a=https://ghp_abcDEF0123:x-oauth-basic@a.test",
                "a=https://***@a.test",
            ),
            (
                "http.extraheader=Authorization: basic YTpi\nb=c",
                "http.extraheader=Authorization:***\nb=c",
            ),
            (
                "http.extraheader\nCookie: a\0b\nc\0",
                "http.extraheader\nCookie:***\0b\nc\0",
            ),
        ] {
            assert_eq!(masked(listing.as_bytes()).as_bstr(), expected);
        }
        for listing in [
            "ssh://git@a.test:22/b",
            "https://ada@a.test/b@c",
            "http.extraheader=Accept: a",
            "://",
        ] {
            assert_eq!(masked(listing.as_bytes()).as_bstr(), listing);
        }
    }
}
