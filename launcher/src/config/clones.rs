//! The folders on the host in which the clones of `--clone` are kept.
//!
//! A clone's `.git` is the agent's, so no git of the user's may run in one.

use std::path::PathBuf;

use ai_sandbox_support::{Lock, Sharing, Wait, files};

use super::places::{self, Workspace};
use super::values::{User, is_plain_name};
use crate::{LaunchError, Result};

#[derive(Clone)]
pub(crate) struct CloneFolder {
    /// The folder's own name, which starts with its workspace's.
    pub name: String,
    pub path: PathBuf,
}

impl CloneFolder {
    pub fn named(name: &str) -> Result<Self> {
        if !is_plain_name(name) {
            return Err(LaunchError::bad_path(name, "is not the name of a clone"));
        }
        Ok(Self {
            name: name.to_owned(),
            path: places::volumes()?.join(name),
        })
    }

    /// The folder beside it with the changes to the user's rebuildable folders.
    pub fn builds(&self) -> PathBuf {
        self.path.with_added_extension("builds")
    }

    /// Makes the clone's folder if need be, and keeps every other sandbox and command out of it. `None` if one is in it.
    pub fn lock(&self, owner: User) -> Result<Option<Lock>> {
        files::create_private_folder(&places::volumes()?)?;
        owner.make_folder(&self.path)?;
        Ok(Lock::acquire(&self.path, Sharing::Exclusive, Wait::Never)?)
    }

    /// Like `lock`, for a command that changes the clone from the host.
    pub fn lock_for_change(&self, workspace: &Workspace) -> Result<Lock> {
        let why = "is a clone that a sandbox is using; `ai-sandbox run --list` shows which to stop";
        let lock = self.lock(User::for_folder(&workspace.folder)?)?;
        lock.ok_or_else(|| LaunchError::bad_path(&self.path, why))
    }
}
