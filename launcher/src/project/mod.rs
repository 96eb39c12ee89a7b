//! The folder that a sandbox is for, and what is remembered about it on the host.

mod file;
mod trust;

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_decisions::places;
use ai_sandbox_support::At;

pub(crate) use self::file::{FILE_NAME, render};
use crate::{LaunchError, Result, short_hash};

/// The folders that `init` writes. The agent may read them, but not change them.
pub(crate) const CONFIG_FOLDER: &str = ".ai-sandbox";
pub(crate) const DEVCONTAINER: &str = ".devcontainer";

#[derive(Clone)]
pub(crate) struct Project {
    pub folder: PathBuf,
}

impl Project {
    pub fn here() -> Result<Self> {
        let folder = env::current_dir().at("read", ".")?;
        if holds_home(&folder) {
            return Err(LaunchError::bad_path(
                folder,
                "holds your home folder, with all its keys; run this in a project's folder",
            ));
        }
        let real = |path: PathBuf| path.ancestors().find_map(|part| part.canonicalize().ok());
        if places::state()
            .and_then(real)
            .is_some_and(|state| state.starts_with(&folder))
        {
            return Err(LaunchError::bad_path(
                folder,
                "holds ai-sandbox's own state, which the agent may not reach; set XDG_STATE_HOME to another place",
            ));
        }
        Ok(Self { folder })
    }

    /// Its unique name, which prefixes its volumes and its compose containers.
    pub fn name(&self) -> String {
        let folder = self
            .folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let folder: String = folder
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(20)
            .collect();
        format!(
            "ai-sandbox-{folder}{}",
            short_hash(self.folder.as_os_str().as_encoded_bytes())
        )
    }

    /// A file of its own in the user's state folder, which no sandbox mounts.
    pub fn state(&self, name: &str) -> Result<PathBuf> {
        let state = places::state().ok_or(LaunchError::Unusable(
            "there is no home folder to keep a sandbox's state in; set HOME",
        ))?;
        let folder = state.join("projects").join(self.name());
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .at("create", &folder)?;
        Ok(folder.join(name))
    }
}

pub(crate) fn holds_home(folder: &Path) -> bool {
    env::var_os("HOME")
        .and_then(|home| fs::canonicalize(home).ok())
        .is_some_and(|home| home.starts_with(folder))
}
