//! What the guard tells the user that should not be missed. A run's record keeps it for `review`.

use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::say;

/// The most sentences that are kept. The agent can cause any number.
const MAX_KEPT: usize = 100;

#[derive(Clone, Default)]
pub(in crate::host) struct Alerts(Arc<Mutex<Vec<String>>>);

impl Alerts {
    /// Says a sentence, which has to be safe to print, and keeps it.
    pub fn raise(&self, sentence: String) {
        say(&sentence);
        let mut kept = self.kept();
        if kept.len() < MAX_KEPT {
            kept.push(sentence);
        }
    }

    /// The sentences since the last call.
    pub fn take(&self) -> Vec<String> {
        take(&mut self.kept())
    }

    fn kept(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
