//! What `git submodule update --force` and `git submodule deinit` would lose.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;

use super::overwrite::Overwrite;
use super::{Loss, everything, revision};
use crate::git::porcelain::{self, GITLINK};
use crate::git::repo::{Repo, Result};
use crate::invocation::Invocation;
use crate::judge::Answer;

pub(crate) fn submodules(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Answer {
    let Some(top) = repo
        .top()?
        .filter(|_| !invocation.any_on(&["merge", "rebase"]))
    else {
        return Ok(None);
    };
    let mut loss = Loss::default();
    for (id, root) in checked_out(repo, top, &invocation.operands)? {
        let submodule = repo.at(&root);
        let overwrite = if invocation.command.ends_with("deinit") {
            Overwrite::removal()
        } else {
            // With `--remote`, the commit is one that has not been fetched yet.
            let commit = if invocation.on("remote") {
                revision::Revision::Unknown
            } else {
                revision::find(&submodule, id.as_ref(), false)
            };
            Overwrite {
                source: commit.into(),
                recurses: Some(invocation.on("recursive")),
                ..Overwrite::default()
            }
        };
        loss.trees.extend(overwrite.loss(&submodule, policy)?.trees);
    }
    Ok(loss.into_harm("discard uncommitted work in", top))
}

/// The submodules that have a working tree, each with the commit that the index has for it.
fn checked_out(repo: &Repo, top: &Path, pathspec: &[OsString]) -> Result<Vec<(String, PathBuf)>> {
    let mut found = Vec::new();
    repo.git_on("ls-files -s -z --full-name", pathspec)?
        .records(|record| {
            let entry = porcelain::index_entry(record).filter(|(path, blob)| {
                blob.mode == GITLINK && everything::is_checked_out(top, path)
            });
            found.extend(entry.map(|(path, blob)| (blob.id, top.join(path))));
        })?;
    Ok(found)
}

/// The first submodule of a worktree, at any depth, with commits that no remote has.
pub(super) fn with_unpushed_commits(repo: &Repo, worktree: &Path) -> Result<Option<PathBuf>> {
    let mut pending = checked_out(&repo.at(worktree), worktree, &[])?;
    while let Some((_, root)) = pending.pop() {
        let submodule = repo.at(&root);
        if !submodule
            .git("rev-list -n1 --all --not --remotes --tags")?
            .output()?
            .is_empty()
        {
            return Ok(Some(root));
        }
        pending.extend(checked_out(&submodule, &root, &[])?);
    }
    Ok(None)
}
