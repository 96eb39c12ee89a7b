//! The policy's `scratch` folders, whose repositories are not guarded.

use std::env;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_git::Repo;

use super::push::Push;

/// Every folder that the command touches; a worktree touches its main repository too. `None` if they
/// are not known, or if the command starts outside scratch, where the answer is not worth a query.
pub(super) fn places(
    policy: &Policy,
    repo: &Repo,
    push: &Push,
    losses: &[&Loss],
) -> Option<Vec<PathBuf>> {
    if policy.scratch.is_empty()
        || !(repo.named_git_dir().is_some() || policy.is_scratch(&repo.directory()))
    {
        return None;
    }
    let mut places = vec![repo.common_dir().ok()?];
    places.extend(repo.top().ok()?.map(Path::to_owned));
    for loss in losses {
        places.extend(loss.trees.iter().map(|tree| tree.root.clone()));
    }
    places.extend(push.local_destinations()?);
    Some(places)
}

/// Whether a refusal here may be of a test's own repository.
pub(crate) fn might_help(policy: &Policy, repo: &Repo) -> bool {
    let directory = repo.directory();
    let temporary = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    let is_within = |folder: &PathBuf| directory.starts_with(folder);
    temporary.iter().any(is_within)
        && !policy.is_scratch(&directory)
        && !policy.never_scratch.iter().any(is_within)
}
