//! Makes the clone in which the agent works under `--clone`.

use std::env;
use std::path::Path;

use ai_sandbox_git::GitError;

use crate::git::users_git;
use crate::inside::{CLONE_SOURCE, ORIGIN_VARIABLE, START_VARIABLE, SUBFOLDER_VARIABLE};
use crate::{LaunchError, Result};

/// Makes the clone in the current folder, or else fetches the user's new commits into it. It does nothing without `--clone`.
pub(super) fn prepare() -> Result<()> {
    let start = env::var(START_VARIABLE).unwrap_or_default();
    let Some((commit, branch)) = start.split_once(' ') else {
        return Ok(());
    };
    update(commit, branch).map_err(LaunchError::git("make the clone"))?;
    // The user's subfolder may be one that no commit has. The command then starts at the top.
    let subfolder = env::var(SUBFOLDER_VARIABLE).unwrap_or_default();
    let _ = env::set_current_dir(subfolder);
    Ok(())
}

fn update(commit: &str, branch: &str) -> Result<(), GitError> {
    let git = users_git(Path::new("."));
    let set = |key: &str, value: &str| git.command("config").args([key, value]).run();
    let fetch = || git.command("fetch --quiet --update-shallow host");
    git.command("init --quiet").run()?;
    set("remote.host.url", CLONE_SOURCE)?;
    set("remote.host.fetch", "+refs/heads/*:refs/remotes/host/*")?;
    fetch().run()?;
    let first_branch = git.command("for-each-ref --count=1 refs/heads").output()?;
    if !first_branch.is_empty() {
        return Ok(());
    }
    let origin = env::var(ORIGIN_VARIABLE).unwrap_or_default();
    if !origin.is_empty() {
        set("remote.origin.url", &origin)?;
        set("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")?;
    }
    let origins_branches = "refs/remotes/origin/*:refs/remotes/origin/*";
    fetch().args([commit, origins_branches]).run()?;
    let branch = if branch.is_empty() { "work" } else { branch };
    git.command("switch --quiet --create")
        .args([branch, commit])
        .run()
}
