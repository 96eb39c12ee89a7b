//! How much a store may hold, and for how long.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Of the store, in bytes.
    pub size: u64,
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
    pub(crate) fn file(self) -> u64 {
        self.size / 20
    }

    /// This also bounds a whole checkpoint.
    pub(crate) fn folder(self) -> u64 {
        self.size / 4
    }
}
