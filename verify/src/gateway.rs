//! A gateway under test, as a process of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use ai_sandbox_support::{At, files};

use crate::{Error, process};

/// A gateway that listens, and that is killed on drop.
pub struct RunningGateway {
    child: Child,
    /// The variables that the gateway tells its clients to set.
    pub variables: BTreeMap<String, String>,
}

impl RunningGateway {
    /// Runs `ai-sandbox gateway ...` with its folder at `state`, and waits until it listens.
    pub fn start(command: &mut Command, state: &Path) -> Result<Self, Error> {
        let settings = state.join("client/env");
        let errors = state.with_added_extension("errors");
        files::remove(&settings)?;
        command
            .arg("--state")
            .arg(state)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&errors).at("create", &errors)?);
        let mut gateway = Self {
            child: command.spawn().at("run", command.get_program())?,
            variables: BTreeMap::new(),
        };
        let start = Instant::now();
        while !settings.exists() {
            if !matches!(gateway.child.try_wait(), Ok(None)) {
                let stderr = fs::read_to_string(&errors).at("read", &errors)?;
                return Err(Error::Command {
                    command: "the gateway".to_owned(),
                    stderr,
                });
            }
            if start.elapsed() > process::DEFAULT_TIMEOUT {
                return Err(Error::Timeout(process::DEFAULT_TIMEOUT));
            }
            thread::sleep(Duration::from_millis(5));
        }
        let text = fs::read_to_string(&settings).at("read", &settings)?;
        for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
            gateway.variables.insert(name.to_owned(), value.to_owned());
        }
        Ok(gateway)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for RunningGateway {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
