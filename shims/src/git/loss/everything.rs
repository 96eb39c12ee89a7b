//! All uncommitted work within a command's reach. It is saved when git cannot say what the command would lose.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;

use super::copies::{SurvivingCopies, Version};
use super::{disk, ignored};
use crate::git::porcelain::{self, GITLINK};
use crate::git::repo::{Repo, Result};

/// The files on disk and in the index at or below `reach`, whose paths start from the root.
/// If the command `removes_repositories`, their `.git` is part of the loss, which then cannot be saved.
pub(super) fn uncommitted(
    repo: &Repo,
    policy: &Policy,
    reach: &[PathBuf],
    removes_repositories: bool,
) -> Result<Loss> {
    let Some(root) = repo.top()? else {
        return Ok(Loss::default());
    };
    let reach: HashSet<&Path> = reach.iter().map(PathBuf::as_path).collect();
    let (mut versions, mut tracked, mut submodules) = (Vec::new(), HashSet::new(), HashSet::new());
    repo.git_on("ls-files -s -z --full-name", &[])?.records(
        |record| match porcelain::index_entry(record)
            .filter(|(path, _)| path.ancestors().any(|part| reach.contains(part)))
        {
            Some((path, blob)) if blob.mode == GITLINK => {
                {
                    // The files of a submodule that git cannot open count as untracked.
                    let opens =
                        is_checked_out(root, &path) && repo.at(&root.join(&path)).git_dir().is_ok();
                    submodules.extend(opens.then_some(path));
                }
            }
            Some((path, blob)) => {
                tracked.insert(path.clone());
                versions.push(Version::staged(path, blob));
            }
            None => {}
        },
    )?;
    let is_at_risk = |path: &PathBuf| {
        let is_spared =
            disk::is_git_folder(path) && (!removes_repositories || path == Path::new(".git"));
        !is_spared && !path.ancestors().any(|folder| submodules.contains(folder))
    };
    let on_disk = reach
        .iter()
        .flat_map(|path| disk::in_the_way(root, path))
        .filter(is_at_risk);
    let (mut files, untracked): (Vec<_>, Vec<_>) = on_disk.partition(|path| tracked.contains(path));
    files.extend(ignored::without_rebuildable(repo, policy, root, untracked));
    versions.extend(files.into_iter().map(Version::on_disk));

    let versions = versions.into_iter().map(Version::incidental).collect();
    let copies = SurvivingCopies {
        without_reflogs: true,
        ..SurvivingCopies::default()
    };
    let mut loss = Loss::of_files(root, copies.lost(repo, root, versions));
    for path in submodules {
        loss.trees.extend(
            uncommitted(
                &repo.at(&root.join(path)),
                policy,
                &whole_tree(),
                removes_repositories,
            )?
            .trees,
        );
    }
    Ok(loss)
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
