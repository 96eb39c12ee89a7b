//! Defers signals, for a process that has work to save before it ends.

use ai_sandbox_support::At;
use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::{LaunchError, Result};

/// A handler that defers the signals that would end this process before it has cleaned up.
pub(crate) struct Signals(signal_hook::iterator::Signals);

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
}
