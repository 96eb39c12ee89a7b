//! Runs a command in a container with the terminal, signals and exit status passed through.

use std::io::{self, IsTerminal};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::{LaunchError, Result};
use ai_sandbox_image::At;

const POLL: Duration = Duration::from_millis(20);

/// A handler that defers the signals that would end this process before it has cleaned up.
pub(crate) struct SignalGuard(Signals);

pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

impl SignalGuard {
    pub fn install() -> Result<Self> {
        Ok(Self(
            Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT])
                .at("handle signals in", "ai-sandbox".as_ref())?,
        ))
    }

    /// Returns the outcome of a step, or `Interrupted` if a signal arrived during it.
    pub fn check<T>(&mut self, outcome: Result<T>) -> Result<T> {
        if self.0.pending().next().is_some() {
            Err(LaunchError::Interrupted)
        } else {
            outcome
        }
    }

    /// Runs the engine's client and returns its exit status. `forward` sends a signal to the command and
    /// returns whether it could: the container may not have started yet.
    pub fn run_client(
        &mut self,
        client: &mut Command,
        client_forwards: bool,
        forward: impl Fn(i32) -> bool,
    ) -> Result<u8> {
        // A client that reads the terminal has to stay in its process group, and so gets Ctrl-C itself.
        let shares_terminal = io::stdin().is_terminal();
        if !shares_terminal {
            client.process_group(0);
        }
        let program = std::path::PathBuf::from(client.get_program());
        let mut child = client.spawn().at("run", &program)?;
        let mut pending = Vec::new();
        loop {
            let needs_forwarding = |signal: &i32| {
                *signal != SIGINT || has_terminal() || !(shares_terminal && client_forwards)
            };
            pending.extend(self.0.pending().filter(needs_forwarding));
            pending.retain(|signal| !forward(*signal));
            if let Some(status) = child.try_wait().at("wait for", &program)? {
                return Ok(status
                    .code()
                    .or(status.signal().map(|signal| 128 + signal))
                    .and_then(|code| u8::try_from(code).ok())
                    .unwrap_or(1));
            }
            thread::sleep(POLL);
        }
    }
}
