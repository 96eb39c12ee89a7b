//! Offers the user's branches to a `--clone`, and brings its branches back.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use ai_sandbox_git::Git;
use ai_sandbox_image::own_binary;
use ai_sandbox_support::message::some_of;
use ai_sandbox_support::{At, files};
use rustix::process::geteuid;

use super::guard::ownership;
use crate::config::places::SandboxFolder;
use crate::config::values::User;
use crate::config::{Sharing, Spec, Value};
use crate::git::users_git;
use crate::{LaunchError, Result, say};

const BRANCHES: &str = "refs/remotes/sandbox/";
const ACTION: &str = "bring the clone's branches back; they are still in its volume";

/// Writes the repository that the clone is made from. It has the user's objects, their branches and those of `origin`,
/// and none of their config, stashes or saves.
pub(super) fn offer_refs(spec: &Spec) -> Result<()> {
    let (Some(checkout), Sharing::Clone) = (&spec.checkout, spec.config.sharing) else {
        return Ok(());
    };
    let (git, source) = (
        users_git(&checkout.top),
        SandboxFolder::of(&spec.config.name)?.clone_source(),
    );
    let ask = |words| {
        git.command(words)
            .output()
            .map_err(LaunchError::git("list the branches to clone"))
    };
    let refs = ask(
        "for-each-ref --format=%(objectname)%20%(refname) refs/heads refs/remotes/origin refs/tags",
    )?;
    let head = ask("rev-parse --verify HEAD")?;
    let mut config = "[core]\n\tbare = true\n".to_owned();
    if head.len() > 64 {
        config += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n";
    }
    for folder in ["", "objects", "refs"].map(|name| source.join(name)) {
        fs::create_dir_all(&folder).at("create", &folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).at("create", &folder)?;
    }
    match files::read(&checkout.common.join("shallow"))? {
        Some(shallow) => files::replace(&source.join("shallow"), shallow, 0o644)?,
        None => files::remove(&source.join("shallow"))?,
    }
    for (name, contents) in [
        ("config", config.into()),
        ("HEAD", head),
        ("packed-refs", refs),
    ] {
        files::replace(&source.join(name), contents, 0o644)?;
    }
    Ok(())
}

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
