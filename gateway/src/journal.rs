//! The gateway's log. Each kind of entry has a quota of its own, so that a flood displaces and hides no other.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::approval::Source;
use ai_sandbox_decisions::log::{DROPPED, Entry, PUSH};
use ai_sandbox_denylist::{Action, Class};

use crate::caller::Caller;

/// In bytes: what one kind can write at once, and then each second.
const BURST: f64 = 1024.0 * 1024.0;
const RATE: f64 = 32.0;
/// In bytes. All quotas together take days to fill this.
const MAX_SIZE: u64 = 1 << 30;

pub(crate) struct Journal {
    file: PathBuf,
    /// By whether a shim wrote it, the rule and the action.
    quotas: Mutex<HashMap<(bool, String, String), Quota>>,
    stdout: SyncSender<Entry>,
}

struct Quota {
    bytes: f64,
    counted: Instant,
    /// The entries that have been left out.
    dropped: u64,
}

impl Journal {
    /// Entries also go to stdout, from a thread of its own so that a stdout that nobody reads holds nothing up.
    pub fn new(file: PathBuf) -> io::Result<Self> {
        let (stdout, entries) = sync_channel::<Entry>(256);
        let print = |entry| writeln!(io::stdout(), "{}", serde_json::to_string(&entry)?);
        thread::Builder::new().spawn(move || entries.into_iter().try_for_each(print))?;
        Ok(Self {
            file,
            quotas: Mutex::default(),
            stdout,
        })
    }

    /// Logs a finding about the request that `words` describe.
    pub fn record(
        &self,
        caller: &Caller,
        finding: &Finding,
        words: Vec<String>,
        saved: Vec<String>,
    ) {
        self.add(
            caller,
            Entry::new(finding, words, "gateway".to_owned(), saved),
            Source::Gateway,
        );
    }

    pub fn add(&self, caller: &Caller, entry: Entry, source: Source) {
        let size = serde_json::to_vec(&entry).map_or(0, |json| json.len()) as f64;
        let mut quotas = self.quotas.lock().unwrap_or_else(PoisonError::into_inner);
        let kind = (
            source == Source::Shim,
            entry.rule.clone(),
            entry.action.clone(),
        );
        let quota = quotas.entry(kind).or_insert(Quota {
            bytes: BURST,
            counted: Instant::now(),
            dropped: 0,
        });
        quota.bytes = BURST.min(quota.bytes + RATE * quota.counted.elapsed().as_secs_f64());
        quota.counted = Instant::now();
        // A push or a save has really happened on the forge, which sets the pace.
        if source == Source::Gateway && (entry.rule == PUSH || entry.is(Action::Save)) {
            return self.write(caller, entry);
        }
        if quota.bytes >= size {
            quota.bytes -= size;
            return self.write(caller, entry);
        }
        quota.dropped += 1;
        if quota.dropped.is_power_of_two() {
            let reason = format!(
                "there are too many entries under {}; {} have been left out so far",
                entry.rule, quota.dropped
            );
            let notice = Finding::new(DROPPED, Class::Policy, Action::Warn, reason.clone(), "");
            self.write(
                caller,
                Entry::new(&notice, vec![reason], "gateway".to_owned(), Vec::new()),
            );
        }
    }

    fn write(&self, caller: &Caller, entry: Entry) {
        let entry = Entry {
            sandbox: caller.name().map(str::to_owned),
            ..entry
        };
        entry.append_to(&self.file, MAX_SIZE);
        let _ = self.stdout.try_send(entry);
    }
}
