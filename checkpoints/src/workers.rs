//! Spreads a walk of a folder over a few threads.

use std::iter;
use std::panic::resume_unwind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, Builder};

/// The most threads that work at once. Each keeps a file open for every folder that it is in.
const MAX_THREADS: usize = 4;
/// The stack of a main thread, in bytes, since a helper may walk deep folders.
const STACK: usize = 8 << 20;

pub(crate) struct Workers {
    /// The number of processors on which no thread of ours is working.
    idle: AtomicIsize,
}

impl Workers {
    pub fn new() -> Self {
        let processors = thread::available_parallelism().map_or(1, usize::from);
        let idle = AtomicIsize::new(processors.min(MAX_THREADS) as isize - 1);
        Self { idle }
    }

    /// Calls `work` for each item, and returns the results in the items' order. `work` may call this again.
    ///
    /// A helper joins in whenever a processor is idle. If none can be started, this thread does it all.
    pub fn map<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        let next = AtomicUsize::new(0);
        let do_next = || {
            let index = next.fetch_add(1, Relaxed);
            Some((index, work(items.get(index)?)))
        };
        let help = || {
            let done = Vec::from_iter(iter::from_fn(do_next));
            self.idle.fetch_add(1, Relaxed);
            done
        };
        let mut done = Vec::with_capacity(items.len());
        thread::scope(|scope| {
            let mut helpers = Vec::new();
            while next.load(Relaxed) < items.len() {
                if next.load(Relaxed) + 1 < items.len() && self.claim_processor() {
                    helpers.extend(Builder::new().stack_size(STACK).spawn_scoped(scope, help));
                }
                done.extend(do_next());
            }
            for helper in helpers {
                self.idle.fetch_add(1, Relaxed);
                done.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
                self.idle.fetch_sub(1, Relaxed);
            }
        });
        done.sort_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, result)| result).collect()
    }

    fn claim_processor(&self) -> bool {
        let mut idle = self.idle.load(Relaxed);
        while idle > 0 {
            match self.idle.compare_exchange(idle, idle - 1, Relaxed, Relaxed) {
                Ok(_) => return true,
                Err(now) => idle = now,
            }
        }
        false
    }
}

/// Locks what the workers share. A panic in one of them is passed on by [`Workers::map`].
pub(crate) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
