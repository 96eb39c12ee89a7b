//! Resolves the name of a commit or tree in each way that git's commands know.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use crate::git::repo::{Repo, Result};

/// The length of a SHA-1 id. git fetches a missing object only by its full id.
const FULL_ID: usize = 40;

/// What a name stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Revision {
    Found(String),
    /// git has said that there is no such object, and it could not fetch one by this name either.
    Missing,
    /// A query failed, or a partial clone may fetch the object when the command needs it.
    Unknown,
}

/// With `guesses_remote`, a branch that only a remote has counts too, as it does for `git switch`.
pub(super) fn find(repo: &Repo, name: &OsStr, guesses_remote: bool) -> Revision {
    let name = name.as_bytes();
    let is_fetchable = name
        .split(|byte| !byte.is_ascii_hexdigit())
        .any(|run| run.len() >= FULL_ID)
        || name.contains_str("^{")
        || name.find_byte(b':').is_some_and(|at| at > 0);
    match resolve(repo, name, guesses_remote) {
        Ok(Some(id)) => Revision::Found(id),
        Ok(None) if !is_fetchable => Revision::Missing,
        Ok(None) | Err(_) => Revision::Unknown,
    }
}

fn resolve(repo: &Repo, name: &[u8], guesses_remote: bool) -> Result<Option<String>> {
    if let Some(id) = repo.resolve(if name == b"-" { b"@{-1}" } else { name })? {
        return Ok(Some(id));
    }
    if let Some(sides) = name.split_once_str("...") {
        let sides = <[_; 2]>::from(sides).map(|side| if side.is_empty() { b"HEAD" } else { side });
        return match repo
            .resolve_all(&sides)?
            .into_iter()
            .collect::<Option<Vec<_>>>()
        {
            Some(ids) => Ok(repo.git("merge-base")?.args(ids).lines()?.pop()),
            None => Ok(None),
        };
    }
    if !guesses_remote {
        return Ok(None);
    }
    let ending = [b"/", name].concat();
    let mut guesses = repo
        .refs()?
        .iter()
        .filter(|found| found.is_in("refs/remotes/") && found.name.ends_with(&ending));
    match (guesses.next(), guesses.next()) {
        (Some(first), Some(_)) => {
            // git takes the default remote's, or else fails.
            let default = repo
                .config()?
                .get("checkout.defaultremote")
                .unwrap_or("origin");
            let chosen = repo.find_ref([b"refs/remotes/", default.as_bytes(), &ending].concat())?;
            Ok(Some(chosen.unwrap_or(first).id.clone()))
        }
        (only, _) => Ok(only.map(|found| found.id.clone())),
    }
}
