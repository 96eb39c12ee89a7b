//! The repository around the workspace, as the user's own git sees it, and how to mount it so that git works inside.

use std::fs;
use std::path::{Path, PathBuf};

use super::mount::Mount;
use super::places::holds_home;
use crate::git::ask;
use crate::inside::{ORIGIN_VARIABLE, START_VARIABLE, SUBFOLDER_VARIABLE, WORKSPACE};
use crate::{LaunchError, Result};

pub(crate) struct Checkout {
    /// The top of the working tree.
    pub top: PathBuf,
    /// The folder with the objects, refs and config, which linked worktrees share.
    pub common: PathBuf,
}

impl Checkout {
    /// The repository around the workspace. `None` if there is none, or only one that it should not open up.
    pub fn around(workspace: &Path) -> Option<Self> {
        let path = |option| {
            let path = ask(workspace, &format!("rev-parse {option}"))?;
            workspace.join(path).canonicalize().ok()
        };
        let (top, own) = (path("--show-toplevel")?, path("--git-dir")?);
        let common = path("--git-common-dir")?;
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
        Some(Self { top, common })
    }

    /// The folders to mount. The workspace comes first.
    ///
    /// Those that git finds by a relative path keep their places relative to each other, below `/workspace`. A linked
    /// worktree names its repository by an absolute path, so that is mounted at the same path.
    pub(super) fn shared_folders(&self, workspace: &Path) -> Vec<Mount> {
        let Self { top, common } = self;
        let is_absolute = !common.starts_with(top)
            && fs::read_to_string(top.join(".git")).is_ok_and(|link| link.starts_with("gitdir: /"));
        let mut bases = top.ancestors();
        let base = bases.find(|base| is_absolute || common.starts_with(base));
        let share = |host: &Path| {
            let below = host.strip_prefix(base.unwrap_or(top)).unwrap_or(host);
            let inside = Path::new(WORKSPACE).join(below);
            Mount::bind(host, PathBuf::from_iter(inside.components()))
        };
        let mut folders = vec![share(workspace)];
        // Without the rest of the working tree, git would take its files for deleted.
        if top != workspace {
            folders.push(share(top).read_only());
        }
        if !common.starts_with(workspace) {
            folders.push(share(common));
        }
        folders
    }

    /// The variables that tell the guest what to clone.
    pub(super) fn clone_variables(&self, workspace: &Path) -> Result<[(String, String); 3]> {
        let commit = ask(workspace, "rev-parse --verify HEAD").ok_or(LaunchError::Unusable(
            "--clone needs a repository with a commit",
        ))?;
        let branch = ask(workspace, "branch --show-current").unwrap_or_default();
        let origin = ask(workspace, "config --get remote.origin.url");
        let mut origin = origin.unwrap_or_default();
        // A login in the URL stays outside.
        if let Some((scheme @ ("http" | "https"), rest)) = origin.split_once("://")
            && let Some((_, place)) = rest.rsplit_once('@')
        {
            origin = format!("{scheme}://{place}");
        }
        let subfolder = workspace.strip_prefix(&self.top).unwrap_or(workspace);
        Ok([
            (START_VARIABLE.into(), format!("{commit} {branch}")),
            (ORIGIN_VARIABLE.into(), origin),
            (SUBFOLDER_VARIABLE.into(), subfolder.display().to_string()),
        ])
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
