//! Stores the files that a survey has listed, and a tree for each folder.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::FileType;

use crate::cache::Cache;
use crate::folder::{Folder, Status};
use crate::objects::{Id, Objects};
use crate::progress::Progress;
use crate::survey::{LeftOut, Listing, MAX_DEPTH, Node, Reason};
use crate::tree::Entry;
use crate::{At, Result};

/// In bytes. A larger file is streamed.
const MAX_HELD: u64 = 8 << 20;
/// How often, in one snapshot, a folder of git's is read again because its names changed meanwhile.
const MAX_RETRIES: u32 = 20;

pub(crate) struct Snapshot<'a> {
    objects: &'a mut Objects,
    cache: &'a mut Cache,
    progress: Progress,
    /// In bytes. No file that grows after the survey may take the snapshot past this.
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

    /// A lock would stop git in the restored repository.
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

/// The outer error is the store's, and ends the snapshot. The inner one leaves out one entry.
type Stored = Result<Result<Entry, Reason>>;

impl From<io::Error> for Reason {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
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

    pub fn take(mut self, root: &Folder, surveyed: Node) -> Result<(Id, Vec<LeftOut>)> {
        let tree = match surveyed {
            Node::Folder(_, listing) => self.folder(root, listing)?,
            _ => self.repository(root)?.at("read", ".")?,
        };
        Ok((tree, self.left_out))
    }

    fn folder(&mut self, folder: &Folder, listing: Listing) -> Result<Id> {
        let mut entries = Vec::with_capacity(listing.len());
        for (name, node) in listing {
            entries.extend(self.entry(folder, &name, node)?.map(|entry| (name, entry)));
        }
        self.objects.add_tree(
            entries
                .iter()
                .map(|(name, entry)| (name.as_os_str(), *entry)),
        )
    }

    /// Stores a folder in which git may be writing, so that the copy is a sound repository.
    ///
    /// git writes an object before anything that names it, and packs a ref or an object before it deletes the loose one.
    /// So each entry is looked at only when its turn comes, and the turns are in the opposite order.
    fn repository(&mut self, folder: &Folder) -> Result<io::Result<Id>> {
        let mut names = match folder.names() {
            Ok(names) => names,
            Err(error) => return Ok(Err(error)),
        };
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
                Err(error) => Node::LeftOut(error.into()),
            };
            entries.extend(
                self.entry(folder, name, node)?
                    .map(|entry| (name.as_os_str(), entry)),
            );
        }
        self.place = outer;
        // A pack or a table of refs that has gone has been replaced by one that was not listed.
        if (entries.len() < names.len() || has_new(&names, folder)) && self.retries < MAX_RETRIES {
            self.retries += 1;
            self.left_out.truncate(noted);
            return self.repository(folder);
        }
        self.objects.add_tree(entries).map(Ok)
    }

    /// `None` if it has been deleted meanwhile.
    fn entry(&mut self, parent: &Folder, name: &OsStr, node: Node) -> Result<Option<Entry>> {
        self.path.push(name);
        let entry = match self.store(parent, name, node)? {
            Ok(entry) => Some(entry),
            Err(Reason::Unreadable(error)) if error.kind() == io::ErrorKind::NotFound => None,
            Err(reason) => {
                self.left_out.push(LeftOut {
                    path: self.path.clone(),
                    reason,
                });
                Some(Entry::LeftOut)
            }
        };
        self.path.pop();
        Ok(entry)
    }

    fn store(&mut self, parent: &Folder, name: &OsStr, node: Node) -> Stored {
        let (mode, id) = match node {
            Node::Rebuildable => return Ok(Ok(Entry::LeftOut)),
            Node::LeftOut(reason) => return Ok(Err(reason)),
            Node::File(status) => return self.file(parent, name, status),
            Node::Folder(mode, listing) => (
                mode,
                within(parent.subfolder(name), |folder| {
                    self.folder(&folder, listing).map(Ok)
                })?,
            ),
            Node::Repository(mode) => (
                mode,
                within(parent.subfolder(name), |folder| self.repository(&folder))?,
            ),
        };
        Ok(id
            .map(|id| Entry::Folder { mode, id })
            .map_err(Reason::from))
    }

    fn file(&mut self, parent: &Folder, name: &OsStr, status: Status) -> Stored {
        let id = match status.kind {
            FileType::Symlink => {
                let id = within(parent.link(name), |target| {
                    self.objects.add("blob", target.as_bytes()).map(Ok)
                })?;
                return Ok(id.map(Entry::Link).map_err(Reason::from));
            }
            FileType::RegularFile => match self.cache.get(&self.path, &status) {
                Some(id) => Ok(id),
                None => self.read(parent, name)?,
            },
            _ => return Ok(Err(Reason::Special)),
        };
        Ok(id
            .map(|id| Entry::File {
                mode: status.mode,
                id,
            })
            .map_err(Reason::from))
    }

    fn read(&mut self, parent: &Folder, name: &OsStr) -> Result<io::Result<Id>> {
        let read_at = SystemTime::now();
        within(parent.file(name), |(file, status)| {
            let id = if status.size > self.room.saturating_sub(self.objects.added) {
                Err(io::ErrorKind::FileTooLarge.into())
            } else if status.size > MAX_HELD {
                self.objects
                    .add_stream(status.size, &file, |bytes| self.progress.add(0, bytes))?
            } else {
                let mut bytes = Vec::with_capacity(status.size as usize);
                self.progress.add(0, status.size);
                within((&file).take(status.size).read_to_end(&mut bytes), |_| {
                    self.objects.add("blob", &bytes).map(Ok)
                })?
            };
            self.progress.add(1, 0);
            // If the file has changed while it was read, it has another status next time.
            Ok(id.inspect(|id| self.cache.insert(&self.path, &status, *id, read_at)))
        })
    }
}

/// Goes on with what has been read from the workspace, or passes that error on as the inner one.
fn within<T>(
    read: io::Result<T>,
    store: impl FnOnce(T) -> Result<io::Result<Id>>,
) -> Result<io::Result<Id>> {
    read.map_or_else(|error| Ok(Err(error)), store)
}

/// Whether a folder has gained a file that the others could name.
fn has_new(before: &[OsString], folder: &Folder) -> bool {
    let is_named = |name: &OsString| {
        name.as_bytes().ends_with(b".ref")
            || name.as_bytes().ends_with(b".graph")
            || name.as_bytes().starts_with(b"sharedindex.")
            || name == "packed-refs"
    };
    folder
        .names()
        .unwrap_or_default()
        .iter()
        .any(|name| is_named(name) && !before.contains(name))
}
