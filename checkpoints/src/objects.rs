//! The store's loose objects, with SHA-256 ids.
//!
//! New objects wait in a folder of their own until they are all on disk. An object that has its name is therefore whole,
//! even after a power cut, and a save that fails leaves nothing behind.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use ai_sandbox_git::object::{self, BLOCK, CopyError, Form, Kind, loose_path};
use ai_sandbox_git::{HashKind, ObjectId, parse_id};
use ai_sandbox_support::At;

use crate::Result;

pub(crate) const HASH: HashKind = HashKind::Sha256;
/// Past this many new objects, flushing the whole file system is quicker than flushing each.
const MAX_FLUSHED_SINGLY: usize = 32;

pub(crate) struct Objects {
    folder: PathBuf,
    incoming: PathBuf,
    waiting: HashSet<ObjectId>,
    /// The bytes that the new objects take on disk.
    pub added: u64,
    /// Whether an object that is added again is first checked, and replaced if it is damaged.
    pub repairs: bool,
}

impl Objects {
    /// The objects of a store. Only the holder of its lock may add any.
    pub fn in_store(store: &Path) -> Self {
        Self {
            folder: store.join("objects"),
            incoming: store.join("incoming"),
            waiting: HashSet::new(),
            added: 0,
            repairs: false,
        }
    }

    pub fn path(&self, id: ObjectId) -> PathBuf {
        if self.waiting.contains(&id) {
            self.incoming.join(id.to_string())
        } else {
            self.folder.join(loose_path(id))
        }
    }

    /// Every stored object.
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

    pub fn add(&mut self, kind: Kind, contents: &[u8]) -> Result<ObjectId> {
        let id = object::id_of(HASH, kind, contents).at("write in", &self.folder)?;
        if !self.has(id) {
            let path = self.incoming.join(id.to_string());
            let file = self.create(&path)?;
            object::write_loose(kind, contents, BufWriter::new(&file)).at("write", &path)?;
            self.count(id, &file)?;
        }
        Ok(id)
    }

    /// Adds the first `size` bytes of a file that is too large to hold. The inner error is the source's.
    pub fn add_stream(&mut self, size: u64, source: impl Read) -> Result<io::Result<ObjectId>> {
        let path = self.incoming.join("stream");
        let file = self.create(&path)?;
        let out = BufWriter::new(&file);
        let id = match object::write(HASH, (Kind::Blob, size), source, Form::Loose, out) {
            Ok(id) => id,
            Err(CopyError::Read(error)) => return Ok(Err(error)),
            Err(CopyError::Write(error)) => return Err(error).at("write", &path),
        };
        if !self.has(id) {
            self.count(id, &file)?;
            fs::rename(&path, self.path(id)).at("rename", &path)?;
        }
        Ok(Ok(id))
    }

    fn has(&self, id: ObjectId) -> bool {
        if self.waiting.contains(&id) {
            true
        } else if self.repairs {
            self.copy(id, io::sink()).is_ok()
        } else {
            self.path(id).exists()
        }
    }

    fn create(&self, path: &Path) -> Result<File> {
        if self.waiting.is_empty() {
            fs::create_dir_all(&self.incoming).at("create", &self.incoming)?;
        }
        File::create(path).at("create", path)
    }

    /// Notes a new object, which is in `file`.
    fn count(&mut self, id: ObjectId, file: &File) -> Result<()> {
        let size = file.metadata().at("write in", &self.incoming)?.len();
        self.added += size.next_multiple_of(BLOCK);
        self.waiting.insert(id);
        Ok(())
    }

    /// Flushes the new objects to disk, and gives them their names.
    pub fn publish(&mut self) -> Result<()> {
        let are_many = self.waiting.len() > MAX_FLUSHED_SINGLY;
        if are_many {
            flush_file_system(&self.folder).at("flush", &self.folder)?;
        }
        let mut groups = HashSet::new();
        for id in std::mem::take(&mut self.waiting) {
            let (old, new) = (self.incoming.join(id.to_string()), self.path(id));
            if !are_many {
                let file = File::open(&old).at("flush", &old)?;
                file.sync_data().at("flush", &old)?;
            }
            if groups.insert(id.first_byte()) {
                fs::create_dir_all(new.with_file_name("")).at("create", &new)?;
            }
            fs::rename(&old, &new).at("create", &new)?;
        }
        Ok(())
    }

    /// Deletes the objects that were never published, by this process or by one that was killed.
    pub fn discard_waiting(&mut self) {
        self.waiting.clear();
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
}

fn flush_file_system(folder: &Path) -> io::Result<()> {
    let folder = File::open(folder)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&folder)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    folder.sync_all()
}
