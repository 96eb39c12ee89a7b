//! Runs a command in the foreground, with the terminal, signals and exit status passed through.

use std::io::{self, IsTerminal};
use std::process::Command;
use std::thread;
use std::time::Duration;

use ai_sandbox_support::At;
use ai_sandbox_support::host::exit_code;
use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::{LaunchError, Result};

const POLL: Duration = Duration::from_millis(20);

/// A handler that defers the signals that would end this process before it has cleaned up.
pub(crate) struct Signals(signal_hook::iterator::Signals);

pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

impl Signals {
    pub fn defer() -> Result<Self> {
        let signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT]);
        Ok(Self(signals.at("handle signals in", "ai-sandbox")?))
    }

    /// The signals that have arrived since the last look.
    pub fn pending(&mut self) -> impl Iterator<Item = Signal> {
        self.0.pending().filter_map(Signal::from_named_raw)
    }

    /// Returns the outcome of a step, or `Interrupted` if a signal arrived during it.
    pub fn check<T>(&mut self, outcome: Result<T>) -> Result<T> {
        match self.pending().next() {
            Some(_) => Err(LaunchError::Interrupted),
            None => outcome,
        }
    }

    /// Runs a command and returns its exit status. Each signal goes to `deliver`, again and again until that
    /// returns true.
    pub fn run(
        &mut self,
        command: &mut Command,
        deliver: impl Fn(Pid, Signal) -> bool,
    ) -> Result<u8> {
        let mut child = command.spawn().at("run", command.get_program())?;
        let mut undelivered = Vec::new();
        loop {
            undelivered.extend(self.pending());
            undelivered.retain(|signal| !deliver(Pid::from_child(&child), *signal));
            if let Some(status) = child.try_wait().at("wait for", command.get_program())? {
                return Ok(exit_code(status));
            }
            thread::sleep(POLL);
        }
    }
}
