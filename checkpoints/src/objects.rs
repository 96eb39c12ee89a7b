//! git's loose objects, with SHA-256 ids.
//!
//! New objects wait in a folder of their own until they are all on disk. An object that has its name is therefore whole,
//! even after a power cut, and a save that fails leaves nothing behind.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use sha2::{Digest, Sha256};

use crate::{At, Result};

pub(crate) type Id = [u8; 32];

/// A file takes at least this many bytes on disk, so a smaller one gains nothing from compression.
pub(crate) const BLOCK: u64 = 4096;
/// Past this many new objects, flushing the whole file system is quicker than flushing each.
const MAX_FLUSHED_SINGLY: usize = 32;

pub(crate) struct Objects {
    folder: PathBuf,
    incoming: PathBuf,
    waiting: HashSet<Id>,
    /// The bytes that the new objects take on disk.
    pub added: u64,
    /// Whether an object that is added again is first checked, and replaced if it is damaged.
    pub repairs: bool,
}

impl Objects {
    /// Only the holder of the store's lock may add objects.
    pub fn in_store(store: &Path) -> Self {
        Self {
            folder: store.join("objects"),
            incoming: store.join("incoming"),
            waiting: HashSet::new(),
            added: 0,
            repairs: false,
        }
    }

    pub fn path(&self, id: &Id) -> PathBuf {
        let name = hex::encode(id);
        if self.waiting.contains(id) {
            self.incoming.join(name)
        } else {
            self.folder.join(&name[..2]).join(&name[2..])
        }
    }

    /// Every stored object.
    pub fn all(&self) -> impl Iterator<Item = Id> + use<> {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        entries(&self.folder).flat_map(move |group| {
            entries(&group.path()).filter_map(move |file| {
                parse_id(&format!(
                    "{}{}",
                    group.file_name().display(),
                    file.file_name().display()
                ))
            })
        })
    }

    pub fn add(&mut self, kind: &str, bytes: &[u8]) -> Result<Id> {
        let size = bytes.len() as u64;
        let id = id_of(kind, bytes);
        if !self.has(&id) {
            let file = self.incoming.join(hex::encode(id));
            let mut out = self.create(&file, kind, size)?;
            out.write_all(bytes).at("write", &file)?;
            self.finish(out, &file, id)?;
        }
        Ok(id)
    }

    /// Adds the first `size` bytes of a file that is too large to hold. The inner error is the source's.
    pub fn add_stream(
        &mut self,
        size: u64,
        source: impl Read,
        mut on_progress: impl FnMut(u64),
    ) -> Result<io::Result<Id>> {
        let draft = self.incoming.join("stream");
        let (mut out, mut hasher) = (
            self.create(&draft, "blob", size)?,
            Sha256::new_with_prefix(header("blob", size)),
        );
        let (mut rest, mut buffer) = (source.take(size), vec![0; 1 << 18]);
        while rest.limit() > 0 {
            let part = match rest.read(&mut buffer) {
                Ok(0) => return Ok(Err(io::Error::other("it shrank while it was read"))),
                Ok(length) => &buffer[..length],
                Err(error) => return Ok(Err(error)),
            };
            hasher.update(part);
            out.write_all(part).at("write", &draft)?;
            on_progress(part.len() as u64);
        }
        let id = hasher.finalize().into();
        if !self.has(&id) {
            self.finish(out, &draft, id)?;
            fs::rename(&draft, self.path(&id)).at("rename", &draft)?;
        }
        Ok(Ok(id))
    }

    fn has(&self, id: &Id) -> bool {
        self.waiting.contains(id)
            || if self.repairs {
                self.copy(id, io::sink()).is_ok()
            } else {
                self.path(id).exists()
            }
    }

    fn create(&self, file: &Path, kind: &str, size: u64) -> Result<ZlibEncoder<BufWriter<File>>> {
        if self.waiting.is_empty() {
            fs::create_dir_all(&self.incoming).at("create", &self.incoming)?;
        }
        let level = if size < BLOCK - 64 {
            Compression::none()
        } else {
            Compression::fast()
        };
        let mut out = ZlibEncoder::new(
            BufWriter::new(File::create(file).at("create", file)?),
            level,
        );
        out.write_all(header(kind, size).as_bytes())
            .at("write", file)?;
        Ok(out)
    }

    fn finish(&mut self, mut out: ZlibEncoder<BufWriter<File>>, file: &Path, id: Id) -> Result<()> {
        out.try_finish()
            .and_then(|()| out.get_mut().flush())
            .at("write", file)?;
        self.added += out.total_out().next_multiple_of(BLOCK);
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
            let (draft, file) = (self.incoming.join(hex::encode(id)), self.path(&id));
            if !are_many {
                File::open(&draft)
                    .and_then(|draft| draft.sync_data())
                    .at("flush", &draft)?;
            }
            if groups.insert(id[0]) {
                fs::create_dir_all(file.with_file_name("")).at("create", &file)?;
            }
            fs::rename(&draft, &file).at("create", &file)?;
        }
        Ok(())
    }

    /// Deletes the objects that were never published, by this process or by one that was killed.
    pub fn discard_waiting(&mut self) {
        self.waiting.clear();
        let _ = fs::remove_dir_all(&self.incoming);
    }

    /// Writes an object's contents to `out`, and checks them against its id. The inner error is the destination's.
    pub fn copy(&self, id: &Id, mut out: impl Write) -> Result<io::Result<()>> {
        let file = self.path(id);
        let mut source = BufReader::new(ZlibDecoder::new(File::open(&file).at("read", &file)?));
        let mut header = Vec::new();
        source.read_until(0, &mut header).at("read", &file)?;
        let mut hasher = Sha256::new_with_prefix(header);
        while let part @ [_, ..] = source.fill_buf().at("read", &file)? {
            hasher.update(part);
            if let Err(error) = out.write_all(part) {
                return Ok(Err(error));
            }
            let length = part.len();
            source.consume(length);
        }
        if Id::from(hasher.finalize()) == *id {
            Ok(Ok(()))
        } else {
            self.damaged(id)
        }
    }

    pub fn read(&self, id: &Id) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(id, &mut bytes)?.at("read", self.path(id))?;
        Ok(bytes)
    }

    pub fn damaged<T>(&self, id: &Id) -> Result<T> {
        Err(io::Error::other("it is damaged")).at("read", self.path(id))
    }
}

pub(crate) fn id_of(kind: &str, bytes: &[u8]) -> Id {
    Sha256::new_with_prefix(header(kind, bytes.len() as u64))
        .chain_update(bytes)
        .finalize()
        .into()
}

pub(crate) fn parse_id(text: &str) -> Option<Id> {
    hex::decode(text.trim_end()).ok()?.try_into().ok()
}

fn header(kind: &str, size: u64) -> String {
    format!("{kind} {size}\0")
}

fn flush_file_system(folder: &Path) -> io::Result<()> {
    let folder = File::open(folder)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&folder)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    folder.sync_all()
}
