//! The id of each file in the last checkpoint, by its path and status, so that an unchanged file is not read again.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ai_sandbox_git::ObjectId;
use sha2::{Digest, Sha256};

use crate::folder::Status;
use crate::objects::Objects;
use crate::workers::lock;

/// How long a file must have been unchanged for its times to be trusted, in nanoseconds. It can change again without new
/// times: within one tick of the file system's clock, and through a memory map until Linux writes the page back, up to 35
/// seconds later.
const SETTLING_TIME: i128 = 35_000_000_000;
/// How the cache's file begins. It names the version of the format.
const HEADER: &[u8] = b"ai-sandbox cache 2\n";

/// A hash of a file's path and status.
type Key = [u8; 16];
/// A summary of the status of an object's file. It changes when something writes to that file or replaces it.
type Seal = [u8; 8];

/// Whether a file has been unchanged for so long that any further change will show in its times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Age {
    Recent,
    Settled,
}

impl Age {
    /// The age of a file at `time`, which counts from 1970.
    pub fn of(status: &Status, time: Duration) -> Self {
        if time.as_nanos() as i128 - status.changed > SETTLING_TIME {
            Self::Settled
        } else {
            Self::Recent
        }
    }
}

struct Record {
    id: ObjectId,
    seal: Seal,
    is_used: AtomicBool,
}

/// The cache. Its file holds the header, each key with its id and seal, and a hash of all that.
#[derive(Default)]
pub(crate) struct Cache {
    /// Where the cache is kept. One with no file lasts for a single save.
    file: Option<PathBuf>,
    loaded: HashMap<Key, Record>,
    /// The files that this save has read.
    read: Mutex<HashMap<Key, (ObjectId, Age)>>,
}

impl Cache {
    /// Reads the cache. It is empty if the file is damaged, or has another format.
    pub fn load(store: &Path) -> Self {
        let (file, mut loaded) = (store.join("cache"), HashMap::new());
        let bytes = fs::read(&file).unwrap_or_default();
        if let Some((body, hash)) = bytes.split_last_chunk::<32>()
            && Sha256::digest(body)[..] == *hash
            && let Some(records) = body.strip_prefix(HEADER)
        {
            let read = |record: &[u8; 56]| {
                let (key, rest) = record.split_first_chunk()?;
                let record = Record {
                    id: ObjectId::Sha256(*rest.first_chunk()?),
                    seal: *rest.last_chunk()?,
                    is_used: AtomicBool::new(false),
                };
                Some((*key, record))
            };
            let records = records.as_chunks().0;
            loaded.reserve(records.len());
            loaded.extend(records.iter().filter_map(read));
        }
        Self {
            file: Some(file),
            loaded,
            read: Mutex::default(),
        }
    }

    /// The id of a file that has not changed, unless something has happened to its object.
    pub fn get(&self, path: &Path, status: &Status, objects: &Objects) -> Option<ObjectId> {
        let key = key(path, status);
        if let Some(record) = self.loaded.get(&key)
            && seal(objects, record.id) == Some(record.seal)
        {
            record.is_used.store(true, Relaxed);
            return Some(record.id);
        }
        lock(&self.read).get(&key).map(|(id, _)| *id)
    }

    /// Notes a file that has held still while it was read.
    pub fn insert(&self, path: &Path, status: &Status, id: ObjectId, age: Age) {
        let key = key(path, status);
        lock(&self.read).insert(key, (id, age));
    }

    /// Keeps what has been used, once the objects are published. A failure only costs time later.
    pub fn write(&self, objects: &Objects) {
        let mut read = lock(&self.read);
        read.retain(|_, (_, age)| *age == Age::Settled);
        let Some(file) = &self.file else { return };
        if read.is_empty() {
            return;
        }
        let mut bytes = HEADER.to_vec();
        let mut push = |key: &Key, id: ObjectId, seal: Seal| {
            for part in [key, id.as_slice(), &seal] {
                bytes.extend_from_slice(part);
            }
        };
        for (key, record) in &self.loaded {
            if record.is_used.load(Relaxed) {
                push(key, record.id, record.seal);
            }
        }
        for (key, &(id, _)) in &*read {
            if let Some(seal) = seal(objects, id) {
                push(key, id, seal);
            }
        }
        bytes.extend(Sha256::digest(&bytes));
        let _ = fs::write(file, bytes);
    }
}

fn key(path: &Path, status: &Status) -> Key {
    let hash = Sha256::new_with_prefix(path.as_os_str().as_encoded_bytes())
        .chain_update(status.size.to_le_bytes())
        .chain_update(status.inode.to_le_bytes())
        .chain_update(status.modified.to_le_bytes())
        .chain_update(status.changed.to_le_bytes())
        .finalize();
    std::array::from_fn(|at| hash[at])
}

fn seal(objects: &Objects, id: ObjectId) -> Option<Seal> {
    let status = objects.status(id).ok()?;
    let summary =
        status.changed as u64 ^ status.size.rotate_left(40) ^ status.inode.rotate_left(20);
    Some(summary.to_le_bytes())
}
