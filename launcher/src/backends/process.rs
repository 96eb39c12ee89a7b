//! The program that a back end starts for a sandbox, and that lasts as long as the sandbox does.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use ai_sandbox_support::At;

use crate::{LaunchError, Result};

/// The most that is kept of its stderr, in bytes. The first process can write there.
const MAX_SAID: u64 = 8 << 10;

pub(super) struct Process {
    pub child: Child,
    said: Receiver<String>,
}

impl Process {
    /// Starts it in a process group of its own, where a signal for the supervisor cannot leave a step half done.
    pub fn start(command: &mut Command) -> Result<Self> {
        let spawned = command.process_group(0).stderr(Stdio::piped()).spawn();
        let mut child = spawned.at("run", command.get_program())?;
        let (stderr, (report, said)) = (child.stderr.take(), channel());
        let listen = move || {
            let mut bytes = Vec::new();
            if let Some(mut stderr) = stderr {
                let _ = (&mut stderr).take(MAX_SAID).read_to_end(&mut bytes);
                let _ = io::copy(&mut stderr, &mut io::sink());
            }
            let text = String::from_utf8_lossy(&bytes).replace("ai-sandbox: error: ", "");
            let _ = report.send(text.trim().to_owned());
        };
        thread::Builder::new()
            .spawn(listen)
            .map_err(LaunchError::NoThread)?;
        Ok(Self { child, said })
    }

    /// Waits for it to close its stderr, and returns what it has written there. `None` if the wait runs out.
    pub fn last_words(&self, patience: Duration) -> Option<String> {
        self.said.recv_timeout(patience).ok()
    }
}
