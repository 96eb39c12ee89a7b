//! Stores the files that a survey has listed, and a tree for each folder.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind::NotFound, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::ObjectId;
use ai_sandbox_git::object::Kind;
use ai_sandbox_support::{PathError, clock};
use rustix::fs::FileType;

use crate::Result;
use crate::cache::Cache;
use crate::folder::{Folder, Status};
use crate::objects::Objects;
use crate::progress::{Counted, Progress};
use crate::survey::{LeftOut, Listing, MAX_DEPTH, Node, Reason};
use crate::tree::Entry;

/// The largest file that is read into memory, in bytes. A larger one is streamed.
const MAX_HELD: u64 = 8 << 20;
/// How often, in one snapshot, a folder of git's is read again because its names changed meanwhile.
const MAX_RETRIES: u32 = 20;

pub(crate) struct Snapshot<'a> {
    objects: &'a mut Objects,
    cache: &'a mut Cache,
    progress: Progress,
    /// The most that the snapshot may add, in bytes, even if files grow after the survey.
    room: u64,
    /// The entry that is being stored, from the root.
    path: PathBuf,
    left_out: Vec<LeftOut>,
    retries: u32,
    /// Whether git's locks and unfinished objects are stored too, so that a restore may delete them.
    pub keeps_temporary_files: bool,
    /// Where `path` is in the folder of git's that is being stored.
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A folder with a `HEAD`.
    Top,
    /// A folder such as `refs`, in which only git writes.
    Internal,
    /// Any other, such as a working tree inside a bare clone.
    Other,
}

impl Place {
    /// The place of the subfolder `name`, whose entries are `names`.
    fn below(self, name: &OsStr, names: &[OsString]) -> Self {
        match (self, name.as_bytes()) {
            (Self::Internal, _)
            | (Self::Top, b"info" | b"logs" | b"objects" | b"refs" | b"reftable") => Self::Internal,
            _ if names.iter().any(|name| name == "HEAD") => Self::Top,
            _ => Self::Other,
        }
    }

    /// Whether an entry is a lock or an unfinished object of git's. A lock would stop git in the restored repository.
    fn is_temporary(self, name: &[u8], path: &Path) -> bool {
        const LOCKED: [&[u8]; 6] = [
            b"config",
            b"gc.",
            b"index",
            b"next-index",
            b"packed-refs",
            b"shallow",
        ];
        match (self, name.strip_suffix(b".lock")) {
            (Self::Top, Some(file)) => {
                LOCKED.iter().any(|start| file.starts_with(start))
                    || !file.iter().any(u8::is_ascii_lowercase)
            }
            (Self::Internal, Some(_)) => true,
            (Self::Internal, None) => {
                (name.starts_with(b"tmp_") || name.starts_with(b".tmp-"))
                    && path.iter().any(|part| part == "objects")
                    && !path.iter().any(|part| part == "refs")
            }
            _ => false,
        }
    }
}

/// Why an entry has not been stored.
enum Fault {
    /// The store cannot be written, which ends the snapshot.
    Store(PathError),
    /// Only this entry is left out.
    Entry(Reason),
}

impl From<PathError> for Fault {
    fn from(error: PathError) -> Self {
        Self::Store(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Entry(Reason::Unreadable(error))
    }
}

impl<'a> Snapshot<'a> {
    pub fn new(
        objects: &'a mut Objects,
        cache: &'a mut Cache,
        progress: Progress,
        room: u64,
    ) -> Self {
        Self {
            objects,
            cache,
            progress,
            room,
            path: PathBuf::new(),
            left_out: Vec::new(),
            retries: 0,
            keeps_temporary_files: false,
            place: Place::Other,
        }
    }

    /// Stores the workspace. Returns its tree, and what has been left out.
    pub fn take(mut self, root: &Folder, surveyed: Node) -> Result<(ObjectId, Vec<LeftOut>)> {
        let tree = match surveyed {
            Node::Folder(_, listing) => self.folder(root, listing)?,
            _ => self.repository(root).map_err(|fault| match fault {
                Fault::Store(error) => error,
                Fault::Entry(reason) => PathError::new("read", ".", io::Error::other(reason)),
            })?,
        };
        Ok((tree, self.left_out))
    }

    fn folder(&mut self, folder: &Folder, listing: Listing) -> Result<ObjectId> {
        let mut entries = Vec::with_capacity(listing.len());
        for (name, node) in listing {
            entries.extend(self.entry(folder, &name, node)?.map(|entry| (name, entry)));
        }
        self.objects.add_tree(entries)
    }

    /// Stores a folder in which git may be writing, so that the copy is a sound repository.
    ///
    /// git writes an object before anything that names it, and packs a ref or an object before it deletes the loose one.
    /// So each entry is looked at only when its turn comes, and the turns are in the opposite order.
    fn repository(&mut self, folder: &Folder) -> Result<ObjectId, Fault> {
        let mut names = folder.names()?;
        let outer = self.place;
        self.place = outer.below(self.path.file_name().unwrap_or_default(), &names);
        names.retain(|name| {
            self.keeps_temporary_files || !self.place.is_temporary(name.as_bytes(), &self.path)
        });
        names.sort_by_key(|name| match name.as_bytes() {
            b"info" | b"multi-pack-index" => 0,
            b"packed-refs" => 2,
            b"objects" | b"pack" => 3,
            _ => 1,
        });
        let (mut entries, noted) = (Vec::with_capacity(names.len()), self.left_out.len());
        for name in &names {
            let node = match folder.status(name) {
                Ok(status) if status.kind != FileType::Directory => Node::File(status),
                Ok(status) if self.path.iter().count() < MAX_DEPTH => Node::Repository(status.mode),
                Ok(_) => Node::LeftOut(Reason::TooDeep),
                Err(error) => Node::LeftOut(Reason::Unreadable(error)),
            };
            if let Some(entry) = self.entry(folder, name, node)? {
                entries.push((name.clone(), entry));
            }
        }
        self.place = outer;
        // A pack or a table of refs that has gone has been replaced by one that was not listed.
        let now = folder.names().unwrap_or_default();
        let is_new = |name| is_named_by_others(name) && !names.contains(name);
        if (entries.len() < names.len() || now.iter().any(is_new)) && self.retries < MAX_RETRIES {
            self.retries += 1;
            self.left_out.truncate(noted);
            return self.repository(folder);
        }
        Ok(self.objects.add_tree(entries)?)
    }

    /// Stores one entry of a folder. `None` if it has been deleted meanwhile.
    fn entry(&mut self, parent: &Folder, name: &OsStr, node: Node) -> Result<Option<Entry>> {
        self.path.push(name);
        let entry = match self.store(parent, name, node) {
            Ok(entry) => Some(entry),
            Err(Fault::Store(error)) => return Err(error),
            Err(Fault::Entry(Reason::Unreadable(error))) if error.kind() == NotFound => None,
            Err(Fault::Entry(reason)) => {
                let path = self.path.clone();
                self.left_out.push(LeftOut { path, reason });
                Some(Entry::LeftOut)
            }
        };
        self.path.pop();
        Ok(entry)
    }

    fn store(&mut self, parent: &Folder, name: &OsStr, node: Node) -> Result<Entry, Fault> {
        Ok(match node {
            Node::Rebuildable => Entry::LeftOut,
            Node::LeftOut(reason) => return Err(Fault::Entry(reason)),
            Node::Folder(mode, listing) => {
                let id = self.folder(&parent.subfolder(name)?, listing)?;
                Entry::Folder { mode, id }
            }
            Node::Repository(mode) => {
                let id = self.repository(&parent.subfolder(name)?)?;
                Entry::Folder { mode, id }
            }
            Node::File(status) if status.kind == FileType::Symlink => {
                let target = parent.link(name)?;
                Entry::Link(self.objects.add(Kind::Blob, target.as_bytes())?)
            }
            Node::File(status @ Status { mode, .. }) if status.kind == FileType::RegularFile => {
                let id = match self.cache.get(&self.path, &status) {
                    Some(id) => id,
                    None => self.read(parent, name)?,
                };
                Entry::File { mode, id }
            }
            Node::File(_) => return Err(Fault::Entry(Reason::Special)),
        })
    }

    fn read(&mut self, parent: &Folder, name: &OsStr) -> Result<ObjectId, Fault> {
        let read_at = clock::now();
        let (file, status) = parent.file(name)?;
        if status.size > self.room.saturating_sub(self.objects.added) {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge).into());
        }
        let id = if status.size > MAX_HELD {
            let source = Counted(&file, &mut self.progress);
            self.objects.add_stream(status.size, source)??
        } else {
            let mut bytes = Vec::with_capacity(status.size as usize);
            file.take(status.size).read_to_end(&mut bytes)?;
            self.progress.add(0, status.size);
            self.objects.add(Kind::Blob, &bytes)?
        };
        self.progress.add(1, 0);
        // If the file has changed while it was read, it has another status next time.
        self.cache.insert(&self.path, &status, id, read_at);
        Ok(id)
    }
}

/// Whether other files in a folder of git's could name the one with this name.
fn is_named_by_others(name: &OsString) -> bool {
    let name = name.as_bytes();
    name.ends_with(b".ref")
        || name.ends_with(b".graph")
        || name.starts_with(b"sharedindex.")
        || name == b"packed-refs"
}
