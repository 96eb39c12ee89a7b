//! A step that is repeated in the background while a command runs.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::{LaunchError, Result};

/// The stack of a main thread, since a step may walk deep folders.
pub(super) const STACK: usize = 8 << 20;

pub(super) struct Periodic<T> {
    stop: Sender<()>,
    thread: JoinHandle<Vec<T>>,
}

impl<T: Send + 'static> Periodic<T> {
    /// Calls `step` after each pause, with the list to which it adds what it has to tell.
    pub fn start(
        pause: Duration,
        mut step: impl FnMut(&mut Vec<T>) + Send + 'static,
    ) -> Result<Self> {
        let (stop, stopped) = channel();
        let repeat = move || {
            let mut notes = Vec::new();
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                step(&mut notes);
            }
            notes
        };
        match thread::Builder::new().stack_size(STACK).spawn(repeat) {
            Ok(thread) => Ok(Self { stop, thread }),
            Err(error) => Err(LaunchError::NoThread(error)),
        }
    }

    /// Waits for a step that is under way, and returns what all of them had to tell.
    pub fn stop(self) -> Vec<T> {
        drop(self.stop);
        self.thread.join().unwrap_or_default()
    }
}
