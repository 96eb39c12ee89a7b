//! The thread that checks the agent's folders as soon as the file system reports a change that matters.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeWriter};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use ai_sandbox_support::{At, StateFile};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::aside::Writer;
use super::baseline::{Baseline, Baselines};
use super::covered::{self, Covered, Need};
use super::scan::Role;
use super::sweep::{Moment, Sweep};
use super::tracker::Tracker;
use crate::config::git_config::mentions;
use crate::host::periodic::STACK;
use crate::{LaunchError, Result};

/// How often all is checked anyway. A write through a memory map, or through another hard link, is not reported.
const PAUSE: Duration = Duration::from_millis(500);
/// Without reports, a search for new repositories takes at most this part of the time.
const SEARCH_SHARE: u32 = 50;
/// The most messages that are kept. An agent can cause any number.
const MAX_NOTICES: usize = 200;
/// The most configs that one check has git read, so that a heap of them delays no other file's check.
const CONFIGS_AT_ONCE: usize = 8;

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
    /// Where the baselines are stored for the next command, in case this process is killed.
    file: StateFile<Baselines>,
    /// The shared folders that are read-only. Nothing there is watched, but a socket would answer.
    read_only: Vec<PathBuf>,
    /// A hash of each change to a config that has been found harmless. Reading one takes a call of git.
    accepted: HashSet<u64>,
    hasher: RandomState,
    /// Whether some changed configs have been left for the next check.
    is_behind: bool,
    notices: Vec<String>,
    is_stopped: bool,
}

impl Watcher {
    pub fn start(
        tracker: Tracker,
        baselines: Vec<Baseline>,
        file: StateFile<Baselines>,
        read_only: Vec<PathBuf>,
        covered: Covered,
    ) -> Result<Self> {
        let ((stopped, _stop), events) = (io::pipe().at("make", "a pipe")?, tracker.events.clone());
        let state = Arc::new(Mutex::new(State {
            tracker,
            baselines,
            covered,
            file,
            read_only,
            accepted: HashSet::new(),
            hasher: RandomState::new(),
            is_behind: false,
            notices: Vec::new(),
            is_stopped: false,
        }));
        let shared = Arc::clone(&state);
        let watch = move || {
            let (mut checked, mut next_search) = (Instant::now(), Instant::now());
            let mut pause = PAUSE;
            loop {
                let mut ready = vec![PollFd::new(&stopped, PollFlags::IN)];
                ready.extend(
                    events
                        .iter()
                        .map(|events| PollFd::new(&**events, PollFlags::IN)),
                );
                let _ = poll(&mut ready, Timespec::try_from(pause).ok().as_ref());
                let mut state = lock(&shared);
                if state.is_stopped {
                    return;
                }
                let (is_urgent, start) = (state.catch_up() == Some(true), Instant::now());
                if state.tracker.is_blind && start >= next_search {
                    state.tracker.search_all();
                    next_search = start + start.elapsed() * SEARCH_SHARE;
                }
                if checked.elapsed() >= PAUSE {
                    state.look_around();
                    checked = Instant::now();
                } else if is_urgent || state.is_behind {
                    state.check();
                }
                pause = if state.is_behind {
                    Duration::from_millis(1)
                } else {
                    PAUSE.saturating_sub(checked.elapsed())
                };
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
        let included = || {
            self.baselines
                .iter()
                .flat_map(|baseline| &baseline.included)
        };
        self.tracker.catch_up(|name| {
            covered.has_name(name) || included().any(|own| Path::new(own).ends_with(name))
        })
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

    /// Checks everything, and looks for what no report shows at once.
    fn look_around(&mut self) {
        self.check();
        for socket in covered::hosts_sockets_in(&self.read_only) {
            self.notices.extend(self.covered.hide_if_hosts(&socket));
        }
        let linked = self.tracker.take_linked_builds();
        if !linked.is_empty() {
            self.covered.ask_for(Need::Separation(linked));
        }
    }

    fn check(&mut self) {
        self.covered.repair();
        if mem::take(&mut self.tracker.has_new_worktree) {
            self.covered.ask_for(Need::WorktreeCovers);
        }
        let folders = Vec::from_iter(self.tracker.trees.iter().map(|tree| tree.path.clone()));
        let (mut budget, mut adopted) = (CONFIGS_AT_ONCE, Vec::new());
        self.is_behind = false;
        for (tree, baseline) in self.tracker.trees.iter_mut().zip(&mut self.baselines) {
            for socket in mem::take(&mut tree.found.sockets) {
                self.notices
                    .extend(self.covered.hide_if_hosts(&tree.path.join(socket)));
            }
            let mut controls = tree.found.controls(&tree.root);
            controls.extend(
                baseline
                    .included
                    .iter()
                    .map(|path| (path.into(), Role::Hook)),
            );
            // The repositories that the user is likely to work in come first.
            controls.sort_by_key(|(path, _)| path.iter().count());
            for (path, role) in controls {
                let writer = Writer {
                    root: &tree.root,
                    path: &tree.path,
                };
                let sweep = Sweep {
                    writer,
                    baseline,
                    folders: &folders,
                    moment: Moment::DuringTheRun,
                };
                let Some(now) = sweep.changed(&path) else {
                    continue;
                };
                if self.covered.is_out_of_reach(&tree.path.join(&path)) {
                    baseline.adopt(&path, now.clone());
                    adopted.push((baseline.folder.clone(), path, now));
                    continue;
                }
                let may_name_a_worktree = now
                    .bytes()
                    .is_some_and(|text| mentions(text, &["worktree"]));
                let change = self.hasher.hash_one((
                    baseline.get(&path),
                    &now,
                    may_name_a_worktree.then_some(&path),
                ));
                if role == Role::Config {
                    self.is_behind |= budget == 0 && !self.accepted.contains(&change);
                    if budget == 0 || self.accepted.contains(&change) {
                        continue;
                    }
                    budget -= 1;
                }
                // What fails now is tried again, and at the end it is reported.
                match sweep.check(&path, role, &now) {
                    Ok(None) if role == Role::Config => _ = self.accepted.insert(change),
                    outcome => self.notices.extend(outcome.unwrap_or_default()),
                }
            }
        }
        self.notices.truncate(MAX_NOTICES);
        if !adopted.is_empty() {
            let _ = self.file.update(|stored| stored.adopt(adopted));
        }
    }
}
