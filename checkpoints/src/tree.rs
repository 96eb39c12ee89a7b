//! A folder's entries, as a git tree.
//!
//! A tree has only two modes for a file and one for a folder, and may not hold `.git`. Any other entry therefore has its
//! mode in its name, as in `%600%.env`. One that was left out is an empty file, such as `%out%node_modules`.
//! For a large file that is kept beside the checkpoint, that file holds a description.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use ai_sandbox_git::ObjectId;
use ai_sandbox_git::object::{self, EntryKind, Kind, TreeEntry, TreeRefIter};
use ai_sandbox_support::{At, PathError};
use bstr::{ByteSlice, ByteVec};
use rustix::io::Errno;

use crate::Result;
use crate::objects::{HASH, Objects};

pub(crate) type Entries = BTreeMap<OsString, Entry>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    File {
        mode: u32,
        id: ObjectId,
    },
    Folder {
        mode: u32,
        id: ObjectId,
    },
    Link(ObjectId),
    /// A file that is kept beside the checkpoint, with the id of its description.
    Large(ObjectId),
    /// Something was there, and a restore leaves alone whatever is there then.
    LeftOut,
}

impl Objects {
    pub fn add_tree(&self, entries: Vec<(OsString, Entry)>) -> Result<ObjectId> {
        let mut records = Vec::with_capacity(entries.len());
        for (name, entry) in entries {
            let (kind, mode, oid) = match entry {
                Entry::File { mode, id } => (object::entry_kind(mode), Some(mode), id),
                Entry::Folder { mode, id } => (EntryKind::Tree, Some(mode), id),
                Entry::Link(id) => (EntryKind::Link, Some(0), id),
                Entry::Large(id) => (EntryKind::Blob, None, id),
                Entry::LeftOut => (EntryKind::Blob, None, self.add(Kind::Blob, b"")?),
            };
            let mut name = name.into_vec();
            let is_git = |start: &[u8]| start.eq_ignore_ascii_case(b".git");
            let is_reserved = name.starts_with(b"%") || name.get(..4).is_some_and(is_git);
            match mode {
                Some(mode) if mode == usual_mode(kind) && !is_reserved => {}
                Some(mode) => name.insert_str(0, format!("%{mode:o}%")),
                None => name.insert_str(0, "%out%"),
            }
            records.push(TreeEntry {
                mode: kind.into(),
                filename: name.into(),
                oid,
            });
        }
        self.add(Kind::Tree, &object::tree(records).at("list", ".")?)
    }

    pub fn tree(&self, id: ObjectId) -> Result<Entries> {
        match parse(&self.read(id)?) {
            Some(entries) => Ok(entries),
            None => Err(io::Error::other("it is damaged")).at("read", self.path(id)),
        }
    }

    /// The entries of a folder, and none for anything else.
    pub fn children(&self, entry: Option<Entry>) -> Result<Entries> {
        match entry {
            Some(Entry::Folder { id, .. }) => self.tree(id),
            _ => Ok(Entries::new()),
        }
    }

    /// The entry at `path`. What is below an entry that was left out counts as left out.
    pub fn find(&self, root: ObjectId, path: &Path) -> Result<Option<Entry>> {
        let mut entry = Some(Entry::Folder { mode: 0, id: root });
        for name in path {
            if entry != Some(Entry::LeftOut) {
                entry = self.children(entry)?.remove(name);
            }
        }
        Ok(entry)
    }

    /// The objects that a tree leads to, with the tree itself, apart from those that are `known`. A damaged tree leads nowhere.
    pub fn reachable(&self, id: ObjectId, known: &HashSet<ObjectId>) -> Result<HashSet<ObjectId>> {
        let (mut found, mut pending) = (HashSet::new(), vec![Entry::Folder { mode: 0, id }]);
        while let Some(entry) = pending.pop() {
            let id = match entry {
                Entry::File { id, .. } | Entry::Folder { id, .. } => id,
                Entry::Link(id) | Entry::Large(id) => id,
                Entry::LeftOut => HASH.empty_blob(),
            };
            if !known.contains(&id) && found.insert(id) {
                match self.children(Some(entry)) {
                    Err(error) if is_damage(&error) => {}
                    children => pending.extend(children?.into_values()),
                }
            }
        }
        Ok(found)
    }
}

/// Whether an error shows a file of the store to be damaged or missing. Any other error may pass.
pub(crate) fn is_damage(error: &PathError) -> bool {
    matches!(
        Errno::from_io_error(&error.source),
        None | Some(Errno::NOENT | Errno::NOTDIR | Errno::ISDIR | Errno::IO)
    )
}

/// Each name whose entries differ, with its entry on either side.
pub(crate) fn differing<'a>(
    old: &'a Entries,
    new: &'a Entries,
) -> impl Iterator<Item = (&'a OsStr, Option<Entry>, Option<Entry>)> {
    let added = new.keys().filter(|name| !old.contains_key(*name));
    let names = old.keys().chain(added).map(OsString::as_os_str);
    let entries = names.map(|name| (name, old.get(name).copied(), new.get(name).copied()));
    entries.filter(|(_, old, new)| old != new)
}

/// The mode that an entry of this kind has if its name gives none.
fn usual_mode(kind: EntryKind) -> u32 {
    match kind {
        EntryKind::Blob => 0o644,
        EntryKind::Link => 0,
        _ => 0o755,
    }
}

fn parse(tree: &[u8]) -> Option<Entries> {
    let mut entries = Entries::new();
    for record in TreeRefIter::from_bytes(tree, HASH) {
        let record = record.ok()?;
        let (kind, id) = (record.mode.kind(), record.oid.to_owned());
        let (mode, name) = match record.filename.strip_prefix(b"%") {
            None => (Some(usual_mode(kind)), record.filename.as_bytes()),
            Some(rest) => match rest.split_once_str("%")? {
                (b"out", name) => (None, name),
                (mode, name) => (
                    Some(u32::from_str_radix(mode.to_str().ok()?, 8).ok()?),
                    name,
                ),
            },
        };
        let entry = match (kind, mode) {
            (_, None) if id == HASH.empty_blob() => Entry::LeftOut,
            (_, None) => Entry::Large(id),
            (EntryKind::Tree, Some(mode)) => Entry::Folder { mode, id },
            (EntryKind::Link, _) => Entry::Link(id),
            (_, Some(mode)) => Entry::File { mode, id },
        };
        if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') {
            return None;
        }
        entries.insert(OsStr::from_bytes(name).to_owned(), entry);
    }
    Some(entries)
}
