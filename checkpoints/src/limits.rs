//! How much a store may hold, and for how long.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most that the store may hold, in bytes.
    pub size: u64,
    /// How long a checkpoint is kept.
    pub age: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            size: 20 << 30,
            age: Duration::from_secs(30 * 24 * 60 * 60),
        }
    }
}

impl Limits {
    /// The largest file that a checkpoint holds, in bytes.
    pub(crate) fn file(self) -> u64 {
        self.size / 20
    }

    /// The most that one folder may take in a checkpoint, in bytes. The workspace is such a folder too.
    pub(crate) fn folder(self) -> u64 {
        self.size / 4
    }
}
