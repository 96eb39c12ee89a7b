//! A folder's entries, as a git tree.
//!
//! A tree has only two modes for a file and one for a folder, and may not hold `.git`. Any other entry therefore has its
//! mode in its name, as in `%600%.env`. One that was left out is an empty file, such as `%out%node_modules`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use crate::Result;
use crate::objects::{Id, Objects};

pub(crate) type Entries = BTreeMap<OsString, Entry>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    File {
        mode: u32,
        id: Id,
    },
    Folder {
        mode: u32,
        id: Id,
    },
    Link(Id),
    /// Something was there, and a restore leaves alone whatever is there then.
    LeftOut,
}

impl Objects {
    pub fn add_tree<'a>(
        &mut self,
        entries: impl IntoIterator<Item = (&'a OsStr, Entry)>,
    ) -> Result<Id> {
        let mut records = Vec::new();
        for (name, entry) in entries {
            let (kind, mode, usual, id) = match entry {
                Entry::File { mode, id } if mode & 0o100 == 0 => ("100644 ", Some(mode), 0o644, id),
                Entry::File { mode, id } => ("100755 ", Some(mode), 0o755, id),
                Entry::Folder { mode, id } => ("40000 ", Some(mode), 0o755, id),
                Entry::Link(id) => ("120000 ", Some(0), 0, id),
                Entry::LeftOut => ("100644 ", None, 0, self.add("blob", b"")?),
            };
            let name = name.as_bytes();
            let is_reserved = name.starts_with(b"%")
                || name
                    .get(..4)
                    .is_some_and(|start| start.eq_ignore_ascii_case(b".git"));
            let prefix = match mode {
                Some(mode) if mode == usual && !is_reserved => String::new(),
                Some(mode) => format!("%{mode:o}%"),
                None => "%out%".to_owned(),
            };
            // git sorts a folder as if its name ended in a slash.
            let end: &[u8] = if matches!(entry, Entry::Folder { .. }) {
                b"/"
            } else {
                b"\0"
            };
            records.push(([prefix.as_bytes(), name, end].concat(), kind, id));
        }
        records.sort_unstable();
        let mut tree = Vec::new();
        for (name, kind, id) in &records {
            [kind.as_bytes(), &name[..name.len() - 1], b"\0", id]
                .iter()
                .for_each(|part| tree.extend_from_slice(part));
        }
        self.add("tree", &tree)
    }

    pub fn tree(&self, id: &Id) -> Result<Entries> {
        parse(&self.read(id)?).map_or_else(|| self.damaged(id), Ok)
    }

    /// The entries of a folder, and none for anything else.
    pub fn children(&self, entry: Option<Entry>) -> Result<Entries> {
        match entry {
            Some(Entry::Folder { id, .. }) => self.tree(&id),
            _ => Ok(Entries::new()),
        }
    }

    /// What is below an entry that was left out counts as left out.
    pub fn find(&self, root: Id, path: &Path) -> Result<Option<Entry>> {
        path.iter().try_fold(
            Some(Entry::Folder { mode: 0, id: root }),
            |folder, name| match folder {
                Some(Entry::LeftOut) => Ok(folder),
                _ => Ok(self.children(folder)?.remove(name)),
            },
        )
    }
}

/// Each name whose entries differ, with its entry on either side.
pub(crate) fn differing<'a>(
    old: &'a Entries,
    new: &'a Entries,
) -> impl Iterator<Item = (&'a OsStr, Option<Entry>, Option<Entry>)> {
    let names = old
        .keys()
        .chain(new.keys().filter(|name| !old.contains_key(*name)));
    names
        .map(|name| {
            (
                name.as_os_str(),
                old.get(name).copied(),
                new.get(name).copied(),
            )
        })
        .filter(|(_, old, new)| old != new)
}

fn parse(mut rest: &[u8]) -> Option<Entries> {
    let mut entries = Entries::new();
    while !rest.is_empty() {
        let (head, tail) = rest.split_once_str("\0")?;
        let ((kind, name), (&id, tail)) = (head.split_once_str(" ")?, tail.split_first_chunk()?);
        let (prefix, name) = match name.strip_prefix(b"%") {
            Some(name) => name.split_once_str("%")?,
            None => (
                if kind == b"100644" {
                    &b"644"[..]
                } else {
                    b"755"
                },
                name,
            ),
        };
        let mode = || u32::from_str_radix(prefix.to_str().ok()?, 8).ok();
        let entry = match kind {
            _ if prefix == b"out" => Entry::LeftOut,
            b"40000" => Entry::Folder { mode: mode()?, id },
            b"120000" => Entry::Link(id),
            _ => Entry::File { mode: mode()?, id },
        };
        if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') {
            return None;
        }
        entries.insert(OsStr::from_bytes(name).to_owned(), entry);
        rest = tail;
    }
    Some(entries)
}
