//! Finds the work in a repository, and turns what is uncommitted into commits.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::saved::names::{
    STAGED_MESSAGE, UNCOMMITTED_MESSAGE, WorktreePart, pod_discard, pod_stash, pod_worktree,
};
use ai_sandbox_git::{Git, GitError, ObjectId, parse_id};
use ai_sandbox_support::message::line;

use crate::warn;

type Result<T> = std::result::Result<T, GitError>;

/// The files in a git folder that name work which a stopped rebase or merge has put aside.
const PUT_ASIDE: [(&str, WorktreePart); 5] = [
    ("MERGE_AUTOSTASH", WorktreePart::Autostash),
    ("rebase-merge/autostash", WorktreePart::Autostash),
    ("rebase-apply/autostash", WorktreePart::Autostash),
    ("rebase-merge/orig-head", WorktreePart::BeforeRebase),
    ("rebase-apply/orig-head", WorktreePart::BeforeRebase),
];

/// A commit or a tag, with the name to save it under.
pub(super) struct Version {
    pub name: OsString,
    pub id: ObjectId,
}

/// One piece of work. Each further version holds less of it, for a forge that rejects the one before, as it does a
/// file that is too large.
pub(super) type Piece = Vec<Version>;

fn version(name: impl Into<OsString>, id: ObjectId) -> Version {
    let name = name.into();
    Version { name, id }
}

/// Every branch, tag, stash, save and working tree, in parts. One that cannot be read gives an error, and hides no other.
pub(super) fn find(git: &Git) -> Vec<Result<Vec<Piece>>> {
    let mut parts = vec![refs(git), stashes(git), working_tree(git, 0)];
    match linked_worktrees(git) {
        Ok(folders) => {
            for (number, folder) in (1..).zip(folders) {
                parts.push(working_tree(&git.at(folder), number));
            }
        }
        Err(error) => parts.push(Err(error)),
    }
    parts
}

pub(super) fn linked_worktrees(git: &Git) -> Result<Vec<PathBuf>> {
    // Only git 2.36 and later can list a path that has a line break in it.
    let (listing, end) = match git.command("worktree list --porcelain -z").output() {
        Ok(listing) => (listing, 0),
        Err(_) => (git.command("worktree list --porcelain").output()?, b'\n'),
    };
    let lines = listing.split(|byte| *byte == end);
    let paths = lines.filter_map(|line| line.strip_prefix(b"worktree "));
    let linked = paths
        .skip(1)
        .map(|path| PathBuf::from(OsStr::from_bytes(path)));
    Ok(linked.filter(|path| path.join(".git").exists()).collect())
}

/// Every ref that is the clone's own, and each save of a discard. The ignored files of a save are on no ref.
fn refs(git: &Git) -> Result<Vec<Piece>> {
    let format = "--format=%(objectname) %(refname:lstrip=1)";
    let listing = git.command("for-each-ref").arg(format).output()?;
    let mut pieces = Vec::new();
    for line in listing.split(|byte| *byte == b'\n') {
        let mut fields = line.splitn(2, |byte| *byte == b' ');
        let (Some(id), Some(name)) = (fields.next().and_then(parse_id), fields.next()) else {
            continue;
        };
        if let Some(discard) = pod_discard(&[b"refs/", name].concat()) {
            pieces.push(vec![version(discard, id)]);
        } else if name != b"stash"
            && !name.starts_with(b"remotes/")
            && !name.starts_with(b"ai-sandbox/")
        {
            pieces.push(vec![version(OsStr::from_bytes(name), id)]);
        }
    }
    Ok(pieces)
}

fn stashes(git: &Git) -> Result<Vec<Piece>> {
    let ids = git
        .command("stash list --no-show-signature --format=%H")
        .ids()?;
    let piece = |(number, id)| vec![version(pod_stash(number), id)];
    Ok(ids.into_iter().enumerate().map(piece).collect())
}

/// The files of a working tree, and what a stopped rebase or merge has put aside there.
pub(super) fn working_tree(git: &Git, number: usize) -> Result<Vec<Piece>> {
    let git_dir = git.command("rev-parse --absolute-git-dir").path()?;
    let mut pieces = Vec::new();
    for (file, part) in PUT_ASIDE {
        let id = match fs::read(git_dir.join(file)) {
            Ok(text) => parse_id(text.trim_ascii()),
            Err(_) => git.command("rev-parse --verify").arg(file).id().ok(),
        };
        pieces.extend(id.map(|id| vec![version(pod_worktree(number, part), id)]));
    }
    // A git that was killed may have left the index locked. A link keeps its time, by which git tells recent edits.
    let scratch = tempfile::tempdir_in(&git_dir)?;
    let index = scratch.path().join("index");
    let _ = fs::hard_link(git_dir.join("index"), &index);
    // A filter that fails then leaves the file as it is.
    let filters = git.command(r"config --name-only --get-regexp ^filter\..*\.required$");
    let filters = filters.lines().unwrap_or_default();
    let git = git.clone().variables([("GIT_INDEX_FILE", &index)]);
    let git = git.settings(filters.iter().map(|key| format!("{key}=false")));

    let mut piece = Piece::new();
    for (part, id) in commit_files(&git, &index)?.into_iter().rev() {
        let part = if piece.is_empty() {
            WorktreePart::Whole
        } else {
            part
        };
        piece.push(version(pod_worktree(number, part), id));
    }
    pieces.push(piece);
    Ok(pieces)
}

/// HEAD, then a commit on top of it with the tracked files, then one with all files. Each is left out if it adds
/// nothing. What is staged becomes a second parent if it differs from HEAD.
fn commit_files(git: &Git, index: &Path) -> Result<Vec<(WorktreePart, ObjectId)>> {
    let head = git.command("rev-parse --verify HEAD").id().ok();
    let committed = match head {
        Some(_) => git.command("rev-parse --verify HEAD^{tree}").id()?,
        None => git.command("mktree").id()?,
    };
    if reveal_edits(git).is_err() {
        // The index is damaged.
        let _ = fs::remove_file(index);
        git.command(&format!("read-tree {committed}")).run()?;
    }
    let staged = git.command("write-tree").id().ok();
    let commit = |tree: ObjectId, message: &str, parents: &[ObjectId]| {
        let command = git.command(&format!("commit-tree --no-gpg-sign {tree}"));
        let parents = parents.iter().map(|id| format!("-p{id}"));
        command.args(["-m", message]).args(parents).id()
    };
    let mut commits = Vec::from_iter(head.map(|id| (WorktreePart::Head, id)));
    let mut previous = None;
    for (part, scope) in [
        (WorktreePart::Tracked, "--update"),
        (WorktreePart::Whole, "--all"),
    ] {
        let files = add(git, scope)?;
        let staged = staged.filter(|tree| *tree != committed);
        if (files == committed && staged.is_none()) || previous == Some(files) {
            continue;
        }
        previous = Some(files);
        let mut parents = Vec::from_iter(head);
        if let Some(tree) = staged {
            parents.push(commit(tree, STAGED_MESSAGE, &parents)?);
        }
        commits.push((part, commit(files, UNCOMMITTED_MESSAGE, &parents)?));
    }
    Ok(commits)
}

/// Takes the marks that make git overlook a file off each file that is there.
fn reveal_edits(git: &Git) -> Result<()> {
    let (listing, mut paths) = (git.command("ls-files -v -z").output()?, Vec::new());
    for entry in listing.split(|byte| *byte == 0) {
        if let [b'h' | b's' | b'S', b' ', path @ ..] = entry
            && let file = git.folder().join(OsStr::from_bytes(path))
            && file.symlink_metadata().is_ok()
        {
            paths.extend(path);
            paths.push(0);
        }
    }
    for option in ["--no-assume-unchanged", "--no-skip-worktree"] {
        let update = git.command(&format!("update-index {option} -z --stdin"));
        update.input(paths.clone()).run()?;
    }
    Ok(())
}

/// Adds the files in `scope` to the index, and returns its tree.
fn add(git: &Git, scope: &str) -> Result<ObjectId> {
    let add = git.command("add --sparse --ignore-errors").arg(scope);
    match add.with(|add| add.env("LC_ALL", "C")).run() {
        // It has added all the others.
        Err(GitError::Failed { said, .. })
            if said.contains("error: ") && !said.contains("fatal: ") =>
        {
            warn("some files cannot be saved", line(said.trim()));
        }
        outcome => outcome?,
    }
    git.command("write-tree").id()
}
