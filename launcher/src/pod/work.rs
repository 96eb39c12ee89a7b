//! Finds the work in a pod's clone, and turns what is uncommitted into commits.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ai_sandbox_support::At;

use super::git::{FIND, Git};
use crate::checkout::output;
use crate::{LaunchError, Result, say};

/// The files in a git folder that name work which a stopped rebase or merge has put aside.
const PUT_ASIDE: [(&str, &str); 5] = [
    ("MERGE_AUTOSTASH", "autostash"),
    ("rebase-merge/autostash", "autostash"),
    ("rebase-apply/autostash", "autostash"),
    ("rebase-merge/orig-head", "before-rebase"),
    ("rebase-apply/orig-head", "before-rebase"),
];

/// A commit or a tag, with the name to save it under.
pub(super) struct Piece {
    pub name: OsString,
    pub id: String,
    /// Less of the same work, for a forge that rejects this, as it does a file that is too large.
    pub fallback: Option<Box<Piece>>,
}

impl Piece {
    fn new(name: impl Into<OsString>, id: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            id: id.into(),
            fallback: None,
        }
    }
}

/// Every branch, tag, stash and working tree. A part that cannot be read gives an error, and hides no other.
pub(super) fn find(git: &Git) -> Vec<Result<Piece>> {
    let folders = git
        .bytes(&["worktree", "list", "--porcelain", "-z"], &[])
        .unwrap_or_default();
    let linked = folders
        .split(|byte| *byte == 0)
        .filter_map(|field| field.strip_prefix(b"worktree "))
        .skip(1);
    let linked = linked
        .map(|path| Path::new(OsStr::from_bytes(path)))
        .filter(|folder| folder.join(".git").exists());
    let linked = (1..)
        .zip(linked)
        .map(|(number, folder)| (format!("worktree-{number}"), folder));
    let trees = [("worktree".to_owned(), git.folder.as_path())]
        .into_iter()
        .chain(linked);
    let trees = trees.map(|(name, folder)| working_tree(&git.at(folder), &name));
    let parts = [refs(git), stashes(git)].into_iter().chain(trees);
    parts
        .flat_map(|part| {
            part.map_or_else(
                |error| vec![Err(error)],
                |pieces| pieces.into_iter().map(Ok).collect(),
            )
        })
        .collect()
}

/// The saves of discards are left out, since they can hold ignored files.
fn refs(git: &Git) -> Result<Vec<Piece>> {
    let listing = git.bytes(
        &["for-each-ref", "--format=%(objectname) %(refname:lstrip=1)"],
        &[],
    )?;
    let piece = |line: &[u8]| {
        let mut parts = line.splitn(2, |byte| *byte == b' ');
        let (id, name) = parts.next().zip(parts.next())?;
        let is_left_out =
            name == b"stash" || name.starts_with(b"remotes/") || name.starts_with(b"ai-sandbox/");
        (!is_left_out).then(|| Piece::new(OsStr::from_bytes(name), String::from_utf8_lossy(id)))
    };
    Ok(listing
        .split(|byte| *byte == b'\n')
        .filter_map(piece)
        .collect())
}

fn stashes(git: &Git) -> Result<Vec<Piece>> {
    let ids = git.ask(&["stash", "list", "--no-show-signature", "--format=%H"])?;
    Ok(ids
        .lines()
        .enumerate()
        .map(|(number, id)| Piece::new(format!("stash/{number}"), id))
        .collect())
}

/// The files become a commit on top of HEAD. What is staged becomes its second parent if it differs from both.
fn working_tree(git: &Git, name: &str) -> Result<Vec<Piece>> {
    let git_dir = git.folder.join(OsStr::from_bytes(
        git.bytes(&["rev-parse", "--git-dir"], &[])?
            .trim_ascii_end(),
    ));
    let mut pieces = Vec::from_iter(PUT_ASIDE.into_iter().filter_map(|(file, kind)| {
        let id = fs::read_to_string(git_dir.join(file))
            .ok()
            .or_else(|| git.ask(&["rev-parse", "--verify", file]).ok())?;
        Some(Piece::new(format!("{name}-{kind}"), id.trim()))
    }));
    // A git that was killed may have left the index locked. A link keeps its time, by which git tells recent edits.
    let scratch = tempfile::tempdir_in(&git_dir).at("write in", &git_dir)?;
    let index = scratch.path().join("index");
    let _ = fs::hard_link(git_dir.join("index"), &index);
    let mut git = git.with([("GIT_INDEX_FILE", index.display().to_string())]);
    // A filter that fails then leaves the file as it is.
    let filters = git
        .ask(&[
            "config",
            "--name-only",
            "--get-regexp",
            r"^filter\..*\.required$",
        ])
        .unwrap_or_default();
    git.settings
        .extend(filters.lines().map(|key| format!("{key}=false")));
    let git = &git;
    let head = git.ask(&["rev-parse", "--verify", "HEAD"]).ok();
    let committed = git
        .ask(&["rev-parse", "--verify", "HEAD^{tree}"])
        .or_else(|_| git.ask(&["mktree"]))?;
    if reveal_edits(git).is_err() {
        // The index is damaged.
        let _ = fs::remove_file(&index);
        git.ask(&["read-tree", &committed])?;
    }
    let staged = git.ask(&["write-tree"]).ok();
    let commit = |tree: &str, message, parents: &[String]| {
        let parents = parents.iter().flat_map(|id| ["-p", id]);
        git.ask(&Vec::from_iter(
            ["commit-tree", "--no-gpg-sign", "-m", message, tree]
                .into_iter()
                .chain(parents),
        ))
    };
    let mut piece = head.clone().map(|id| Piece::new(name, id));
    let mut previous = None;
    for scope in ["--update", "--all"] {
        let (files, mut parents) = (add(git, scope)?, Vec::from_iter(head.clone()));
        let staged = staged
            .as_ref()
            .filter(|tree| **tree != files && **tree != committed);
        if (files != committed || staged.is_some())
            && previous.replace(files.clone()).as_ref() != Some(&files)
        {
            parents.extend(
                staged
                    .map(|tree| commit(tree, "Staged changes", &parents))
                    .transpose()?,
            );
            let id = commit(&files, "Uncommitted changes", &parents)?;
            let ending = if piece.as_ref().map(|less| &less.id) == head.as_ref() {
                "head"
            } else {
                "tracked"
            };
            let fallback = piece.map(|less| {
                Box::new(Piece {
                    name: format!("{name}-{ending}").into(),
                    ..less
                })
            });
            piece = Some(Piece {
                fallback,
                ..Piece::new(name, id)
            });
        }
    }
    pieces.extend(piece);
    Ok(pieces)
}

/// Takes the marks that make git overlook a file off each file that is there.
fn reveal_edits(git: &Git) -> Result<()> {
    let listing = git.bytes(&["ls-files", "-v", "-z"], &[])?;
    let marked = listing
        .split_inclusive(|byte| *byte == 0)
        .filter_map(|entry| match entry {
            [b'h' | b's' | b'S', b' ', path @ .., 0]
                if git
                    .folder
                    .join(OsStr::from_bytes(path))
                    .symlink_metadata()
                    .is_ok() =>
            {
                entry.get(2..)
            }
            _ => None,
        });
    let paths = Vec::from_iter(marked).concat();
    ["--no-assume-unchanged", "--no-skip-worktree"]
        .iter()
        .try_for_each(|option| {
            git.bytes(&["update-index", option, "-z", "--stdin"], &paths)
                .map(drop)
        })
}

/// Adds the files in `scope` to the index, and returns its tree.
fn add(git: &Git, scope: &str) -> Result<String> {
    let mut add = git.command(&["add", "--sparse", "--ignore-errors", scope]);
    match output(FIND, add.env("LC_ALL", "C")) {
        // It has added all the others.
        Err(LaunchError::Git { message, .. })
            if message.contains("error: ") && !message.contains("fatal: ") =>
        {
            say(format_args!(
                "warning: some files cannot be saved: {}",
                ai_sandbox_support::message::line(message)
            ));
        }
        outcome => drop(outcome?),
    }
    git.ask(&["write-tree"])
}
