//! The id of each file in the last checkpoint, by its path and status, so that an unchanged file is not read again.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ai_sandbox_git::ObjectId;
use rustix::fs::FileType;
use sha2::{Digest, Sha256};

use crate::folder::Status;
use crate::objects::Objects;
use crate::survey::Node;
use crate::workers::{Workers, lock};

/// How long a file must have been unchanged for its times to be trusted, in nanoseconds. It can change again without new
/// times: within one tick of the file system's clock, and through a memory map until Linux writes the page back, up to 35
/// seconds later.
const SETTLING_TIME: i128 = 35_000_000_000;
/// How the cache's file begins. It names the version of the format.
const HEADER: &[u8] = b"ai-sandbox cache 2\n";
/// The length of a record, in bytes.
const RECORD: usize = 56;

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

/// The records of the cache's file, sorted by key. Each has a key, an id and a seal.
#[derive(Default)]
struct Table {
    /// The file without its hash.
    bytes: Vec<u8>,
    /// Where each bucket of records begins, and where the last one ends. There are as many buckets as records.
    buckets: Vec<usize>,
    /// For each record, whether its object is known to be as it was when the record was made.
    is_sound: Vec<AtomicBool>,
    /// For each record, whether this save has used it.
    is_used: Vec<AtomicBool>,
}

impl Table {
    /// The table in a cache's file. `None` if the file is damaged, or has another format.
    fn parse(mut bytes: Vec<u8>) -> Option<Self> {
        let (body, hash) = bytes.split_last_chunk::<32>()?;
        if !body.starts_with(HEADER) || Sha256::digest(body)[..] != *hash {
            return None;
        }
        bytes.truncate(body.len());
        // The format allows any order. `Cache::write` sorts, so this usually only has to look.
        let records = sort(&mut bytes);
        let count = records.len();
        let mut buckets = Vec::with_capacity(count + 1);
        for (place, record) in records.iter().enumerate() {
            buckets.resize(bucket(record, count) + 1, place);
        }
        buckets.resize(count + 1, count);
        let flags = || (0..count).map(|_| AtomicBool::new(false)).collect();
        Some(Self {
            bytes,
            buckets,
            is_sound: flags(),
            is_used: flags(),
        })
    }

    fn records(&self) -> &[[u8; RECORD]] {
        let records = self.bytes.get(HEADER.len()..).unwrap_or_default();
        records.as_chunks().0
    }

    /// Finds the records whose objects still have their seals. It goes group by group, so that each is opened once.
    fn check_seals(&self, objects: &Objects, workers: &Workers) {
        let mut groups = vec![Vec::new(); 256];
        for (place, record) in self.records().iter().enumerate() {
            groups[usize::from(id_in(record).first_byte())].push(place);
        }
        groups.retain(|places| !places.is_empty());
        workers.map(&groups, |places| {
            let records = Vec::from_iter(places.iter().map(|&place| self.records()[place]));
            let ids = Vec::from_iter(records.iter().map(id_in));
            let statuses = objects.statuses_in_group(&ids);
            for ((&place, record), status) in places.iter().zip(&records).zip(statuses) {
                if status.is_some_and(|status| record.ends_with(&seal(&status))) {
                    self.is_sound[place].store(true, Relaxed);
                }
            }
        });
    }

    /// The id under a key, if its object is sound. The record is then kept for the next save.
    fn get(&self, key: &Key) -> Option<ObjectId> {
        let records = self.records();
        let bucket = bucket(key, records.len());
        let mut places = *self.buckets.get(bucket)?..*self.buckets.get(bucket + 1)?;
        let place = places.find(|&place| records[place].starts_with(key))?;
        if !self.is_sound[place].load(Relaxed) {
            return None;
        }
        self.is_used[place].store(true, Relaxed);
        Some(id_in(&records[place]))
    }
}

/// The cache. Its file holds the header, each key with its id and seal, and a hash of all that.
#[derive(Default)]
pub(crate) struct Cache {
    /// Where the cache is kept. One with no file lasts for a single save.
    file: Option<PathBuf>,
    loaded: Table,
    /// The files that this save has read.
    read: Mutex<HashMap<Key, (ObjectId, Age)>>,
}

impl Cache {
    /// Reads the cache, and looks at each object that it names. It is empty if the file is damaged, or has another format.
    pub fn load(file: PathBuf, objects: &Objects, workers: &Workers) -> Self {
        let loaded = fs::read(&file).ok().and_then(Table::parse);
        let loaded = loaded.unwrap_or_default();
        loaded.check_seals(objects, workers);
        Self {
            file: Some(file),
            loaded,
            read: Mutex::default(),
        }
    }

    /// The id of a file that has not changed, unless something has happened to its object.
    pub fn get(&self, path: &Path, status: &Status) -> Option<ObjectId> {
        let key = key(&[path.as_os_str().as_bytes()], status);
        if let Some(id) = self.loaded.get(&key) {
            return Some(id);
        }
        lock(&self.read).get(&key).map(|(id, _)| *id)
    }

    /// Like [`Self::get`] for each entry of `folder`, but it knows only the files of earlier saves.
    pub fn get_each(&self, folder: &Path, entries: &[(OsString, Node)]) -> Vec<Option<ObjectId>> {
        let folder = folder.join("");
        let folder = folder.as_os_str().as_bytes();
        // With all keys at hand, the processor can fetch several records from memory at once.
        let keys = Vec::from_iter(entries.iter().map(|(name, node)| match node {
            Node::File(status) if status.kind == FileType::RegularFile => {
                Some(key(&[folder, name.as_bytes()], status))
            }
            _ => None,
        }));
        let ids = keys.iter().map(|key| self.loaded.get(key.as_ref()?));
        ids.collect()
    }

    /// Notes a file that has held still while it was read.
    pub fn insert(&self, path: &Path, status: &Status, id: ObjectId, age: Age) {
        let key = key(&[path.as_os_str().as_bytes()], status);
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
        for (record, is_used) in self.loaded.records().iter().zip(&self.loaded.is_used) {
            if is_used.load(Relaxed) {
                bytes.extend_from_slice(record);
            }
        }
        for (key, &(id, _)) in &*read {
            if let Ok(status) = objects.status(id) {
                for part in [key, id.as_slice(), &seal(&status)] {
                    bytes.extend_from_slice(part);
                }
            }
        }
        sort(&mut bytes);
        bytes.extend(Sha256::digest(&bytes));
        let _ = fs::write(file, bytes);
    }
}

/// The key of the file whose path is made of these parts.
fn key(path: &[&[u8]], status: &Status) -> Key {
    let mut hash = Sha256::new();
    for part in path {
        hash.update(part);
    }
    hash.update(status.size.to_le_bytes());
    hash.update(status.inode.to_le_bytes());
    hash.update(status.modified.to_le_bytes());
    hash.update(status.changed.to_le_bytes());
    let hash = hash.finalize();
    std::array::from_fn(|at| hash[at])
}

/// Sorts the records that follow the header, and returns them.
fn sort(bytes: &mut [u8]) -> &[[u8; RECORD]] {
    let records = bytes[HEADER.len()..].as_chunks_mut().0;
    records.sort_unstable_by_key(|record: &[u8; RECORD]| rank(record));
    records
}

/// The number by which a key, or a record that starts with one, is sorted.
fn rank(key: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|at| key[at]))
}

/// Which of `count` buckets a key falls in. Keys are hashes, so they spread evenly.
fn bucket(key: &[u8], count: usize) -> usize {
    ((u128::from(rank(key)) * count as u128) >> 64) as usize
}

fn id_in(record: &[u8; RECORD]) -> ObjectId {
    ObjectId::Sha256(std::array::from_fn(|at| record[size_of::<Key>() + at]))
}

fn seal(status: &Status) -> Seal {
    let summary =
        status.changed as u64 ^ status.size.rotate_left(40) ^ status.inode.rotate_left(20);
    summary.to_le_bytes()
}

#[cfg(test)]
mod tests {
    use ai_sandbox_git::object::Kind;
    use tempfile::TempDir;

    use super::*;

    /// The status of every file in these tests.
    const STATUS: Status = Status {
        has_other_names: false,
        kind: FileType::RegularFile,
        mode: 0o644,
        size: 1,
        device: 1,
        inode: 1,
        modified: 1,
        changed: 1,
    };

    /// A store whose cache has the files `a/0`, `a/1` and so on.
    struct Filled {
        store: TempDir,
        objects: Objects,
        ids: Vec<ObjectId>,
    }

    impl Filled {
        fn with(count: usize) -> Self {
            let store = TempDir::new().unwrap();
            fs::create_dir(store.path().join("objects")).unwrap();
            let objects = Objects::in_store(store.path()).unwrap();
            let cache = Cache::load(store.path().join("cache"), &objects, &Workers::new());
            let mut ids = Vec::new();
            for number in 0..count {
                let path = format!("a/{number}");
                let id = objects.add(Kind::Blob, path.as_bytes()).unwrap();
                cache.insert(path.as_ref(), &STATUS, id, Age::Settled);
                ids.push(id);
            }
            objects.publish().unwrap();
            cache.write(&objects);
            Self {
                store,
                objects,
                ids,
            }
        }

        /// What the next save is told of each file.
        fn answers(&self) -> Vec<Option<ObjectId>> {
            let cache = Cache::load(
                self.store.path().join("cache"),
                &self.objects,
                &Workers::new(),
            );
            let entry = |number: usize| (number.to_string().into(), Node::File(STATUS));
            let entries = Vec::from_iter((0..self.ids.len()).map(entry));
            cache.get_each("a".as_ref(), &entries)
        }

        fn all_known(&self) -> Vec<Option<ObjectId>> {
            self.ids.iter().copied().map(Some).collect()
        }
    }

    #[test]
    fn only_files_whose_objects_are_damaged_or_missing_are_forgotten() {
        // The objects of a small group are reached in another way than those of a large one.
        for count in [3, 4000] {
            let filled = Filled::with(count);
            let mut expected = filled.all_known();
            assert_eq!(filled.answers(), expected);

            fs::write(filled.objects.path(filled.ids[0]), "").unwrap();
            fs::remove_file(filled.objects.path(filled.ids[1])).unwrap();
            expected[..2].fill(None);
            assert_eq!(filled.answers(), expected);

            let gone = filled.ids[2];
            fs::remove_dir_all(filled.objects.path(gone).with_file_name("")).unwrap();
            for answer in &mut expected {
                answer.take_if(|id| id.first_byte() == gone.first_byte());
            }
            assert_eq!(filled.answers(), expected);
        }
    }

    #[test]
    fn records_may_be_in_any_order_but_have_to_match_the_hash() {
        let filled = Filled::with(50);
        let file = filled.store.path().join("cache");
        let mut bytes = fs::read(&file).unwrap();
        let end = bytes.len() - 32;
        let records = bytes[HEADER.len()..end].as_chunks_mut::<RECORD>().0;
        records.reverse();
        fs::write(&file, &bytes).unwrap();
        assert_eq!(filled.answers(), [None; 50]);

        bytes.truncate(end);
        bytes.extend(Sha256::digest(&bytes));
        fs::write(&file, &bytes).unwrap();
        assert_eq!(filled.answers(), filled.all_known());
    }
}
