//! The clone in which the agent works under `--clone`. It is in the current folder.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use ai_sandbox_git::porcelain::{Change, change};
use ai_sandbox_git::rebuildable::{CACHE_TAG, has_ambiguous_name, has_listed_name};
use ai_sandbox_git::{Git, GitError};
use ai_sandbox_image::Gate;
use ai_sandbox_support::{At, files};

use crate::git::{fetching_git, users_git};
use crate::inside::{CLONE_FOLDER, CLONE_SOURCE, CloneState};
use crate::{LaunchError, Result};

/// What a new clone starts from.
#[derive(Debug, clap::Args)]
pub(super) struct Start {
    /// Run no command, but make a clone at this commit, or fetch into the one that is there
    #[arg(long, value_name = "COMMIT")]
    pub clone_at: Option<String>,
    /// The branch of a new clone
    #[arg(long, default_value = "work")]
    branch: String,
    /// The URL of its remote `origin`
    #[arg(long)]
    origin: Option<String>,
}

/// Makes the clone, or else fetches the user's new commits into it.
pub(super) fn prepare(commit: &str, start: &Start) -> Result<()> {
    if !Path::new(".git").exists() && Path::new(CLONE_FOLDER).join(".git").exists() {
        copy_earlier_clone().at("copy the clone from", CLONE_FOLDER)?;
    }
    let (git, failed) = (
        fetching_git(Path::new(".")),
        LaunchError::git("make the clone"),
    );
    let fetch = || {
        let words = "fetch --quiet --update-shallow --no-auto-gc --no-write-fetch-head";
        git.command(words)
            .args([CLONE_SOURCE, "+refs/heads/*:refs/remotes/host/*"])
    };
    if Path::new(".git/index").exists() || has_branch(&git) {
        return fetch().run().map_err(failed);
    }
    let format = if commit.len() == 64 { "sha256" } else { "sha1" };
    let init = git.command("init --quiet --object-format").arg(format);
    init.run().map_err(&failed)?;
    // The clone borrows the objects, so that making it takes no longer for a long history.
    let alternates = Path::new(".git/objects/info/alternates");
    fs::write(alternates, format!("{CLONE_SOURCE}/objects\n")).at("write", alternates)?;
    let mut remotes = vec![("host", CLONE_SOURCE)];
    remotes.extend(start.origin.as_deref().map(|url| ("origin", url)));
    add_remotes(&remotes)?;
    let origins_branches = "+refs/remotes/origin/*:refs/remotes/origin/*";
    fetch()
        .args([commit, origins_branches])
        .run()
        .map_err(&failed)?;
    let in_parallel = git.clone().settings(["checkout.workers=0"]);
    let switch = in_parallel.command("switch --quiet --create");
    switch.args([&start.branch, commit]).run().map_err(failed)
}

fn has_branch(git: &Git) -> bool {
    let first = || git.command("for-each-ref --count=1 refs/heads").output();
    Path::new(".git").exists() && first().is_ok_and(|branch| !branch.is_empty())
}

fn add_remotes(remotes: &[(&str, &str)]) -> Result<()> {
    let (file, mut entries) = (Path::new(".git/config"), Vec::new());
    let mut text = files::read(file)?.unwrap_or_default();
    for (name, url) in remotes {
        let refspec = format!("+refs/heads/*:refs/remotes/{name}/*");
        entries.push((format!("remote.{name}.url").into(), Some((*url).into())));
        entries.push((format!("remote.{name}.fetch").into(), Some(refspec.into())));
    }
    text.extend(crate::config::git_config::render(&entries));
    Ok(fs::write(file, text).at("write", file)?)
}

/// Copies the clone that version 0.1 has kept in a volume. `.git` gets its name last, so a copy that is cut short is made again.
fn copy_earlier_clone() -> io::Result<()> {
    const UNFINISHED: &str = ".git.unfinished";
    let copy = |from: &Path, to: &str| {
        let status = Command::new("cp").arg("-af").arg(from).arg(to).status()?;
        match status.success() {
            true => Ok(()),
            false => Err(io::Error::other(format!("cp has ended with {status}"))),
        }
    };
    for entry in fs::read_dir(CLONE_FOLDER)? {
        let entry = entry?;
        if entry.file_name() != ".git" {
            copy(&entry.path(), ".")?;
        }
    }
    let _ = files::remove_tree(UNFINISHED.as_ref());
    copy(&Path::new(CLONE_FOLDER).join(".git"), UNFINISHED)?;
    fs::rename(UNFINISHED, ".git")
}

/// Prints the clone's state as JSON. What cannot be told counts as work.
pub(super) fn describe() -> Result<()> {
    let git = users_git(Path::new(".")).options(["--no-optional-locks"]);
    let state = CloneState {
        branch: git.command("symbolic-ref --quiet --short HEAD").text().ok(),
        is_committed: has_only_committed_files(&git).unwrap_or(false)
            && has_all_commits_on_branches(&git).unwrap_or(false),
    };
    Ok(serde_json::to_writer(io::stdout(), &state).at("write", "stdout")?)
}

/// Whether each file is as `HEAD` has it, apart from those in rebuildable folders.
fn has_only_committed_files(git: &Git) -> Result<bool> {
    let (policy, mut is_committed) = (Gate::open(None)?.policy()?, true);
    let status =
        "status --porcelain=v2 -z --no-renames --untracked-files=normal --ignored=matching";
    let listed = git.command(status).records(|record| {
        is_committed &= match change(record) {
            Some(Change::Untracked {
                path,
                is_ignored: true,
            }) => {
                let is_build = |it: &Path| {
                    (has_listed_name(it, &policy) && !has_ambiguous_name(it))
                        || it.join(CACHE_TAG).is_file()
                };
                path.ancestors().any(is_build)
            }
            _ => false,
        };
    });
    // `status` overlooks a file that is marked as unchanged, or as outside a sparse checkout.
    let marks = listed.and_then(|()| {
        git.command("ls-files -v -z")
            .records(|record| is_committed &= record.starts_with(b"H "))
    });
    marks.map_err(LaunchError::git("look at the clone"))?;
    // The commits of a submodule and the files of a further working tree do not come back with the branches.
    let has_more =
        [".git/modules", ".git/worktrees", ".git/lfs/objects"].map(|it| Path::new(it).exists());
    Ok(is_committed && !has_more.contains(&true))
}

/// Whether no stash, save, tag or detached `HEAD` has a commit that neither a branch nor the user has.
fn has_all_commits_on_branches(git: &Git) -> Result<bool, GitError> {
    let offered = fs::read_to_string(Path::new(CLONE_SOURCE).join("packed-refs"))?;
    let ids = offered.lines().filter_map(|line| line.split(' ').next());
    let known = String::from_iter(ids.map(|id| format!("^{id}\n")));
    let others = git.command(
        "rev-list --max-count=1 --stdin --all --not --branches --remotes=host --remotes=origin",
    );
    Ok(others.input(known).output()?.is_empty())
}
