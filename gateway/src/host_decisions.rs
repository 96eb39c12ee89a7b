//! The hosts that a person has allowed or denied since the gateway started.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_support::StateError;
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::access::Host;
use crate::site::Destination;

/// How often an open connection checks that its host is still allowed.
const PAUSE: Duration = Duration::from_millis(500);
/// A file's time is this coarse, so a copy that was read sooner after a change may have missed another.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// A copy of the store's hosts, which is read again when its file has changed.
pub(crate) struct HostDecisions {
    store: Store,
    copy: Mutex<Snapshot>,
}

struct Snapshot {
    /// The time of the file that was read, unless it was too recent to rely on.
    changed: Option<SystemTime>,
    hosts: Vec<(Host, bool)>,
}

impl HostDecisions {
    pub fn load(store: Store) -> Result<Self, StateError> {
        let copy = Mutex::new(Snapshot::read(&store)?);
        Ok(Self { store, copy })
    }

    /// Whether a person has allowed or denied it. The most exact decision holds, and of equals the denial.
    pub fn on(&self, destination: &Destination) -> Option<bool> {
        if !destination.is_name() {
            return None;
        }
        let weight = |(host, is_allowed): &&(Host, bool)| {
            let (is_exact, length) = (!host.pattern.contains('*'), host.pattern.len());
            (is_exact, length, host.port.is_some(), !is_allowed)
        };
        let copy = self.current();
        let hosts = copy.hosts.iter();
        let covering = hosts.filter(|(host, _)| host.covers(&destination.name, destination.port));
        let (_, is_allowed) = covering.max_by_key(weight)?;
        Some(*is_allowed)
    }

    /// The ports that some decision names.
    pub fn ports(&self) -> Vec<u16> {
        self.current()
            .hosts
            .iter()
            .filter_map(|(host, _)| host.port)
            .collect()
    }

    fn current(&self) -> MutexGuard<'_, Snapshot> {
        let lock = || self.copy.lock().unwrap_or_else(PoisonError::into_inner);
        let changed = modified(&self.store);
        let is_stale = changed.is_none() || lock().changed != changed;
        // If the file cannot be read, no command can have changed it either, so the last decisions stand.
        if is_stale && let Ok(fresh) = block_in_place(|| Snapshot::read(&self.store)) {
            *lock() = fresh;
        }
        lock()
    }

    /// Runs a connection until it ends, or until its host is denied.
    pub async fn until_denied(&self, destination: &Destination, connection: impl Future) {
        let denial = async {
            while self.on(destination) != Some(false) {
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            _ = connection => {}
            () = denial => {}
        }
    }
}

impl Snapshot {
    fn read(store: &Store) -> Result<Self, StateError> {
        let is_settled = |time: &SystemTime| time.elapsed().ok().is_none_or(|age| age > CLOCK_TICK);
        let changed = modified(store).filter(is_settled);
        let parse = |(host, is_allowed): (String, bool)| Some((Host::parse(&host)?, is_allowed));
        let hosts = store.hosts()?.into_iter().filter_map(parse).collect();
        Ok(Self { changed, hosts })
    }
}

fn modified(store: &Store) -> Option<SystemTime> {
    store.file().metadata().ok()?.modified().ok()
}
