//! The store's loose objects, with SHA-256 ids.
//!
//! New objects wait in a folder of their own until they are all on disk. An object that has its name is therefore whole,
//! even after a power cut, and a save that fails leaves nothing behind. Several threads may add objects at once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ai_sandbox_git::object::{self, BLOCK, CopyError, Form, Kind, loose_path};
use ai_sandbox_git::{HashKind, ObjectId, parse_id};
use ai_sandbox_support::At;
use digest_io::IoWrapper;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::folder::{Folder, Status};
use crate::room::Measured;
use crate::workers::lock;

pub(crate) const HASH: HashKind = HashKind::Sha256;
/// Past this many new objects, flushing the whole file system is quicker than flushing each.
const MAX_FLUSHED_SINGLY: usize = 32;

pub(crate) struct Objects {
    folder: PathBuf,
    opened: Folder,
    incoming: PathBuf,
    /// The objects that have been added since the last were published or discarded.
    added: Mutex<HashMap<ObjectId, Place>>,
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
    Waiting,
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
            waiting_size: AtomicU64::new(0),
            full_disk: Mutex::default(),
            streams: AtomicU64::new(0),
        })
    }

    pub fn path(&self, id: ObjectId) -> PathBuf {
        match lock(&self.added).get(&id) {
            Some(Place::Waiting) => self.incoming.join(loose_path(id)),
            _ => self.folder.join(loose_path(id)),
        }
    }

    /// The status of the file of a published object.
    pub fn status(&self, id: ObjectId) -> io::Result<Status> {
        self.opened.status(loose_path(id))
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
            let path = self.incoming.join(loose_path(id));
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
        lock(&self.added).insert(id, Place::Waiting) != Some(Place::Waiting)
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
            let path = self.incoming.join(loose_path(*id));
            let size = path.metadata().map_or(0, |file| file.len());
            (self.waiting_size).fetch_sub(size.next_multiple_of(BLOCK), Relaxed);
            fs::remove_file(path).is_err()
        });
    }

    /// Flushes the new objects to disk, and gives them their names.
    pub fn publish(&self) -> Result<()> {
        self.check_room()?;
        let mut groups = BTreeMap::<u8, Vec<PathBuf>>::new();
        for (id, place) in lock(&self.added).drain() {
            if place == Place::Waiting {
                let group = groups.entry(id.first_byte()).or_default();
                group.push(loose_path(id));
            }
        }
        if groups.values().flatten().count() > MAX_FLUSHED_SINGLY {
            flush_file_system(&self.folder).at("flush", &self.folder)?;
        } else {
            for name in groups.values().flatten() {
                let path = self.incoming.join(name);
                let flushed = File::open(&path).and_then(|file| file.sync_data());
                flushed.at("flush", &path)?;
            }
        }
        let give_name = |name: &Path| {
            let new = self.folder.join(name);
            fs::rename(self.incoming.join(name), &new).at("create", &new)
        };
        for (first_byte, names) in groups {
            // A group that the store does not have yet moves in one step.
            if give_name(format!("{first_byte:02x}").as_ref()).is_err() {
                names.iter().try_for_each(|name| give_name(name))?;
            }
        }
        Ok(())
    }

    /// Deletes the objects that were never published, by this process or by one that was killed.
    pub fn discard_waiting(&self) {
        lock(&self.added).clear();
        lock(&self.full_disk).take();
        self.waiting_size.store(0, Relaxed);
        let _ = fs::remove_dir_all(&self.incoming);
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
        let mut bytes = Vec::new();
        self.copy(id, &mut bytes)?.at("read", self.path(id))?;
        Ok(bytes)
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
