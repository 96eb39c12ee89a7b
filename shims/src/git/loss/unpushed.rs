//! The submodules of a working tree, and their commits that no remote has.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_git::porcelain::GITLINK;
use ai_sandbox_git::{ObjectId, Repo, Result};

use super::everything;

/// The submodules in the index, each with its commit.
pub(super) fn submodules(repo: &Repo, pathspec: &[OsString]) -> Result<Vec<(ObjectId, PathBuf)>> {
    let mut found = Vec::new();
    repo.index(pathspec, |path, blob| {
        if blob.mode == GITLINK {
            found.push((blob.id, path));
        }
    })?;
    Ok(found)
}

/// The first submodule of a worktree, at any depth, with commits that no remote has.
pub(super) fn in_submodules(repo: &Repo, worktree: &Path) -> Result<Option<PathBuf>> {
    let below = |root: &Path| -> Result<Vec<_>> {
        let mut found = submodules(&repo.at(root), &[])?;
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
