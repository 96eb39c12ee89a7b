//! The store's loose objects, with SHA-256 ids.
//!
//! New objects wait in a folder of their own until they are all on disk. An object that has its name is therefore whole,
//! even after a power cut, and a save that fails leaves nothing behind. Several threads may add objects at once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use ai_sandbox_git::object::{self, BLOCK, CopyError, Form, Kind, loose_path};
use ai_sandbox_git::{HashKind, ObjectId, parse_id};
use ai_sandbox_support::At;
use bstr::ByteSlice;
use digest_io::IoWrapper;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::folder::{Folder, Status};
use crate::room::Measured;
use crate::workers::lock;

pub(crate) const HASH: HashKind = HashKind::Sha256;
/// Past this many new objects, flushing the whole file system is quicker than flushing each.
const MAX_FLUSHED_SINGLY: usize = 32;
/// Past this many objects of one group, opening the group is quicker than reaching each by its path.
const MAX_REACHED_BY_PATH: usize = 8;

pub(crate) struct Objects {
    folder: PathBuf,
    opened: Folder,
    incoming: PathBuf,
    /// The objects that have been added since the last were published or discarded.
    added: Mutex<HashMap<ObjectId, Place>>,
    /// The number of objects that have been given a place to wait in.
    claims: AtomicUsize,
    /// The bytes that the waiting objects take on disk, or would take if the disk had room.
    waiting_size: AtomicU64,
    /// The error that first showed the disk to be full. The save goes on, to find out how much room it needs.
    full_disk: Mutex<Option<io::Error>>,
    /// The number of streams so far, which gives each a name of its own.
    streams: AtomicU64,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The store has the object already, and it has been found to be sound.
    Stored,
    /// It waits directly in the folder for new objects. The first few do, which saves making and removing a group for each.
    WaitingAlone,
    /// It waits in a group, as in the store.
    WaitingInGroup,
}

impl Objects {
    /// The objects of a store. Only the holder of its lock may add any.
    pub fn in_store(store: &Path) -> Result<Self> {
        let folder = store.join("objects");
        Ok(Self {
            opened: Folder::at(&folder).at("open", &folder)?,
            folder,
            incoming: store.join("incoming"),
            added: Mutex::default(),
            claims: AtomicUsize::new(0),
            waiting_size: AtomicU64::new(0),
            full_disk: Mutex::default(),
            streams: AtomicU64::new(0),
        })
    }

    pub fn path(&self, id: ObjectId) -> PathBuf {
        let place = lock(&self.added).get(&id).copied();
        self.path_in(place.unwrap_or(Place::Stored), id)
    }

    fn path_in(&self, place: Place, id: ObjectId) -> PathBuf {
        match place {
            Place::Stored => self.folder.join(loose_path(id)),
            Place::WaitingAlone => self.incoming.join(id.to_string()),
            Place::WaitingInGroup => self.incoming.join(loose_path(id)),
        }
    }

    /// The status of the file of a published object.
    pub fn status(&self, id: ObjectId) -> io::Result<Status> {
        self.opened.status(loose_path(id))
    }

    /// Like [`Self::status`] for each of some objects whose ids have the same first byte.
    pub fn statuses_in_group(&self, ids: &[ObjectId]) -> Vec<Option<Status>> {
        if ids.len() <= MAX_REACHED_BY_PATH {
            return ids.iter().map(|id| self.status(*id).ok()).collect();
        }
        let group = self.opened.subfolder(group_name(ids[0].first_byte()));
        let mut hex = [0; 64];
        let status = |id: &ObjectId| {
            let name = &id.hex_to_buf(&mut hex)[2..];
            group.as_ref().ok()?.status(name).ok()
        };
        ids.iter().map(status).collect()
    }

    /// Every published object.
    pub fn all(&self) -> Vec<ObjectId> {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let mut ids = Vec::new();
        for group in entries(&self.folder) {
            for file in entries(&group.path()) {
                let name = [group.file_name(), file.file_name()].join("".as_ref());
                ids.extend(parse_id(name.as_encoded_bytes()));
            }
        }
        ids
    }

    /// Adds an object. A copy that the store has already is used only if it is sound.
    pub fn add(&self, kind: Kind, contents: &[u8]) -> Result<ObjectId> {
        let header = format!("{kind} {}\0", contents.len());
        let hash = Sha256::new_with_prefix(&header).chain_update(contents);
        let id = ObjectId::Sha256(hash.finalize().into());
        let plain = uncompressed(header.as_bytes(), contents);
        if !self.has_sound(id, plain.as_deref()) && self.claim(id) {
            let path = self.path(id);
            let mut out = Measured::create(&path)?;
            match plain {
                Some(bytes) => out.write_all(&bytes),
                None => object::write_loose(kind, contents, BufWriter::new(&mut out)),
            }
            .at("write", &path)?;
            self.count(out);
        }
        Ok(id)
    }

    /// Adds the first `size` bytes of a file that is too large to hold. The inner error is the source's.
    pub fn add_stream(&self, size: u64, source: impl Read) -> Result<io::Result<ObjectId>> {
        let number = self.streams.fetch_add(1, Relaxed);
        let path = self.incoming.join(format!("stream-{number}"));
        let mut out = Measured::create(&path)?;
        let buffered = BufWriter::new(&mut out);
        let id = match object::write(HASH, (Kind::Blob, size), source, Form::Loose, buffered) {
            Ok(id) => Ok(id),
            Err(CopyError::Read(error)) => Err(error),
            Err(CopyError::Write(error)) => return Err(error).at("write", &path),
        };
        if let Ok(id) = id
            && !self.has_sound(id, None)
            && self.claim(id)
        {
            self.count(out);
            if lock(&self.full_disk).is_none() {
                let new = self.path(id);
                fs::create_dir_all(new.with_file_name("")).at("create", &new)?;
                fs::rename(&path, &new).at("create", &new)?;
            }
        }
        let _ = fs::remove_file(&path);
        Ok(id)
    }

    /// Whether an undamaged copy of an object is stored or waiting. `expected` is what its file probably holds.
    pub fn has_sound(&self, id: ObjectId, expected: Option<&[u8]>) -> bool {
        if lock(&self.added).contains_key(&id) {
            return true;
        }
        let is_sound = match self.opened.contents(loose_path(id), BLOCK) {
            Ok(stored) if expected == Some(&stored) => true,
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            _ => self.copy(id, io::sink()).is_ok(),
        };
        if is_sound {
            lock(&self.added).entry(id).or_insert(Place::Stored);
        }
        is_sound
    }

    /// Whether it falls to this thread to write an object.
    fn claim(&self, id: ObjectId) -> bool {
        let mut added = lock(&self.added);
        if added.get(&id).is_some_and(|place| *place != Place::Stored) {
            return false;
        }
        if self.claims.fetch_add(1, Relaxed) < MAX_FLUSHED_SINGLY {
            added.insert(id, Place::WaitingAlone);
        } else {
            added.insert(id, Place::WaitingInGroup);
        }
        true
    }

    fn count(&self, written: Measured) {
        let size = written.length.next_multiple_of(BLOCK);
        self.waiting_size.fetch_add(size, Relaxed);
        if let Some(error) = written.full_disk {
            lock(&self.full_disk).get_or_insert(error);
        }
    }

    pub fn waiting_size(&self) -> u64 {
        self.waiting_size.load(Relaxed)
    }

    /// Fails if an object has found no room on the disk.
    pub fn check_room(&self) -> Result<()> {
        match lock(&self.full_disk).take() {
            Some(error) => Err(error).at("write in", self.folder.with_file_name("")),
            None => Ok(()),
        }
    }

    /// Deletes the waiting objects that are not `needed`.
    pub fn discard_all_but(&self, needed: &HashSet<ObjectId>) {
        lock(&self.added).retain(|id, place| {
            if *place == Place::Stored || needed.contains(id) {
                return true;
            }
            let path = self.path_in(*place, *id);
            let size = path.metadata().map_or(0, |file| file.len());
            (self.waiting_size).fetch_sub(size.next_multiple_of(BLOCK), Relaxed);
            fs::remove_file(path).is_err()
        });
    }

    /// Flushes the new objects to disk, and gives them their names.
    pub fn publish(&self) -> Result<()> {
        self.check_room()?;
        let mut waiting = Vec::from_iter(lock(&self.added).drain());
        waiting.retain(|(_, place)| *place != Place::Stored);
        if waiting.len() > MAX_FLUSHED_SINGLY {
            flush_file_system(&self.folder).at("flush", &self.folder)?;
        } else {
            for &(id, place) in &waiting {
                let path = self.path_in(place, id);
                let flushed = File::open(&path).and_then(|file| file.sync_data());
                flushed.at("flush", &path)?;
            }
        }
        let (mut groups, mut singles) = (BTreeMap::<u8, Vec<_>>::new(), Vec::new());
        for (id, place) in waiting {
            if place == Place::WaitingInGroup {
                groups.entry(id.first_byte()).or_default().push((id, place));
            } else {
                singles.push((id, place));
            }
        }
        for (first_byte, members) in groups {
            // A group that the store does not have yet moves in one step.
            let name = group_name(first_byte);
            if fs::rename(self.incoming.join(&name), self.folder.join(&name)).is_err() {
                singles.extend(members);
            }
        }
        for (id, place) in singles {
            let (old, new) = (self.path_in(place, id), self.path_in(Place::Stored, id));
            if fs::rename(&old, &new).is_err() {
                fs::create_dir_all(new.with_file_name("")).at("create", &new)?;
                fs::rename(&old, &new).at("create", &new)?;
            }
        }
        Ok(())
    }

    /// Deletes the objects that were never published, by this process or by one that was killed.
    pub fn discard_waiting(&self) {
        lock(&self.added).clear();
        lock(&self.full_disk).take();
        self.claims.store(0, Relaxed);
        self.waiting_size.store(0, Relaxed);
        // An empty folder stays for the next save, since freeing its block can mean waiting for the disk.
        let is_empty = fs::read_dir(&self.incoming).is_ok_and(|mut it| it.next().is_none());
        if !is_empty {
            let _ = fs::remove_dir_all(&self.incoming);
        }
    }

    /// Writes an object's contents to `out`, and checks them against its id. The inner error is the destination's.
    pub fn copy(&self, id: ObjectId, out: impl Write) -> Result<io::Result<()>> {
        let path = self.path(id);
        match object::read_loose(id, File::open(&path).at("read", &path)?, out) {
            Ok(()) => Ok(Ok(())),
            Err(CopyError::Write(error)) => Ok(Err(error)),
            Err(CopyError::Read(error)) => Err(error).at("read", path),
        }
    }

    pub fn read(&self, id: ObjectId) -> Result<Vec<u8>> {
        if let Some(contents) = self.read_uncompressed(id) {
            return Ok(contents);
        }
        let mut bytes = Vec::new();
        self.copy(id, &mut bytes)?.at("read", self.path(id))?;
        Ok(bytes)
    }

    /// The contents of a published object, if its file is sound and is one that [`uncompressed`] has made.
    /// This saves setting up a decompressor, which is most of what it costs to read a commit or a small tree.
    fn read_uncompressed(&self, id: ObjectId) -> Option<Vec<u8>> {
        let file = self.opened.contents(loose_path(id), BLOCK).ok()?;
        // The stream has seven bytes before the object, and a checksum of four after it.
        let object = file.get(7..file.len().checked_sub(4)?)?;
        let (header, contents) = object.split_at(object.find_byte(0)? + 1);
        if uncompressed(header, contents)? != file || Sha256::digest(object)[..] != *id.as_slice() {
            return None;
        }
        Some(contents.to_vec())
    }

    /// The first `limit` bytes of an object.
    pub fn read_start(&self, id: ObjectId, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; limit];
        let mut rest = &mut bytes[..];
        // A longer object fills the buffer, and is cut short there.
        let _ = self.copy(id, &mut rest)?;
        let length = limit - rest.len();
        bytes.truncate(length);
        Ok(bytes)
    }
}

/// The name of the folder for the objects whose ids have this first byte.
fn group_name(first_byte: u8) -> String {
    format!("{first_byte:02x}")
}

/// The id that the first `size` bytes of `source` have as a blob. A shorter source gives an id that no blob has.
pub(crate) fn blob_id(size: u64, source: impl Read) -> io::Result<ObjectId> {
    let mut hash = IoWrapper(Sha256::new_with_prefix(format!("blob {size}\0")));
    let capacity = size.clamp(1, 1 << 18) as usize;
    let mut source = BufReader::with_capacity(capacity, source.take(size));
    io::copy(&mut source, &mut hash)?;
    Ok(ObjectId::Sha256(hash.0.finalize().into()))
}

/// The file of an object that fits in one block, as a zlib stream with one stored block.
///
/// Compression would gain nothing here, and setting up a compressor takes longer than all else that is done for a small file.
fn uncompressed(header: &[u8], contents: &[u8]) -> Option<Vec<u8>> {
    if contents.len() as u64 >= BLOCK - 64 {
        return None;
    }
    let length = (header.len() + contents.len()) as u16;
    let mut checksum = adler2::Adler32::new();
    checksum.write_slice(header);
    checksum.write_slice(contents);
    let parts: [&[u8]; 6] = [
        &[0x78, 0x01, 0x01],
        &length.to_le_bytes(),
        &(!length).to_le_bytes(),
        header,
        contents,
        &checksum.checksum().to_be_bytes(),
    ];
    Some(parts.concat())
}

fn flush_file_system(folder: &Path) -> io::Result<()> {
    let folder = File::open(folder)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&folder)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    folder.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_object_with_any_damaged_byte_is_not_read() {
        let store = tempfile::tempdir().unwrap();
        fs::create_dir(store.path().join("objects")).unwrap();
        let objects = Objects::in_store(store.path()).unwrap();
        let id = objects.add(Kind::Blob, b"precious").unwrap();
        objects.publish().unwrap();
        assert_eq!(objects.read_uncompressed(id).unwrap(), b"precious");

        let sound = fs::read(objects.path(id)).unwrap();
        for at in 0..sound.len() {
            let mut damaged = sound.clone();
            damaged[at] ^= 1;
            fs::write(objects.path(id), damaged).unwrap();
            assert_eq!(objects.read_uncompressed(id), None, "byte {at}");
        }
        let other = uncompressed(b"blob 8\0", b"worthles").unwrap();
        fs::write(objects.path(id), other).unwrap();
        objects.read(id).unwrap_err();
    }
}
