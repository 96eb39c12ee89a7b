//! The folders on the host in which the clones of `--clone` are kept.
//!
//! A clone's `.git` is the agent's, so no git of the user's may run in one. A clone's name is its workspace's, a dash and its
//! kind. For any but the project's own clone, another dash and the name of the sandbox that has made it follow.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use ai_sandbox_support::host::is_real_root;
use ai_sandbox_support::{At, Lock, Sharing, StateFile, Versioned, Wait, files};
use serde::{Deserialize, Serialize};

use super::places::{self, Workspace};
use super::values::{Name, User, is_plain_name};
use crate::{LaunchError, Result};

/// The kinds of clone. A container's tools are not the host's, so the two do not share what they build.
pub(super) const NATIVE: &str = "clone";
pub(super) const IN_CONTAINER: &str = "engine_clone";
/// In a workspace's state folder, the objects that all its clones borrow.
pub(crate) const POOL: &str = "objects";

#[derive(Clone)]
pub(crate) struct CloneFolder {
    pub name: String,
    pub path: PathBuf,
}

/// Which clone a new sandbox works in.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) enum CloneChoice {
    /// The project's, or its own if that is in use.
    Projects,
    Own,
    /// The one with this name, which an earlier run has used.
    Exactly(String),
}

/// The note that a clone holds no work but its branches, and that those have come back. It goes when the clone is used again.
#[derive(Deserialize, Serialize)]
pub(crate) struct Returned {
    /// The commits on which the branches have come back.
    pub tips: Vec<String>,
}

impl Versioned for Returned {
    const VERSION: u32 = 1;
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

    /// The clone of the same kind as the project's, which this is, for one sandbox alone.
    pub fn own_of(&self, sandbox: &Name) -> Result<Self> {
        Self::named(&format!("{}-{sandbox}", self.name))
    }

    /// The name of the sandbox that has made the clone. The project's has none.
    pub fn maker(&self) -> Option<&str> {
        // A workspace's name has two dashes.
        self.name.splitn(5, '-').nth(4)
    }

    /// Whether the part of a volume's name that follows its workspace's is that of a clone.
    pub fn is_kind(rest: &str) -> bool {
        rest.starts_with(NATIVE) || rest.starts_with(IN_CONTAINER)
    }

    /// The engine's volume in which version 0.1 has kept a container's clone.
    pub fn earlier_volume(&self) -> String {
        self.name.replacen(IN_CONTAINER, NATIVE, 1)
    }

    /// The options of `run` that continue in the clone.
    pub fn way_back(&self) -> String {
        match self.maker() {
            Some(sandbox) => format!("--clone --name {sandbox}"),
            None => "--clone".to_owned(),
        }
    }

    pub fn is_made(&self) -> bool {
        self.path.join(".git").symlink_metadata().is_ok()
    }

    /// The folder beside it with the changes to the user's rebuildable folders.
    pub fn builds(&self) -> PathBuf {
        self.path.with_added_extension("builds")
    }

    pub fn returned(&self) -> StateFile<Returned> {
        StateFile::new(self.path.with_added_extension("json"))
    }

    /// Makes the clone's folder if need be, and keeps every other sandbox and command out of it. `None` if one is in it.
    pub fn lock(&self, owner: User, wait: Wait) -> Result<Option<Lock>> {
        files::create_private_folder(&places::volumes()?)?;
        owner.make_folder(&self.path)?;
        if owner.0 != User::own().0 && !is_real_root() {
            // Only root could hand it to a container's other user. The folder around it is private.
            let open = Permissions::from_mode(0o777);
            fs::set_permissions(&self.path, open).at("create", &self.path)?;
        }
        let lock = Lock::acquire(&self.path, Sharing::Exclusive, wait)?;
        if lock.is_some() {
            files::remove(self.returned().path())?;
        }
        Ok(lock)
    }

    /// Like `lock`, for a command that changes the clone from the host.
    pub fn lock_for_change(&self, workspace: &Workspace) -> Result<Lock> {
        let lock = self.lock(User::for_folder(&workspace.folder)?, Wait::Never)?;
        lock.ok_or_else(|| self.in_use())
    }

    pub fn in_use(&self) -> LaunchError {
        let why = "is a clone that a sandbox is using; `ai-sandbox run --list` shows which to stop";
        LaunchError::bad_path(&self.path, why)
    }

    /// Deletes the clone, with all that is kept beside it. The caller has made sure that nothing uses it.
    pub fn remove(&self) -> Result<()> {
        for path in [&self.path, &self.builds(), self.returned().path()] {
            files::remove_tree(path)?;
        }
        Ok(())
    }
}
