//! Brings the branches of a `--clone` back to the user's repository.

use std::os::unix::fs::MetadataExt;

use ai_sandbox_git::Git;
use ai_sandbox_image::own_binary;
use ai_sandbox_support::At;
use ai_sandbox_support::message::some_of;
use rustix::process::geteuid;

use super::guard::ownership;
use crate::config::values::User;
use crate::config::{Spec, Value};
use crate::git::users_git;
use crate::{LaunchError, Result, say};

const BRANCHES: &str = "refs/remotes/sandbox/";
const ACTION: &str = "bring the clone's branches back; they are still in its volume";

/// Fetches the clone's branches. git's server runs in the sandbox, so the user's git treats the clone as any other
/// remote that it does not trust, and reads none of its config.
pub(super) fn bring_back(spec: &Spec) -> Result<()> {
    let Some(checkout) = &spec.checkout else {
        return Ok(());
    };
    let (binary, name) = (own_binary()?.text(), spec.config.name.text());
    let server = [
        &binary,
        "pipe",
        &format!("--name={name}"),
        "--",
        "git",
        "upload-pack",
    ];
    let server = shlex::try_join(server).unwrap_or_default();

    let git = users_git(&checkout.top);
    let before = branches(&git)?;
    git.command(
        "fetch --quiet --no-tags --no-recurse-submodules --no-write-fetch-head --no-auto-gc",
    )
    .args(["--upload-pack", &server, "."])
    .arg(format!("+refs/heads/*:{BRANCHES}*"))
    .run()
    .map_err(LaunchError::git(ACTION))?;
    let owner = checkout.common.metadata().at("read", &checkout.common)?;
    if geteuid().is_root() && owner.uid() != 0 {
        ownership::transfer(&checkout.common, User(0, 0), User(owner.uid(), owner.gid()))?;
    }
    let mut moved = branches(&git)?;
    moved.retain(|branch| !before.contains(branch));
    if !moved.is_empty() {
        say(format_args!(
            "the clone's work is on {}; what it has not committed stays there for the next --clone",
            some_of(moved.iter().filter_map(|branch| branch.rsplit(' ').next()))
        ));
    }
    Ok(())
}

/// A line for each branch that has come from a clone, with its commit and its name.
fn branches(git: &Git) -> Result<Vec<String>> {
    let format = "--format=%(objectname) %(refname:lstrip=2)";
    let listing = git.command("for-each-ref").args([format, BRANCHES]);
    listing.lines().map_err(LaunchError::git(ACTION))
}
