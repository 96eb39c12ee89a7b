//! Adds objects to a repository, all of them or none.
//!
//! git's own commands write through temporary files, and leave them behind when the disk fills or
//! they are killed. Here nothing has a name until every object is whole.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_support::Draft;

use super::pack::Pack;
use super::{CopyError, EntryKind, Form, Kind, TreeEntry, loose_path, publish, read_only_draft};
use crate::{HashKind, ObjectId};

/// More objects than this go into one pack. Each loose one keeps a file open until the end.
const MAX_LOOSE: usize = 100;

/// The kind and id of each file in a tree, by its path.
pub type Files = BTreeMap<PathBuf, (EntryKind, ObjectId)>;

/// Objects that are not yet part of the repository.
pub struct Batch<'a> {
    /// The repository's folder `objects`.
    folder: &'a File,
    hash: HashKind,
    storage: Storage<'a>,
}

enum Storage<'a> {
    Loose(Vec<(ObjectId, Draft<'a>)>),
    Packed(Pack<'a>),
}

impl<'a> Batch<'a> {
    /// Starts a batch of about `expected` objects in a repository's open folder `objects`.
    pub fn new(folder: &'a File, hash: HashKind, expected: usize) -> io::Result<Self> {
        let storage = if expected > MAX_LOOSE {
            Storage::Packed(Pack::new(folder, hash)?)
        } else {
            Storage::Loose(Vec::new())
        };
        Ok(Self {
            folder,
            hash,
            storage,
        })
    }

    pub fn add(&mut self, kind: Kind, contents: &[u8]) -> io::Result<ObjectId> {
        self.copy(kind, contents.len() as u64, contents)
            .map_err(|(CopyError::Read(error) | CopyError::Write(error))| error)
    }

    /// Adds the first `size` bytes of `source`.
    pub fn copy(
        &mut self,
        kind: Kind,
        size: u64,
        source: impl Read,
    ) -> Result<ObjectId, CopyError> {
        match &mut self.storage {
            Storage::Packed(pack) => pack.add(kind, size, source),
            Storage::Loose(drafts) => {
                let (draft, file) = read_only_draft(self.folder)?;
                let id = super::write(self.hash, (kind, size), source, Form::Loose, file)?;
                drafts.push((id, draft));
                Ok(id)
            }
        }
    }

    /// Adds a tree for each folder of `files`, and returns that of the root.
    pub fn add_tree(&mut self, files: Files) -> io::Result<ObjectId> {
        // A folder sorts before all that is in it, so the last one never has a subfolder left to write.
        let mut folders = BTreeMap::new();
        for (path, (kind, id)) in files {
            enter(&mut folders, &path, kind, id);
        }
        while let Some((path, entries)) = folders.pop_last() {
            let id = self.add(Kind::Tree, &super::tree(entries)?)?;
            if path.as_os_str().is_empty() {
                return Ok(id);
            }
            enter(&mut folders, &path, EntryKind::Tree, id);
        }
        self.add(Kind::Tree, b"")
    }

    /// Gives every object its name. One that is there already has the same contents, and stays.
    pub fn publish(self) -> io::Result<()> {
        match self.storage {
            Storage::Packed(pack) => pack.publish(),
            Storage::Loose(drafts) => drafts
                .into_iter()
                .try_for_each(|(id, draft)| publish(self.folder, draft, &loose_path(id))),
        }
    }
}

/// Adds `path` to the entries of its folder.
fn enter(
    folders: &mut BTreeMap<PathBuf, Vec<TreeEntry>>,
    path: &Path,
    kind: EntryKind,
    oid: ObjectId,
) {
    let folder = path.parent().unwrap_or(path);
    let name = path.file_name().map_or(&[][..], OsStr::as_bytes);
    folders.entry(folder.into()).or_default().push(TreeEntry {
        mode: kind.into(),
        filename: name.into(),
        oid,
    });
}
