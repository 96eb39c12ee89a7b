//! Runs the real git for the pod itself, since the shim refuses to push saved work.

use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_support::At;

use crate::Result;
use crate::checkout::output;

pub(super) const FIND: &str = "find the work that was left";

#[derive(Clone)]
pub(super) struct Git {
    program: PathBuf,
    pub folder: PathBuf,
    /// Config that outweighs the agent's, as `KEY=VALUE`.
    pub settings: Vec<String>,
    variables: Variables,
}

impl Git {
    pub fn new(program: PathBuf, folder: PathBuf, variables: Variables) -> Self {
        let settings = [
            "core.hooksPath=/dev/null",
            "core.fsmonitor=false",
            "core.safecrlf=false",
        ]
        .map(str::to_owned)
        .into();
        Self {
            program,
            folder,
            settings,
            variables,
        }
    }

    pub fn at(&self, folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            ..self.clone()
        }
    }

    pub fn with<const N: usize>(&self, variables: [(&str, String); N]) -> Self {
        let mut git = self.clone();
        git.variables
            .extend(variables.map(|(name, value)| (name.to_owned(), value)));
        git
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new(&self.program);
        git.arg0("git")
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .envs(&self.variables)
            .env("GIT_TERMINAL_PROMPT", "0");
        git.args(self.settings.iter().flat_map(|setting| ["-c", setting]))
            .args(arguments);
        git
    }

    /// The output, for ids and other text that is ASCII.
    pub fn ask(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments, &[])?)
            .trim_end()
            .to_owned())
    }

    pub fn bytes(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let file = tempfile::tempfile()
            .and_then(|mut file| file.write_all(input).and(file.rewind()).map(|()| file));
        output(
            FIND,
            self.command(arguments)
                .stdin(file.at("write in", std::env::temp_dir())?),
        )
    }
}
