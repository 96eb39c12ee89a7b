//! Work that git leaves out when it stashes, and then overwrites all the same.

use super::Loss;
use super::files::{self, Threatened};
use super::keepers::Keepers;
use crate::git::porcelain;
use crate::git::repo::Repo;
use crate::invocation::Invocation;
use crate::judge::{Answer, Harm};

/// A stash ends in a hard reset, which reverts assume-unchanged files too. A merge that fails
/// undoes itself in the same way.
pub(crate) fn hidden_edits(repo: &Repo, invocation: &Invocation) -> Answer {
    let mut paths = Vec::new();
    // `K` marks an untracked file where a tracked one was, or the reverse. Only `-u` stashes it.
    let kills = invocation.command != "merge" && !invocation.any_on(&["include-untracked", "all"]);
    let listing = repo
        .git("--no-literal-pathspecs ls-files -v -z --full-name --cached")?
        .args(kills.then_some("--killed"));
    listing.args(["--", ":/"]).start()?.records(|record| {
        if let [b'h' | b'K', b' ', path @ ..] = record {
            paths.push(porcelain::path(path));
        }
    })?;
    let Some(top) = (if paths.is_empty() { None } else { repo.top()? }) else {
        return Ok(None);
    };
    let present = paths.iter().flat_map(|path| files::in_the_way(top, path));
    let threatened = present.map(Threatened::on_disk).collect();
    let keepers = Keepers::named(repo, &["HEAD"])?.with_index();
    let loss = Loss::of_files(top, files::not_kept(repo, top, threatened, &keepers)?);
    let Some(harm) = loss.into_harm("put at risk work that no stash holds, in", top) else {
        return Ok(None);
    };
    // In a clean tree a merge seldom fails, so that save is made without a word.
    let status = repo.git("status --porcelain --no-branch -unormal")?;
    Ok(Some(Harm {
        is_precaution: invocation.command == "merge" && status.output()?.is_empty(),
        ..harm
    }))
}
