//! The repository around the workspace, as the user's own git sees it, and how to mount it so that git works inside.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::repo::normalise;

use super::mount::Mount;
use super::places::holds_home;
use crate::git::{ask, users_git};
use crate::inside::WORKSPACE;

pub(crate) struct Checkout {
    /// The top of the working tree.
    pub top: PathBuf,
    /// The folder with the objects, refs and config, which linked worktrees share.
    pub common: PathBuf,
    /// The folder in which git looks for hooks.
    pub hooks: PathBuf,
}

impl Checkout {
    /// The repository around the workspace. `None` if there is none, or only one that it should not open up.
    pub fn around(workspace: &Path) -> Option<Self> {
        let question = "rev-parse --show-toplevel --git-dir --git-common-dir --git-path hooks";
        let answer = users_git(workspace).command(question).line().ok()?;
        let lines = answer.split(|byte| *byte == b'\n');
        let paths = Vec::from_iter(lines.map(|line| workspace.join(OsStr::from_bytes(line))));
        let [top, own, common, hooks] = &paths[..] else {
            return None;
        };
        let [top, own, common] = [top, own, common].map(|path| path.canonicalize().ok());
        let (top, own, common, hooks) = (top?, own?, common?, normalise(hooks));
        // A `.git` file can name any repository, so that one has to name this working tree in turn.
        if !own.starts_with(&top) && working_tree_of(&own, workspace)? != top {
            return None;
        }
        let is_part = top == workspace
            || (workspace.starts_with(&top)
                && !holds_home(&top)
                && ask(workspace, "check-ignore .").is_none());
        if !is_part || holds_home(&common) {
            return None;
        }
        Some(Self { top, common, hooks })
    }

    /// The folders to mount, each at its own path. The workspace comes first.
    pub(super) fn shared_folders(&self, workspace: &Path) -> Vec<Mount> {
        let mut folders = vec![Mount::bind(workspace, workspace)];
        // Without the rest of the working tree, git would take its files for deleted.
        if self.top != workspace {
            folders.push(Mount::bind(&self.top, &self.top).read_only());
        }
        if !self.common.starts_with(workspace) {
            folders.push(Mount::bind(&self.common, &self.common));
        }
        folders
    }

    /// The place of a shared folder in a sandbox that does not depend on this machine's paths.
    ///
    /// Those that git finds by a relative path keep their places relative to each other, below `/workspace`. A linked
    /// worktree names its repository by an absolute path, so that stays at the same path.
    pub(super) fn portable_path(&self, folder: &Path) -> PathBuf {
        let Self { top, common, .. } = self;
        let is_absolute = !common.starts_with(top)
            && fs::read_to_string(top.join(".git")).is_ok_and(|link| link.starts_with("gitdir: /"));
        let mut bases = top.ancestors();
        let base = bases.find(|base| is_absolute || common.starts_with(base));
        let below = folder.strip_prefix(base.unwrap_or(top)).unwrap_or(folder);
        PathBuf::from_iter(Path::new(WORKSPACE).join(below).components())
    }

    /// The URL of the remote `origin`, without any login in it.
    pub fn origin(&self) -> Option<String> {
        let origin = ask(&self.top, "config --get remote.origin.url")?;
        if let Some((scheme @ ("http" | "https"), rest)) = origin.split_once("://")
            && let Some((_, place)) = rest.rsplit_once('@')
        {
            return Some(format!("{scheme}://{place}"));
        }
        Some(origin)
    }
}

/// The working tree that the git folder of a linked worktree or of a submodule names.
fn working_tree_of(git_folder: &Path, workspace: &Path) -> Option<PathBuf> {
    let named = match fs::read_to_string(git_folder.join("gitdir")) {
        Ok(pointer) => git_folder.join(pointer.trim_end()).with_file_name(""),
        Err(_) => git_folder.join(ask(workspace, "config --local core.worktree")?),
    };
    named.canonicalize().ok()
}
