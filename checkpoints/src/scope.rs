//! The part of a folder that a restore changes, and that the checkpoint before it holds.

use std::path::{Path, PathBuf};

/// Some paths from the workspace, with all that is below them. With no path, it is the whole workspace.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope(pub Vec<PathBuf>);

impl Scope {
    pub fn includes(&self, path: &Path) -> bool {
        self.0.is_empty() || self.0.iter().any(|chosen| path.starts_with(chosen))
    }

    /// Whether `path` is included, or is on the way to one that is.
    pub fn reaches(&self, path: &Path) -> bool {
        self.includes(path) || self.0.iter().any(|chosen| chosen.starts_with(path))
    }

    /// The scope in which a part of a `.git` stands for all of it, since its refs and objects only make sense together.
    pub fn with_whole_repositories(&self) -> Self {
        let widen = |path: &PathBuf| {
            let repository = path.ancestors().filter(|it| it.ends_with(".git")).last();
            repository.unwrap_or(path).to_owned()
        };
        Self(self.0.iter().map(widen).collect())
    }

    /// The scope that also has each file or link in `workspace` that stands where a chosen path needs a folder.
    pub fn with_obstacles(&self, workspace: &Path) -> Self {
        let is_obstacle = |path: &&Path| {
            let found = workspace.join(path).symlink_metadata();
            found.is_ok_and(|found| !found.is_dir())
        };
        let widen = |path: &PathBuf| {
            let obstacle = path.ancestors().filter(is_obstacle).last();
            obstacle.unwrap_or(path).to_owned()
        };
        Self(self.0.iter().map(widen).collect())
    }
}
