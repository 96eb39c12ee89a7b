//! A budget for the memory and the disk space that clients can make the gateway use.

use std::io;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::limits;

/// The bytes that all requests together may still use.
#[derive(Clone)]
pub(crate) struct Budget {
    memory: Arc<Semaphore>,
    disk: Arc<Semaphore>,
}

/// What one buffer has used. It goes back to the budget on drop.
pub(crate) struct Share {
    pool: Arc<Semaphore>,
    used: usize,
    permits: Vec<OwnedSemaphorePermit>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            memory: Arc::new(Semaphore::new(limits::ALL_BODIES)),
            disk: Arc::new(Semaphore::new(limits::ALL_SPOOLS)),
        }
    }
}

impl Budget {
    /// A share of the memory.
    pub fn share(&self) -> Share {
        Share::of(&self.memory)
    }

    pub fn share_of_disk(&self) -> Share {
        Share::of(&self.disk)
    }
}

impl Share {
    fn of(pool: &Arc<Semaphore>) -> Self {
        Self {
            pool: Arc::clone(pool),
            used: 0,
            permits: Vec::new(),
        }
    }

    /// Gives back all that it has used.
    pub fn clear(&mut self) {
        self.used = 0;
        self.permits.clear();
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// The first bytes are free, so that large requests cannot starve small ones.
    pub fn grow(&mut self, bytes: usize) -> io::Result<()> {
        self.used = self.used.saturating_add(bytes);
        while self.used > (self.permits.len() + 1) * limits::SMALL_BODY {
            let permit = Arc::clone(&self.pool).try_acquire_many_owned(limits::SMALL_BODY as u32);
            self.permits.push(permit.map_err(|_| {
                io::Error::other("the gateway holds too many large requests at once; try again")
            })?);
        }
        Ok(())
    }
}
