//! Tells the user, every two seconds, how far a long save or restore has come.

use std::io::{self, Write};
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Progress {
    /// What is being done, or `None` to say nothing.
    action: Option<&'static str>,
    last_said: Instant,
    files: u64,
    bytes: u64,
}

impl Progress {
    pub fn new(action: Option<&'static str>) -> Self {
        Self {
            action,
            last_said: Instant::now(),
            files: 0,
            bytes: 0,
        }
    }

    pub fn add(&mut self, files: u64, bytes: u64) {
        self.files += files;
        self.bytes += bytes;
        if let Some(action) = self.action.filter(|_| self.last_said.elapsed() > PAUSE) {
            let _ = writeln!(
                io::stderr(),
                "ai-sandbox: {action}: {} files and {} MiB so far",
                self.files,
                self.bytes >> 20
            );
            self.last_said = Instant::now();
        }
    }
}
