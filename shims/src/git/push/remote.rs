//! Asks a remote for its refs. This is the only time that a shim uses the network, and it does so only
//! for a push that it would otherwise refuse.

use std::collections::HashMap;
use std::env;
use std::time::Duration;

use bstr::{BString, ByteSlice};

use super::plan::Destination;
use crate::git::repo::Repo;
use crate::invocation::Invocation;

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// The id of each of the remote's refs. `None` if it does not answer, or if the repository that would
/// answer may be another than the one that is pushed to.
pub(super) fn refs(
    repo: &Repo,
    invocation: &Invocation,
    destination: &Destination,
) -> Option<HashMap<BString, String>> {
    let config = repo.config().ok()?;
    let would_be_rewritten = config
        .each("url", "insteadof")
        .any(|(base, prefix)| destination.url.starts_with(prefix) && base != prefix);
    if would_be_rewritten || has_own_receiver(repo, invocation, destination) {
        return None;
    }
    let query = repo
        .git("ls-remote --refs --")
        .ok()?
        .arg(&destination.url)
        .with(|command| {
            match env::var_os("GIT_ALLOW_PROTOCOL") {
                Some(allowed) => command.env("GIT_ALLOW_PROTOCOL", allowed),
                None => command.env_remove("GIT_ALLOW_PROTOCOL"),
            }
            .env("GIT_TERMINAL_PROMPT", "0")
            // Credential helpers and transports wait for each other's answers.
            .env_remove("GIT_FLUSH")
        });
    let listing = query.start().ok()?.output_within(TIME_LIMIT).ok()?;
    let entry = |line: &[u8]| {
        line.split_once_str("\t")
            .map(|(id, name)| (name.into(), id.to_str_lossy().into_owned()))
    };
    listing.lines().map(entry).collect()
}

/// Whether a program of the user's choice takes the push, so that the URL does not say where it goes.
pub(super) fn has_own_receiver(
    repo: &Repo,
    invocation: &Invocation,
    destination: &Destination,
) -> bool {
    let is_set = |key| {
        repo.config().map_or(true, |config| {
            config
                .last(&format!("remote.{}.{key}", destination.remote))
                .is_some()
        })
    };
    invocation.any_on(&["receive-pack", "exec"]) || is_set("receivepack") || is_set("vcs")
}
