//! Runs a tool where it sees none of the user's settings, credentials or programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ai_sandbox_support::At;
use tempfile::TempDir;

use crate::{Error, Result};

const ENVIRONMENT: [(&str, &str); 5] = [
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_TELEMETRY", "0"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    // Keeps a probe for a missing option from matching a longer one.
    ("GIT_TEST_DISALLOW_ABBREVIATED_OPTIONS", "1"),
    ("LC_ALL", "C"),
];

/// A real tool that runs in an empty environment.
pub struct IsolatedTool {
    pub path: PathBuf,
    /// The home, the working directory and the whole of `PATH`.
    scratch: TempDir,
}

pub struct Reply {
    pub succeeded: bool,
    /// Standard output, then standard error.
    pub text: String,
}

impl IsolatedTool {
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.canonicalize().at("find", path)?,
            scratch: TempDir::new().at("write in", std::env::temp_dir())?,
        })
    }

    /// Runs the words of `command`, then `args`. Most probes are meant to fail.
    pub fn probe(&self, command: &str, args: &[&str]) -> Result<Reply> {
        let output = Command::new(&self.path)
            .args(command.split_whitespace())
            .args(args)
            .env_clear()
            .envs(ENVIRONMENT)
            .env("HOME", self.scratch.path())
            .env("PATH", self.scratch.path())
            .current_dir(self.scratch.path())
            .stdin(Stdio::null())
            .output()
            .at("run", &self.path)?;
        Ok(Reply {
            succeeded: output.status.success(),
            text: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        })
    }

    /// The output of a command that has to succeed.
    pub fn read(&self, command: &str, args: &[&str]) -> Result<String> {
        let Reply { succeeded, text } = self.probe(command, args)?;
        if succeeded {
            return Ok(text);
        }
        let command = format!("{} {command}", self.path.display());
        Err(Error::unexpected(command, format!("failed: {text}")))
    }

    /// The number in `NAME version NUMBER`, which is how both git and gh introduce themselves.
    pub fn version(&self, name: &str) -> Result<String> {
        let text = self.read("--version", &[])?;
        text.strip_prefix(&format!("{name} version "))
            .and_then(|rest| rest.split_whitespace().next())
            .map(str::to_owned)
            .ok_or_else(|| {
                Error::unexpected(self.path.display().to_string(), format!("is not {name}"))
            })
    }
}
