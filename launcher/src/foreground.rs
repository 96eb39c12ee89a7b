//! Runs a command in a container with the terminal, signals and exit status passed through.

use std::io::{self, IsTerminal};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::{LaunchError, Result};
use ai_sandbox_support::At;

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
                .at("handle signals in", "ai-sandbox")?,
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
        let needs_forwarding =
            |signal| signal != SIGINT || has_terminal() || !(shares_terminal && client_forwards);
        self.supervise(client, |_, signal| {
            !needs_forwarding(signal) || forward(signal)
        })
    }

    /// Runs a command in this process group, where it gets a terminal's signals by itself, and passes on any others.
    pub fn run_child(&mut self, command: &mut Command) -> Result<u8> {
        self.supervise(command, |child, signal| {
            if matches!(signal, SIGTERM | SIGHUP) || !io::stdin().is_terminal() {
                let _ = Signal::from_named_raw(signal)
                    .map(|signal| kill_process(Pid::from_child(child), signal));
            }
            true
        })
    }

    /// Calls `handle` for each signal, until that returns true.
    fn supervise(
        &mut self,
        command: &mut Command,
        handle: impl Fn(&Child, i32) -> bool,
    ) -> Result<u8> {
        let program = std::path::PathBuf::from(command.get_program());
        let mut child = command.spawn().at("run", &program)?;
        let mut pending = Vec::new();
        loop {
            pending.extend(self.0.pending());
            pending.retain(|signal| !handle(&child, *signal));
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
