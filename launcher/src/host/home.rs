//! A workspace's home volume as a tar archive. For a container's, a sandbox with no network makes and unpacks it.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::process::Stdio;

use ai_sandbox_support::message::line;
use ai_sandbox_support::{At, StateFile, Versioned};
use serde::{Deserialize, Serialize};

use crate::backends::{self, Volume};
use crate::config::EngineName;
use crate::config::places::Workspace;
use crate::{LaunchError, Result};

/// How to reach the home volume of a workspace's newest sandbox.
#[derive(PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Home {
    pub engine: EngineName,
    #[serde(flatten)]
    pub volume: Volume,
}

impl Versioned for Home {
    const VERSION: u32 = 1;
}

impl Home {
    pub fn file(workspace: &Workspace) -> Result<StateFile<Self>> {
        Ok(Self::in_state_folder(&workspace.state("")?))
    }

    pub fn in_state_folder(folder: &Path) -> StateFile<Self> {
        StateFile::new(folder.join("home.json"))
    }

    /// Stores this as the workspace's, unless it is already.
    pub fn note(&self, workspace: &Workspace) -> Result<()> {
        let file = Self::file(workspace)?;
        if !file
            .load()
            .is_ok_and(|stored| stored.as_ref() == Some(self))
        {
            file.store(self)?;
        }
        Ok(())
    }

    pub fn of(workspace: &Workspace) -> Result<Self> {
        Self::file(workspace)?.load()?.ok_or(LaunchError::Unusable(
            "this folder has no known home volume; start `ai-sandbox run` here once",
        ))
    }

    /// Fills an empty file with the archive, and rewinds it.
    pub fn export(&self, mut archive: File) -> Result<File> {
        let mut export = || {
            // Status 1 says that a file changed while it was read.
            let script = "tar -c . || test $? = 1";
            self.run(script, Stdio::null(), archive.try_clone()?.into())?;
            archive.rewind()
        };
        export().at("save the home volume", &self.volume.name)?;
        Ok(archive)
    }

    pub fn import(&self, mut archive: File) -> Result<()> {
        let script = "chmod -R u+rwX . && find . -mindepth 1 -delete && tar -xp";
        let imported =
            (archive.rewind()).and_then(|()| self.run(script, archive.into(), Stdio::null()));
        Ok(imported.at("restore the home volume", &self.volume.name)?)
    }

    /// Runs a script in the volume. If it fails, the error is what it wrote to stderr.
    fn run(&self, script: &str, input: Stdio, output: Stdio) -> io::Result<()> {
        let shell = backends::runner(self.engine).and_then(|it| it.script_in(&self.volume, script));
        let mut shell = shell.map_err(io::Error::other)?;
        let ended = shell.stdin(input).stdout(output).output()?;
        let said = String::from_utf8_lossy(&ended.stderr);
        if !ended.status.success() {
            return Err(io::Error::other(line(said.trim())));
        }
        Ok(())
    }
}
