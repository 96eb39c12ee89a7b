//! What `git submodule update` and `git submodule deinit` would lose.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Answer, Invocation};
use ai_sandbox_git::copies::Version;
use ai_sandbox_git::porcelain::GITLINK;
use ai_sandbox_git::{ObjectId, Repo, Result, disk};

use super::overwrite::{Overwrite, Source};
use super::revision::{self, RemoteBranch};
use super::{everything, harm_of_files};

pub(crate) fn submodules(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Answer {
    let Some(top) = repo.top()? else {
        return Ok(None);
    };
    let forces = invocation.on("force")
        && (invocation.on("checkout") || !invocation.any_on(&["merge", "rebase"]));
    let mut loss = Loss::default();
    let removes = invocation.command.ends_with("deinit");
    for (id, path) in listed(repo, &invocation.operands)? {
        if !everything::is_checked_out(top, &path) {
            // The first checkout is always forced.
            let files = disk::in_submodule(top, &path).into_iter();
            let files = files.map(|path| Version::on_disk(path).incidental().file);
            loss.add(top, files.collect());
            continue;
        }
        let submodule = repo.at(&top.join(path));
        let overwrite = if removes {
            Overwrite::removal()
        } else if !forces {
            continue;
        } else {
            // With `--remote`, the commit is one that has not been fetched yet.
            let source = if invocation.on("remote") {
                Source::Unknown
            } else {
                revision::find(&submodule, id.to_string().as_ref(), RemoteBranch::Ignored).into()
            };
            Overwrite {
                source,
                recurses: Some(invocation.on("recursive")),
                ..Overwrite::default()
            }
        };
        loss.trees.extend(overwrite.loss(&submodule, policy)?.trees);
    }
    Ok(harm_of_files(loss, "discard uncommitted work in", top))
}

/// The submodules in the index, each with its commit.
fn listed(repo: &Repo, pathspec: &[OsString]) -> Result<Vec<(ObjectId, PathBuf)>> {
    let mut found = Vec::new();
    repo.index(pathspec, |path, blob| {
        if blob.mode == GITLINK {
            found.push((blob.id, path));
        }
    })?;
    Ok(found)
}

/// The first submodule of a worktree, at any depth, with commits that no remote has.
pub(super) fn with_unpushed_commits(repo: &Repo, worktree: &Path) -> Result<Option<PathBuf>> {
    let below = |root: &Path| -> Result<Vec<_>> {
        let mut found = listed(&repo.at(root), &[])?;
        found.retain(|(_, path)| everything::is_checked_out(root, path));
        Ok(found.into_iter().map(|(_, path)| root.join(path)).collect())
    };
    // A commit that was fetched by its id has no ref, and is in FETCH_HEAD alone.
    let query = format!(
        "rev-list -n1 --ignore-missing --exclude={SAVED_WORK}* --all --not --remotes --tags FETCH_HEAD --"
    );
    let mut pending = below(worktree)?;
    while let Some(root) = pending.pop() {
        if !repo.at(&root).git(&query).output()?.is_empty() {
            return Ok(Some(root));
        }
        pending.extend(below(&root)?);
    }
    Ok(None)
}
