//! The id of each file in the last checkpoint, by its path and status, so that an unchanged file is not read again.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ai_sandbox_git::ObjectId;
use sha2::{Digest, Sha256};

use crate::folder::Status;

/// How long a file must have been unchanged to be cached, in nanoseconds. It can change again without new times: within
/// one tick of the file system's clock, and through a memory map until Linux writes the page back, up to 35 seconds later.
const SETTLING_TIME: i128 = 35_000_000_000;

/// A hash of a file's path and status.
type Key = [u8; 16];

/// The cache. Its file holds the id of a checkpoint that has all these objects, each key and id, and a hash of all that.
#[derive(Default)]
pub(crate) struct Cache {
    file: PathBuf,
    /// Each id, and whether it has been used again.
    ids: HashMap<Key, (ObjectId, bool)>,
    /// Whether the file has all that is in `ids`.
    is_written: bool,
}

impl Cache {
    /// Reads the cache. It is empty if the file is damaged, or if its checkpoint no longer `exists`.
    pub fn load(store: &Path, exists: impl Fn(ObjectId) -> bool) -> Self {
        let mut cache = Self {
            file: store.join("cache"),
            ..Self::default()
        };
        let bytes = fs::read(&cache.file).unwrap_or_default();
        if let Some((body, hash)) = bytes.split_last_chunk::<32>()
            && Sha256::digest(body)[..] == *hash
            && let Some((checkpoint, records)) = body.split_first_chunk()
            && exists(ObjectId::Sha256(*checkpoint))
        {
            let read = |record: &[u8; 48]| {
                let id = ObjectId::Sha256(*record.last_chunk()?);
                Some((*record.first_chunk()?, (id, false)))
            };
            let records = records.as_chunks().0;
            cache.ids.reserve(records.len());
            cache.ids.extend(records.iter().filter_map(read));
            cache.is_written = true;
        }
        cache
    }

    /// Makes the next snapshot read every file.
    pub fn forget(&mut self) {
        self.ids.clear();
    }

    pub fn get(&mut self, path: &Path, status: &Status) -> Option<ObjectId> {
        let (id, is_used) = self.ids.get_mut(&key(path, status))?;
        *is_used = true;
        Some(*id)
    }

    /// Notes a file that has settled. `read_at` is when the reading of it began, since 1970.
    pub fn insert(&mut self, path: &Path, status: &Status, id: ObjectId, read_at: Duration) {
        if read_at.as_nanos() as i128 - status.changed > SETTLING_TIME {
            self.ids.insert(key(path, status), (id, true));
            self.is_written = false;
        }
    }

    /// Keeps what has been used, all of which is in `checkpoint`. A failure only costs time later.
    pub fn write(&self, checkpoint: ObjectId) {
        if self.is_written {
            return;
        }
        let mut bytes = checkpoint.as_slice().to_vec();
        for (key, (id, _)) in self.ids.iter().filter(|(_, (_, is_used))| *is_used) {
            bytes.extend_from_slice(key);
            bytes.extend_from_slice(id.as_slice());
        }
        bytes.extend(Sha256::digest(&bytes));
        let _ = fs::write(&self.file, bytes);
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
