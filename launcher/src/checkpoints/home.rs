//! A project's home volume as a tar archive. A container with no network makes and unpacks it, as the agent's user.

use std::fs::{self, File};
use std::io::Seek;
use std::process::Stdio;

use ai_sandbox_support::At;
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::project::Project;
use crate::spec::{HOME, hardening_options};
use crate::{LaunchError, Result};

/// The state file that says how to reach the volume.
const FILE: &str = "home.json";
const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
pub(crate) struct Home {
    version: u32,
    engine: Engine,
    image: String,
    volume: String,
    user: (u32, u32),
}

impl Home {
    /// Notes the volume of the project's newest sandbox.
    pub fn note(
        project: &Project,
        engine: Engine,
        image: &str,
        volume: &str,
        user: (u32, u32),
    ) -> Result<()> {
        let (file, home) = (
            project.state(FILE)?,
            Self {
                version: FORMAT,
                engine,
                image: image.to_owned(),
                volume: volume.to_owned(),
                user,
            },
        );
        Ok(fs::write(&file, serde_json::json!(home).to_string()).at("write", &file)?)
    }

    pub fn of(project: &Project) -> Result<Self> {
        let home = fs::read(project.state(FILE)?)
            .ok()
            .and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        home.filter(|home| home.version == FORMAT)
            .ok_or(LaunchError::Unusable(
                "this folder has no known home volume; start `ai-sandbox run` here once",
            ))
    }

    /// Fills an empty file with the archive.
    pub fn export(&self, mut archive: File) -> Result<File> {
        // Status 1 says that a file changed while it was read.
        self.run(
            "save the home volume",
            "tar -c . || test $? = 1",
            Stdio::null(),
            archive.try_clone().at("use", FILE)?.into(),
        )?;
        archive.rewind().at("use", FILE)?;
        Ok(archive)
    }

    pub fn import(&self, mut archive: File) -> Result<()> {
        archive.rewind().at("use", FILE)?;
        self.run(
            "restore the home volume",
            "chmod -R u+rwX . && find . -mindepth 1 -delete && tar -xp",
            archive.into(),
            Stdio::null(),
        )
    }

    fn run(&self, action: &str, script: &str, input: Stdio, output: Stdio) -> Result<()> {
        let (mut client, (user, group)) = (self.engine.command(), self.user);
        client.args([
            "run",
            "--rm",
            "--interactive",
            "--pull=never",
            "--network=none",
            "--log-driver=none",
            "--entrypoint=sh",
            "--workdir",
            HOME,
        ]);
        client.args(hardening_options()).args(
            self.engine
                .user_namespace()
                .map(|mode| format!("--userns={mode}")),
        );
        client
            .args([
                format!("--user={user}:{group}"),
                format!("--volume={}:{HOME}", self.volume),
            ])
            .args([&self.image, "-c", script]);
        match client.stdin(input).stdout(output).output() {
            Ok(ended) if ended.status.success() => Ok(()),
            Ok(ended) => Err(self.engine.error(
                action,
                String::from_utf8_lossy(&ended.stderr).trim().to_owned(),
            )),
            Err(error) => Err(self.engine.error(action, error.to_string())),
        }
    }
}
