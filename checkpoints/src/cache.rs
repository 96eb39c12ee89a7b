//! The id of each file in the last checkpoint, by its path and status, so that an unchanged file is not read again.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::folder::Status;
use crate::objects::Id;

/// In nanoseconds. A file can change again without new times: within one tick of the file system's clock, and through a
/// memory map until Linux writes the page back, which takes up to 35 seconds.
const SETTLING_TIME: i128 = 35_000_000_000;

type Key = [u8; 16];
/// A key, and then an id.
type Record = [u8; 48];

/// Its file holds the id of a checkpoint that has all these objects, the records, and a hash of both.
pub(crate) struct Cache {
    file: PathBuf,
    /// Each id, and whether it has been used again.
    ids: HashMap<Key, (Id, bool)>,
    has_grown: bool,
    checkpoint: Option<Id>,
}

impl Cache {
    /// It is empty if the file is damaged, or if its checkpoint no longer `exists`.
    pub fn load(store: &Path, exists: impl Fn(&Id) -> bool) -> Self {
        let file = store.join("cache");
        let bytes = fs::read(&file).unwrap_or_default();
        let whole = bytes
            .split_last_chunk::<32>()
            .filter(|(body, hash)| Id::from(Sha256::digest(body)) == **hash);
        let found = whole
            .and_then(|(body, _)| body.split_first_chunk())
            .filter(|(checkpoint, _)| exists(checkpoint));
        let records: &[Record] = found.map_or(&[], |(_, records)| records.as_chunks().0);
        let mut ids = HashMap::with_capacity(records.len());
        ids.extend(
            records.iter().filter_map(|record| {
                Some((*record.first_chunk()?, (*record.last_chunk()?, false)))
            }),
        );
        Self {
            file,
            ids,
            has_grown: false,
            checkpoint: found.map(|(checkpoint, _)| *checkpoint),
        }
    }

    /// Makes the next snapshot read every file.
    pub fn forget(&mut self) {
        self.ids.clear();
    }

    pub fn get(&mut self, path: &Path, status: &Status) -> Option<Id> {
        let (id, is_used) = self.ids.get_mut(&key(path, status))?;
        *is_used = true;
        Some(*id)
    }

    /// `read_at` is when the reading of the file began.
    pub fn insert(&mut self, path: &Path, status: &Status, id: Id, read_at: SystemTime) {
        let read_at = read_at
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default()
            .as_nanos() as i128;
        if read_at - status.changed > SETTLING_TIME {
            self.ids.insert(key(path, status), (id, true));
            self.has_grown = true;
        }
    }

    /// Keeps what has been used, all of which is in `checkpoint`. A failure only costs time later.
    pub fn write(&self, checkpoint: &Id) {
        if self.checkpoint.is_some() && !self.has_grown {
            return;
        }
        let mut bytes = checkpoint.to_vec();
        for (key, (id, _)) in self.ids.iter().filter(|(_, (_, is_used))| *is_used) {
            bytes.extend_from_slice(key);
            bytes.extend_from_slice(id);
        }
        bytes.extend(Sha256::digest(&bytes));
        let _ = fs::write(&self.file, bytes);
    }
}

fn key(
    path: &Path,
    Status {
        size,
        inode,
        modified,
        changed,
        ..
    }: &Status,
) -> Key {
    let mut hasher = Sha256::new_with_prefix(path.as_os_str().as_encoded_bytes());
    [size, inode]
        .iter()
        .for_each(|number| hasher.update(number.to_le_bytes()));
    [modified, changed]
        .iter()
        .for_each(|time| hasher.update(time.to_le_bytes()));
    Id::from(hasher.finalize())
        .first_chunk()
        .copied()
        .unwrap_or_default()
}
