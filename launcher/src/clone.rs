//! `--clone`: the agent works in a volume, and only commits pass between it and the user's repository.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ai_sandbox_support::message::some_of;
use rustix::process::geteuid;

use crate::checkout::{Checkout, WORKSPACE, ask, git, output};
use crate::{LaunchError, Result, ownership, say};

/// Where the user's repository is mounted, read-only and without its working tree.
pub(crate) const SOURCE: &str = "/var/lib/ai-sandbox/source";
/// The variables that tell `enter` what to check out, and the URL of `origin`.
const START: &str = "AI_SANDBOX_CLONE";
const ORIGIN: &str = "AI_SANDBOX_ORIGIN";
const FOLDER: &str = "AI_SANDBOX_FOLDER";
const BRANCHES: &str = "refs/remotes/sandbox/";

/// The variables for [`prepare`].
pub(crate) fn variables(
    checkout: &Checkout,
    workspace: &Path,
) -> Result<Vec<(&'static str, String)>> {
    let commit = ask(workspace, "rev-parse --verify HEAD").ok_or(LaunchError::Unusable(
        "--clone needs a repository with a commit",
    ))?;
    let branch = ask(workspace, "branch --show-current").unwrap_or_default();
    // A login in the URL stays outside.
    let origin = ask(workspace, "config --get remote.origin.url").map(|url| {
        match url
            .split_once("://")
            .filter(|(scheme, _)| scheme.starts_with("http"))
        {
            Some((scheme, rest)) => {
                format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or(rest))
            }
            None => url,
        }
    });
    let folder = workspace
        .strip_prefix(&checkout.top)
        .unwrap_or(workspace)
        .display()
        .to_string();
    Ok(vec![
        (START, format!("{commit} {branch}")),
        (ORIGIN, origin.unwrap_or_default()),
        (FOLDER, folder),
    ])
}

/// Makes the clone, or else fetches the user's new commits into it. This runs inside.
pub(crate) fn prepare() -> Result<()> {
    let Some((commit, branch)) = env::var(START).ok().and_then(|start| {
        start
            .split_once(' ')
            .map(|(commit, branch)| (commit.to_owned(), branch.to_owned()))
    }) else {
        return Ok(());
    };
    let inside = |arguments: &[&str]| {
        output("make the clone", git(Path::new(WORKSPACE)).args(arguments)).map(drop)
    };
    inside(&["init", "--quiet"]).and_then(|()| inside(&["config", "remote.host.url", SOURCE]))?;
    inside(&[
        "config",
        "remote.host.fetch",
        "+refs/heads/*:refs/remotes/host/*",
    ])?;
    inside(&["fetch", "--quiet", "--update-shallow", "host"])?;
    if ask(Path::new(WORKSPACE), "for-each-ref --count=1 refs/heads").is_none() {
        if let Some(url) = env::var(ORIGIN).ok().filter(|url| !url.is_empty()) {
            inside(&["config", "remote.origin.url", &url])?;
            inside(&[
                "config",
                "remote.origin.fetch",
                "+refs/heads/*:refs/remotes/origin/*",
            ])?;
        }
        inside(&[
            "fetch",
            "--quiet",
            "--update-shallow",
            "host",
            &commit,
            "refs/remotes/origin/*:refs/remotes/origin/*",
        ])?;
        inside(&[
            "switch",
            "--quiet",
            "--create",
            if branch.is_empty() { "work" } else { &branch },
            &commit,
        ])?;
    }
    let _ = env::var(FOLDER).map(|folder| env::set_current_dir(Path::new(WORKSPACE).join(folder)));
    Ok(())
}

/// Fetches the clone's branches. `upload_pack` starts git's server in a container, so the user's git treats the clone
/// as any other remote that it does not trust, and reads none of its config.
pub(crate) fn bring_back(checkout: &Checkout, upload_pack: &[String]) -> Result<()> {
    let listing = || {
        ask(
            &checkout.top,
            &format!("for-each-ref --format=%(objectname):%(refname:lstrip=2) {BRANCHES}"),
        )
        .unwrap_or_default()
    };
    let (before, mut fetch) = (listing(), git(&checkout.top));
    let server = shlex::try_join(upload_pack.iter().map(String::as_str)).unwrap_or_default();
    fetch.args([
        "fetch",
        "--quiet",
        "--no-tags",
        "--no-recurse-submodules",
        "--no-write-fetch-head",
        "--no-auto-gc",
        "--upload-pack",
        &server,
    ]);
    output(
        "bring the clone's branches back; they are still in its volume",
        fetch.args([WORKSPACE, &format!("+refs/heads/*:{BRANCHES}*")]),
    )?;
    if let Some(owner) = checkout
        .common
        .metadata()
        .ok()
        .filter(|owner| geteuid().is_root() && owner.uid() != 0)
    {
        ownership::transfer(&checkout.common, 0, (owner.uid(), owner.gid()))?;
    }
    let after = listing();
    let moved: Vec<_> = after
        .lines()
        .filter(|line| !before.lines().any(|old| old == *line))
        .filter_map(|line| Some(line.split_once(':')?.1))
        .collect();
    if !moved.is_empty() {
        say(format_args!(
            "the clone's work is on {}; what it has not committed stays there for the next --clone",
            some_of(moved)
        ));
    }
    Ok(())
}
