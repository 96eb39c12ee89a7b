//! Resolves the name of a commit or tree in each way that git's commands know.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ai_sandbox_git::repo::REMOTES;
use ai_sandbox_git::{ObjectId, Repo, Result};
use bstr::ByteSlice;

/// The length of a SHA-1 id. git fetches a missing object only by its full id.
const FULL_ID: usize = 40;

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Revision {
    Found(ObjectId),
    /// git has said that there is no such object, and it could not fetch one by this name either.
    Missing,
    /// A query failed, or a partial clone may fetch the object when the command needs it.
    Unknown,
}

/// Whether a branch that only a remote has counts, as it does for `git switch`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RemoteBranch {
    Guessed,
    Ignored,
}

pub(super) fn find(repo: &Repo, name: &OsStr, remote: RemoteBranch) -> Revision {
    let name = name.as_bytes();
    let is_fetchable = name
        .split(|byte| !byte.is_ascii_hexdigit())
        .any(|run| run.len() >= FULL_ID)
        || name.contains_str("^{")
        || name.find_byte(b':').is_some_and(|at| at > 0);
    match resolve(repo, name, remote) {
        Ok(Some(id)) => Revision::Found(id),
        Ok(None) if !is_fetchable => Revision::Missing,
        Ok(None) | Err(_) => Revision::Unknown,
    }
}

fn resolve(repo: &Repo, name: &[u8], remote: RemoteBranch) -> Result<Option<ObjectId>> {
    if let Some(id) = repo.resolve(if name == b"-" { b"@{-1}" } else { name })? {
        return Ok(Some(id));
    }
    if let Some(sides) = name.split_once_str("...") {
        let sides = <[_; 2]>::from(sides).map(|side| if side.is_empty() { b"HEAD" } else { side });
        return match repo.resolve_all(sides)?[..] {
            [Some(left), Some(right)] => {
                Ok(repo.git(&format!("merge-base {left} {right}")).ids()?.pop())
            }
            _ => Ok(None),
        };
    }
    if remote == RemoteBranch::Ignored {
        return Ok(None);
    }
    let (refs, ending) = (repo.refs()?.iter(), [b"/", name].concat());
    let mut guesses = refs.filter(|found| found.is_in(REMOTES) && found.name.ends_with(&ending));
    let mut chosen = guesses.next();
    if guesses.next().is_some() {
        // git takes the default remote's, or else fails.
        let default = repo.config()?.get("checkout.defaultremote");
        let start = format!("{REMOTES}{}", default.unwrap_or("origin"));
        chosen = repo
            .find_ref([start.as_bytes(), &ending].concat())?
            .or(chosen);
    }
    Ok(chosen.map(|found| found.id))
}
