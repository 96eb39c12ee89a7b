//! The project: the folder with `.ai-sandbox/sandbox.toml`, which every command finds from any folder below it.

mod file;
mod grants;
pub(crate) mod image;
mod trust;

use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_decisions::approval::Decision;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_image::{load_policy, standard_policy};
use ai_sandbox_support::At;
use ai_sandbox_support::files::{self, Access};
use rustix::process::geteuid;

use self::file::ProjectFile;
pub(crate) use self::file::render;
pub(crate) use self::trust::Consent;
use super::options::Options;
use super::places::{holds_home, users_config};
use crate::{LaunchError, Result, warn};

/// The folders that `init` writes. The agent may read them, but not change them.
pub(crate) const CONFIG_FOLDER: &str = ".ai-sandbox";
pub(crate) const DEVCONTAINER: &str = ".devcontainer";
pub(crate) const PROJECT_FILE: &str = ".ai-sandbox/sandbox.toml";

pub(crate) struct Project {
    pub root: PathBuf,
}

/// The policy of the project around the current folder, for a command that starts no sandbox.
pub fn project_policy() -> Result<Policy> {
    let here = env::current_dir().at("read", ".")?;
    match Project::around(&here).policy_file() {
        Some(file) => Ok(load_policy(&file)?.0),
        None => Ok(standard_policy()?),
    }
}

/// The options that the user has set for all projects. No agent can write there, so they need no trust.
pub(crate) fn users_options() -> Result<Options> {
    let Some(folder) = users_config().map(|config| config.join("ai-sandbox")) else {
        return Ok(Options::default());
    };
    let file = ProjectFile::read_at(folder.join("sandbox.toml"), &folder)?;
    Ok(file.map(|file| file.options).unwrap_or_default())
}

/// The nearest folder at or above `start` that has `name` in it. The home folder and those above it do not count.
fn nearest_with<'a>(name: &str, start: &'a Path) -> Option<&'a Path> {
    let mut folders = start.ancestors().take_while(|folder| !holds_home(folder));
    folders.find(|folder| folder.join(name).symlink_metadata().is_ok())
}

impl Project {
    /// The nearest folder at or above `folder` that has a project file, or else `folder` itself.
    pub fn around(folder: &Path) -> Self {
        let root = nearest_with(PROJECT_FILE, folder).unwrap_or(folder);
        Self { root: root.into() }
    }

    /// The highest folder that belongs to the project. With no project file, that is the top of the repository.
    pub fn top(&self) -> &Path {
        let marked = nearest_with(PROJECT_FILE, &self.root).or(nearest_with(".git", &self.root));
        marked.unwrap_or(&self.root)
    }

    /// The options of the project file, once the user trusts it, on top of those of the user's own file.
    pub fn options(&self, consent: Consent) -> Result<Options> {
        let users = users_options()?;
        let Some(file) = ProjectFile::read(&self.root)? else {
            return Ok(users);
        };
        trust::require(&file, consent)?;
        Ok(file.options.over(users))
    }

    /// The policy file that the project names. A project file that cannot be used gives only a warning, so that an
    /// agent cannot keep its work from being undone by leaving one.
    pub fn policy_file(&self) -> Option<PathBuf> {
        let why = match self.options(Consent::Withheld) {
            Ok(options) => return options.policy,
            Err(LaunchError::Untrusted) => {
                "it is new or has changed; review it with `ai-sandbox run --dry-run true`"
                    .to_owned()
            }
            Err(error) => error.to_string(),
        };
        let failure = "the project's sandbox.toml is left out, with any policy";
        warn(failure, why);
        None
    }

    /// Adds a host to the project file, or takes it out, and returns whether that changed the file. The file stays
    /// trusted if it was, and only then.
    pub fn save_host(&self, host: &str, decision: Decision) -> Result<bool> {
        let file = ProjectFile::read(&self.root)?;
        let was_trusted = match &file {
            Some(file) => trust::is_trusted(file)?,
            None => true,
        };
        let Some(text) = file::with_host(file, host, decision) else {
            return Ok(false);
        };
        self.write(PROJECT_FILE.as_ref(), text.as_bytes(), 0o644)?;
        if was_trusted {
            self.options(Consent::Given)?;
        }
        Ok(true)
    }

    /// Writes a file in the project, where a symbolic link must not lead the write to another place on the host.
    pub fn write(&self, name: &Path, contents: &[u8], mode: u32) -> Result<()> {
        let path = self.root.join(name);
        if path.ancestors().any(Path::is_symlink) {
            return Err(LaunchError::bad_path(path, "is behind a symbolic link"));
        }
        fs::create_dir_all(path.with_file_name("")).at("write", &path)?;
        match Access::of(&path) {
            // A user's file stays theirs when root changes it.
            Some(access) if geteuid().is_root() => {
                files::replace_as(&path, contents, Access { mode, ..access })?;
            }
            _ => files::replace(&path, contents, mode)?,
        }
        Ok(())
    }
}
