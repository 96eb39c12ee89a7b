//! The gateway's log. Each kind of entry has a quota of its own, so that a flood displaces and hides no other.
//!
//! One thread writes the file and another stdout, so that no worker waits for a disk, a lock or a reader.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::approval::Source;
use ai_sandbox_decisions::log::{Entry, Opened, Origin};
use ai_sandbox_decisions::rules::{DROPPED, PUSH, PUSH_REJECTED, PUSH_SENT};
use ai_sandbox_denylist::{Action, Class};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::caller::Caller;
use crate::site::Destination;

/// The bytes that one kind of entry can write at once, and then each second.
const BURST: f64 = 1024.0 * 1024.0;
const RATE: f64 = 32.0;
/// The size at which the log is rotated, in bytes. All quotas together take days to fill it.
const MAX_SIZE: u64 = 1 << 30;
/// How long an answer is held back for its entries to reach the file.
const PATIENCE: Duration = Duration::from_millis(500);
/// What the gateway's own entries have in place of a directory.
const DIRECTORY: &str = "gateway";

pub(crate) struct Journal {
    /// The quota of each kind of entry: the layer that made it, its rule and its action.
    quotas: Mutex<HashMap<(Source, String, String), Quota>>,
    /// The entries that wait to be written. The quotas bound its length.
    queue: Sender<Entry>,
    queued: AtomicU64,
    origin: Mutex<Origin>,
    written: watch::Receiver<u64>,
}

/// Where the entries go besides the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Echo {
    Stdout,
    Nowhere,
}

struct Quota {
    bytes: f64,
    counted: Instant,
    /// The number of entries that have been left out.
    dropped: u64,
}

impl Journal {
    pub fn new(file: PathBuf, echo: Echo) -> io::Result<Self> {
        let (stdout, to_print) = sync_channel::<Entry>(256);
        if echo == Echo::Stdout {
            let print = |entry| writeln!(io::stdout(), "{}", serde_json::to_string(&entry)?);
            thread::Builder::new().spawn(move || to_print.into_iter().try_for_each(print))?;
        }

        let (queue, to_write) = channel::<Entry>();
        let (counter, written) = watch::channel(0);
        thread::Builder::new().spawn(move || {
            for entry in to_write {
                entry.append_to(&file, MAX_SIZE);
                let _ = stdout.try_send(entry);
                counter.send_modify(|count| *count += 1);
            }
        })?;
        Ok(Self {
            quotas: Mutex::default(),
            queue,
            queued: AtomicU64::new(0),
            origin: Mutex::default(),
            written,
        })
    }

    /// Sets the origin of all further entries, also of those that the shims send.
    pub fn set_origin(&self, origin: Origin) {
        *self.origin.lock().unwrap_or_else(PoisonError::into_inner) = origin;
    }

    /// Logs a finding about the request that `words` describe.
    pub fn record(
        &self,
        caller: &Caller,
        finding: &Finding,
        words: Vec<String>,
        saved: Vec<String>,
    ) {
        let entry = Entry::new(finding, words, DIRECTORY.to_owned(), saved);
        self.add(caller, entry, Source::Gateway);
    }

    /// Like [`Journal::record`], for a write that may have opened pull requests and issues.
    pub fn record_write(
        &self,
        caller: &Caller,
        finding: &Finding,
        words: Vec<String>,
        opened: Vec<Opened>,
    ) {
        let entry = Entry::new(finding, words, DIRECTORY.to_owned(), Vec::new());
        self.add(caller, Entry { opened, ..entry }, Source::Gateway);
    }

    /// Logs a finding about a destination, where no request has been read.
    pub fn record_host(&self, caller: &Caller, finding: &Finding, destination: &Destination) {
        self.record(caller, finding, vec![destination.to_string()], Vec::new());
    }

    /// Logs an entry, unless its kind has used up its quota.
    pub fn add(&self, caller: &Caller, entry: Entry, source: Source) {
        // These really go to the forge, which sets the pace, and `undo` needs each of them.
        let is_push = [PUSH_SENT, PUSH, PUSH_REJECTED].contains(&entry.rule.as_str());
        let is_lasting = is_push || entry.is(Action::Save) || !entry.opened.is_empty();
        if source == Source::Gateway && is_lasting {
            return self.enqueue(caller, entry);
        }
        let size = serde_json::to_vec(&entry).map_or(0, |json| json.len()) as f64;
        let kind = (source, entry.rule.clone(), entry.action.clone());
        let mut quotas = self.quotas.lock().unwrap_or_else(PoisonError::into_inner);
        let quota = quotas.entry(kind).or_insert(Quota {
            bytes: BURST,
            counted: Instant::now(),
            dropped: 0,
        });
        quota.bytes = BURST.min(quota.bytes + RATE * quota.counted.elapsed().as_secs_f64());
        quota.counted = Instant::now();
        if quota.bytes >= size {
            quota.bytes -= size;
            return self.enqueue(caller, entry);
        }
        quota.dropped += 1;
        if quota.dropped.is_power_of_two() {
            let reason = format!(
                "there are too many entries under {}; {} have been left out so far",
                entry.rule, quota.dropped
            );
            let notice = Finding::new(DROPPED, Class::Policy, Action::Warn, reason.clone(), "");
            let entry = Entry::new(&notice, vec![reason], DIRECTORY.to_owned(), Vec::new());
            self.enqueue(caller, entry);
        }
    }

    /// Runs `work`, and then gives the entries that were made meanwhile a moment to reach the file.
    ///
    /// Whoever reads the log after an answer thus finds the request in it.
    pub async fn with_entries_written<T>(&self, work: impl Future<Output = T>) -> T {
        let before = self.queued.load(Ordering::SeqCst);
        let outcome = work.await;
        if self.queued.load(Ordering::SeqCst) != before {
            self.flush().await;
        }
        outcome
    }

    /// Waits a short time for all entries to reach the file.
    pub async fn flush(&self) {
        let queued = self.queued.load(Ordering::SeqCst);
        let mut written = self.written.clone();
        let _ = timeout(PATIENCE, written.wait_for(|count| *count >= queued)).await;
    }

    fn enqueue(&self, caller: &Caller, mut entry: Entry) {
        entry.sandbox = caller.name().map(str::to_owned);
        entry.origin = self
            .origin
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        if let Some(member) = caller.member() {
            entry.origin.run = Some(member.to_owned());
        }
        self.queued.fetch_add(1, Ordering::SeqCst);
        let _ = self.queue.send(entry);
    }
}
