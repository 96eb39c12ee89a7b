//! The folder that a sandbox is for, and the folders on the host in which its state is kept.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_decisions::places::{self, GATEWAY, PROJECTS, SANDBOXES};
use ai_sandbox_git::repo::normalise;
use ai_sandbox_support::{At, files, host};

use super::values::Name;
use crate::{LaunchError, Result, short_hash};

/// In a workspace's state folder, the symbolic link that leads to the workspace.
const WORKSPACE_LINK: &str = "workspace";

/// The folder in which an agent works. Its volumes and its checkpoints belong to its path.
#[derive(Clone)]
pub(crate) struct Workspace {
    pub folder: PathBuf,
}

impl Workspace {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { folder }
    }

    /// The current folder.
    pub fn here() -> Result<Self> {
        let workspace = Self::at(env::current_dir().at("read", ".")?);
        workspace.check_can_be_shared()?;
        Ok(workspace)
    }

    /// Fails if the folder holds what no agent may reach.
    pub fn check_can_be_shared(&self) -> Result<()> {
        let real = |path: PathBuf| path.ancestors().find_map(|part| part.canonicalize().ok());
        let state = places::state().and_then(real);
        let why = if holds_home(&self.folder) || self.folder.parent().is_none() {
            "holds your home folder, with all its keys; run this in a project's folder"
        } else if state.is_some_and(|state| state.starts_with(&self.folder)) {
            "holds ai-sandbox's own state, which the agent may not reach; set XDG_STATE_HOME to another place"
        } else {
            return Ok(());
        };
        Err(LaunchError::bad_path(&self.folder, why))
    }

    /// The workspace's unique name, which prefixes its volumes and its compose containers.
    pub fn name(&self) -> String {
        let own = self.folder.file_name().unwrap_or_default();
        let mut own = own.to_string_lossy().to_lowercase();
        own.retain(|c| c.is_ascii_alphanumeric());
        own.truncate(20);
        let hash = short_hash(self.folder.as_os_str().as_encoded_bytes());
        format!("ai-sandbox-{own}{hash}")
    }

    /// The workspace's folder in the user's state, which no sandbox mounts. It may not exist yet.
    pub fn state_folder(&self) -> Result<PathBuf> {
        Ok(state()?.join(PROJECTS).join(self.name()))
    }

    /// The path of a file in the state folder, which is made if need be.
    pub fn state(&self, name: &str) -> Result<PathBuf> {
        let folder = self.state_folder()?;
        files::create_private_folder(&folder)?;
        let _ = symlink(&self.folder, folder.join(WORKSPACE_LINK));
        Ok(folder.join(name))
    }

    /// The workspace to which a state folder belongs. One that only version 0.1 has used does not say.
    pub fn of_state_folder(folder: &Path) -> Option<Self> {
        fs::read_link(folder.join(WORKSPACE_LINK))
            .ok()
            .map(Self::at)
    }

    /// The requests of the workspace's sandboxes that are gone.
    pub fn requests(&self) -> Result<Store> {
        Ok(Store::in_folder(&self.state_folder()?))
    }
}

/// The folder on the host with the files of one sandbox. It exists for as long as the sandbox does.
#[derive(Clone)]
pub(crate) struct SandboxFolder(pub PathBuf);

impl SandboxFolder {
    /// The folder that holds those of all sandboxes.
    pub fn parent() -> Result<PathBuf> {
        Ok(state()?.join(SANDBOXES))
    }

    pub fn of(name: &Name) -> Result<Self> {
        Ok(Self(Self::parent()?.join(&name.0)))
    }

    /// The gateway's folder, with the log and the requests for approval.
    pub fn gateway(&self) -> PathBuf {
        self.0.join(GATEWAY)
    }

    pub fn requests(&self) -> Store {
        Store::in_folder(&self.gateway())
    }

    /// The file with the process id of the supervisor. One that ends in order removes it.
    pub fn supervisor(&self) -> PathBuf {
        self.0.join("supervisor")
    }

    /// Whether a supervisor has started the sandbox, and has not ended it.
    pub fn is_supervised(&self) -> bool {
        self.supervisor().exists()
    }

    /// The folder with the sandbox's own copies of hooks folders.
    pub fn hooks(&self) -> PathBuf {
        self.0.join("hooks")
    }

    /// The folder with the sandbox's own copies of git's configs.
    pub fn configs(&self) -> PathBuf {
        self.0.join("configs")
    }

    /// The folder with what stands in for the files that hold secrets.
    pub fn stand_ins(&self) -> PathBuf {
        self.0.join("stand-ins")
    }

    /// The repository from which a `--clone` is made.
    pub fn clone_source(&self) -> PathBuf {
        self.0.join("source")
    }

    /// The folder that takes the changes to a folder which is copy-on-write.
    pub fn changes_to(&self, folder: &Path) -> PathBuf {
        self.0
            .join("changes")
            .join(short_hash(folder.as_os_str().as_encoded_bytes()))
    }
}

pub(crate) fn state() -> Result<PathBuf> {
    places::state().ok_or(LaunchError::Unusable(
        "there is no home folder to keep a sandbox's state in; set HOME",
    ))
}

/// The folder with the clones, and with the volumes of native sandboxes.
pub(crate) fn volumes() -> Result<PathBuf> {
    Ok(state()?.join("volumes"))
}

/// The folder in which the user's programs keep their settings, if there is a variable to find it by.
pub(crate) fn users_config() -> Option<PathBuf> {
    host::folder("XDG_CONFIG_HOME").or_else(|| Some(host::folder("HOME")?.join(".config")))
}

/// A path as the user would type it: from the current folder, if it lies below that.
pub(crate) fn from_here(path: &Path) -> &Path {
    let here = env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path)
}

pub(crate) fn holds_home(folder: &Path) -> bool {
    let home = env::var_os("HOME").and_then(|home| fs::canonicalize(home).ok());
    home.is_some_and(|home| home.starts_with(folder))
}

/// The user's home folder, at whose path a native sandbox has its own.
pub(crate) fn home() -> Result<PathBuf> {
    let home = host::folder("HOME").or_else(places::home_in_passwd);
    let home = home
        .map(|home| normalise(&home))
        .filter(|home| home.parent().is_some());
    home.ok_or(LaunchError::Unusable(
        "there is no home folder; set HOME to one",
    ))
}

/// The real path of an absolute one, or `None` if it leads nowhere, or through a link in one of the `writable` folders.
/// An agent could point such a link at anything.
pub(crate) fn resolve(path: &Path, writable: &[PathBuf]) -> Option<PathBuf> {
    /// The kernel's own limit.
    const MAX_LINKS: usize = 40;
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else {
            return Some(real);
        };
        let (next, after) = (normalise(&real.join(part)), parts.as_path().to_owned());
        if !next.symlink_metadata().ok()?.is_symlink() {
            (real, rest) = (next, after);
        } else if links == MAX_LINKS || writable.iter().any(|folder| next.starts_with(folder)) {
            return None;
        } else {
            (rest, links) = (fs::read_link(next).ok()?.join(after), links + 1);
        }
    }
}
