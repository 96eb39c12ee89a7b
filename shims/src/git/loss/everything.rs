//! All uncommitted work within a command's reach. It is saved when git cannot say what the command would lose.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_git::copies::{SurvivingCopies, Version};
use ai_sandbox_git::porcelain::GITLINK;
use ai_sandbox_git::{Repo, Result, disk};

use super::ignored;

/// What a command does to the other repositories within its reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nested {
    Spared,
    /// Their `.git` is part of the loss, which then cannot be saved.
    Removed,
}

/// The files on disk and in the index at or below `reach`, whose paths start from the root.
pub(super) fn within(
    repo: &Repo,
    policy: &Policy,
    reach: &[PathBuf],
    nested: Nested,
) -> Result<Loss> {
    let Some(root) = repo.top()? else {
        return Ok(Loss::default());
    };
    let reach: HashSet<&Path> = reach.iter().map(PathBuf::as_path).collect();
    let (mut versions, mut tracked, mut submodules) = (Vec::new(), HashSet::new(), HashSet::new());
    repo.index(&[], |path, blob| {
        if !path.ancestors().any(|part| reach.contains(part)) {
            return;
        }
        if blob.mode != GITLINK {
            tracked.insert(path.clone());
            versions.push(Version::staged(path, blob));
        } else if is_checked_out(root, &path) && repo.at(&root.join(&path)).git_dir().is_ok() {
            // The files of a submodule that git cannot open count as untracked.
            submodules.insert(path);
        }
    })?;
    let is_at_risk = |path: &PathBuf| {
        let is_removed = nested == Nested::Removed && path != Path::new(".git");
        let is_in_submodule = path.ancestors().any(|folder| submodules.contains(folder));
        !is_in_submodule && (is_removed || !disk::is_git_folder(path))
    };
    let on_disk = disk::in_the_way_of(root, reach)
        .into_iter()
        .filter(is_at_risk);
    let (files, untracked): (Vec<_>, Vec<_>) = on_disk.partition(|path| tracked.contains(path));
    versions.extend(ignored::without_rebuildable(repo, policy, root, untracked));
    versions.extend(files.into_iter().map(Version::on_disk));

    let versions = versions.into_iter().map(Version::incidental).collect();
    let mut loss = SurvivingCopies::without_reflogs().loss(repo, root, versions);
    for path in submodules {
        let inner = within(&repo.at(&root.join(path)), policy, &whole_tree(), nested)?;
        loss.trees.extend(inner.trees);
    }
    Ok(loss)
}

/// All of it in the working tree, for a command that leaves other repositories alone.
pub(super) fn in_whole_tree(repo: &Repo, policy: &Policy) -> Result<Loss> {
    within(repo, policy, &whole_tree(), Nested::Spared)
}

/// The reach of a command that is given no paths.
pub(super) fn whole_tree() -> Vec<PathBuf> {
    vec![PathBuf::new()]
}

/// Whether a submodule has a working tree. A link could lead back to its parent, and git does not follow one.
pub(super) fn is_checked_out(root: &Path, submodule: &Path) -> bool {
    let folder = root.join(submodule);
    !folder.is_symlink() && disk::may_exist(&folder.join(".git"))
}
