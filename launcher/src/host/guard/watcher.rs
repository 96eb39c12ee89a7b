//! The thread that checks the agent's folders as soon as the file system reports a change that matters.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, PipeWriter};
use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use ai_sandbox_support::At;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::aside::Writer;
use super::baseline::{Baseline, Node};
use super::covered::Covered;
use super::scan::Role;
use super::sweep::Sweep;
use super::tracker::Tracker;
use crate::host::periodic::STACK;
use crate::{LaunchError, Result};

/// How often all is checked anyway. A write through a memory map, or through another hard link, is not reported.
const PAUSE: Duration = Duration::from_millis(500);
/// Without reports, a search for new repositories takes at most this part of the time.
const SEARCH_SHARE: u32 = 50;
/// The most messages that are kept. An agent can cause any number.
const MAX_NOTICES: usize = 200;

pub(super) struct Watcher {
    state: Arc<Mutex<State>>,
    /// The thread ends when this is closed.
    _stop: PipeWriter,
}

struct State {
    tracker: Tracker,
    /// The baseline of each of the tracker's trees.
    baselines: Vec<Baseline>,
    covered: Covered,
    /// The configs that have changed in a harmless way, as they were then. Reading one takes a call of git.
    accepted: HashMap<PathBuf, Node>,
    notices: Vec<String>,
    is_stopped: bool,
}

impl Watcher {
    pub fn start(tracker: Tracker, baselines: Vec<Baseline>, covered: Covered) -> Result<Self> {
        let ((stopped, _stop), events) = (io::pipe().at("make", "a pipe")?, tracker.events.clone());
        let state = Arc::new(Mutex::new(State {
            tracker,
            baselines,
            covered,
            accepted: HashMap::new(),
            notices: Vec::new(),
            is_stopped: false,
        }));
        let shared = Arc::clone(&state);
        let watch = move || {
            let (mut checked, mut next_search) = (Instant::now(), Instant::now());
            loop {
                let mut ready = vec![PollFd::new(&stopped, PollFlags::IN)];
                ready.extend(
                    events
                        .iter()
                        .map(|events| PollFd::new(&**events, PollFlags::IN)),
                );
                let _ = poll(&mut ready, Timespec::try_from(PAUSE).ok().as_ref());
                let mut state = lock(&shared);
                if state.is_stopped {
                    return;
                }
                let (is_urgent, start) = (state.catch_up() == Some(true), Instant::now());
                if state.tracker.is_blind && start >= next_search {
                    state.tracker.search_all();
                    next_search = start + start.elapsed() * SEARCH_SHARE;
                }
                if is_urgent || checked.elapsed() >= PAUSE {
                    state.check();
                    checked = Instant::now();
                }
            }
        };
        thread::Builder::new()
            .stack_size(STACK)
            .spawn(watch)
            .map_err(LaunchError::NoThread)?;
        Ok(Self { state, _stop })
    }

    /// How many folders it watches.
    pub fn trees(&self) -> usize {
        lock(&self.state).baselines.len()
    }

    /// A number that stays the same for as long as no file changes. `None` if that cannot be told.
    pub fn changes(&self) -> Option<u64> {
        let mut state = lock(&self.state);
        state.catch_up_and_check();
        (!state.tracker.is_blind).then_some(state.tracker.changes)
    }

    /// Checks everything once more. Returns the messages, and the rebuildable folders that may have changed, since the last call.
    pub fn take_news(&self) -> (Vec<String>, BTreeSet<PathBuf>) {
        let mut state = lock(&self.state);
        state.catch_up_and_check();
        (
            mem::take(&mut state.notices),
            mem::take(&mut state.tracker.changed_builds),
        )
    }
}

impl Drop for Watcher {
    /// The thread is not waited for, since the kernel takes a while to drop the watches.
    fn drop(&mut self) {
        let mut state = lock(&self.state);
        state.is_stopped = true;
        state.tracker.events = None;
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn catch_up(&mut self) -> Option<bool> {
        let covered = &self.covered;
        self.tracker.catch_up(|name| covered.has_name(name))
    }

    fn catch_up_and_check(&mut self) {
        // A process that goes on may report without end.
        for _ in 0..64 {
            if self.catch_up().is_none() {
                break;
            }
        }
        self.check();
    }

    fn check(&mut self) {
        self.covered.repair();
        let folders = Vec::from_iter(self.tracker.trees.iter().map(|tree| tree.path.clone()));
        for (tree, baseline) in self.tracker.trees.iter_mut().zip(&self.baselines) {
            for socket in mem::take(&mut tree.found.sockets) {
                self.notices
                    .extend(self.covered.hide_if_hosts(&tree.path.join(socket)));
            }
            let writer = Writer {
                root: &tree.root,
                path: &tree.path,
            };
            let sweep = Sweep {
                writer,
                baseline,
                folders: &folders,
            };
            for (path, role) in tree.found.controls(&tree.root) {
                let whole = tree.path.join(&path);
                let Some(now) = sweep.changed(&path) else {
                    continue;
                };
                if self.accepted.get(&whole) == Some(&now) || self.covered.is_out_of_reach(&whole) {
                    continue;
                }
                // What fails now is tried again, and at the end it is reported.
                match sweep.check(&path, role, &now) {
                    Ok(None) if role == Role::Config && self.accepted.len() < MAX_NOTICES => {
                        _ = self.accepted.insert(whole, now)
                    }
                    outcome => self.notices.extend(outcome.unwrap_or_default()),
                }
            }
        }
        self.notices.truncate(MAX_NOTICES);
    }
}
