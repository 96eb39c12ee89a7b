//! The policy's `scratch` folders, whose repositories are not guarded.

use std::env;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;

use super::loss::Loss;
use super::push::Push;
use super::repo::Repo;

/// Whether all that the command touches is scratch: a worktree there of a real repository is not.
pub(super) fn covers<'a>(
    policy: &Policy,
    repo: &Repo,
    push: &Push,
    losses: impl Iterator<Item = &'a Loss>,
) -> bool {
    // A refusal elsewhere should not have to ask git anything.
    if policy.scratch.is_empty()
        || !(repo.named_git_dir().is_some() || policy.is_scratch(&repo.directory()))
    {
        return false;
    }
    let places = || {
        let mut places = vec![repo.common_dir().ok()?];
        places.extend(repo.top().ok()?.map(Path::to_owned));
        places.extend(
            losses
                .flat_map(|loss| &loss.trees)
                .map(|tree| tree.root.clone()),
        );
        Some([places, push.local_destinations()?].concat())
    };
    places().is_some_and(|places| places.iter().all(|place| policy.is_scratch(place)))
}

/// Whether a refusal here may be of a test's own repository.
pub(super) fn might_help(policy: &Policy, repo: &Repo) -> bool {
    let directory = repo.directory();
    let temporary = [
        env::temp_dir(),
        PathBuf::from("/tmp"),
        PathBuf::from("/var/tmp"),
    ];
    temporary.iter().any(|folder| directory.starts_with(folder)) && !policy.is_scratch(&directory)
}
