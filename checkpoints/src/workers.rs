//! Spreads a walk of a folder over a few threads.

use std::iter;
use std::panic::resume_unwind;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;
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
    pub fn map<T, R: Send>(
        &self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        let mut items = items.into_iter();
        let mut results = Vec::with_capacity(items.len());
        loop {
            if items.len() > 1 && self.idle.load(Relaxed) > 0 {
                results.extend(self.share(items, work));
                return results;
            }
            match items.next() {
                Some(item) => results.push(work(item)),
                None => return results,
            }
        }
    }

    /// Does what [`Self::map`] does, with helpers.
    fn share<T, R: Send>(
        &self,
        items: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        let mut done = Vec::with_capacity(items.len());
        let queue = Mutex::new(items.enumerate());
        let left = || lock(&queue).len();
        let do_next = || {
            let (index, item) = lock(&queue).next()?;
            Some((index, work(item)))
        };
        let help = || {
            let done = Vec::from_iter(iter::from_fn(do_next));
            self.idle.fetch_add(1, Relaxed);
            done
        };
        thread::scope(|scope| {
            let mut helpers = Vec::new();
            while let count @ 1.. = left() {
                if count > 1 && self.claim_processor() {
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
