//! The hosts that a person has allowed or denied since the gateway started.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use ai_sandbox_decisions::approval::Store;
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::access::Host;
use crate::site::Destination;

/// How often an open connection checks that its host is still allowed.
const PAUSE: Duration = Duration::from_millis(500);
/// A file's time is this coarse, so a copy that was read sooner after a change may have missed another.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// A copy of the store's hosts, which is read again when its file has changed.
pub(crate) struct Decisions {
    store: Store,
    copy: Mutex<Snapshot>,
}

#[derive(Default)]
struct Snapshot {
    changed: Option<SystemTime>,
    hosts: Vec<(Host, bool)>,
}

impl Decisions {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            copy: Mutex::default(),
        }
    }

    /// Whether a person has allowed or denied it. The most exact decision holds, and of equals the denial.
    pub fn on(&self, destination: &Destination) -> Option<bool> {
        let changed = self
            .store
            .file()
            .metadata()
            .and_then(|about| about.modified())
            .ok();
        let lock = || self.copy.lock().unwrap_or_else(PoisonError::into_inner);
        if changed.is_none() || lock().changed != changed {
            let is_settled =
                |time: &SystemTime| time.elapsed().ok().is_none_or(|age| age > CLOCK_TICK);
            let changed = changed.filter(is_settled);
            // If the file cannot be read, the last decisions stand.
            if let Ok(hosts) = block_in_place(|| self.store.hosts()) {
                let parse =
                    |(host, is_allowed): (String, bool)| Some((Host::parse(&host)?, is_allowed));
                *lock() = Snapshot {
                    changed,
                    hosts: hosts.into_iter().filter_map(parse).collect(),
                };
            }
        }
        let copy = lock();
        let covering = copy.hosts.iter().filter(|(host, _)| {
            destination.is_name() && host.covers(&destination.name, destination.port)
        });
        covering
            .max_by_key(|(host, is_allowed)| {
                (
                    !host.pattern.contains('*'),
                    host.pattern.len(),
                    host.port.is_some(),
                    !is_allowed,
                )
            })
            .map(|(_, is_allowed)| *is_allowed)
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
