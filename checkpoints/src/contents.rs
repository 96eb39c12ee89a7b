//! One stored file, for a person to read or for a merge.

use std::time::Duration;

use similar::{DiffOp, TextDiff, TextMerge};

use crate::Result;
use crate::objects::Objects;
use crate::tree::Entry;

/// The largest file that is read as a whole, in bytes.
const MAX_SIZE: usize = 8 << 20;
/// How long the search for the smallest difference between two files may take. After that, a larger one will do.
const PATIENCE: Duration = Duration::from_millis(200);

/// What a checkpoint has at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// There is nothing, or a folder.
    Absent,
    File {
        mode: u32,
        bytes: Vec<u8>,
    },
    /// A symbolic link, with its target.
    Link(Vec<u8>),
    /// A file that is too large to read, with a text that differs whenever its bytes do.
    Large(String),
}

impl Contents {
    pub(crate) fn of(objects: &Objects, entry: Option<Entry>) -> Result<Self> {
        Ok(match entry {
            None | Some(Entry::Folder { .. } | Entry::LeftOut) => Self::Absent,
            Some(Entry::Link(id)) => Self::Link(objects.read(id)?),
            Some(Entry::Large(id)) => Self::Large(id.to_string()),
            Some(Entry::File { mode, id }) => match objects.read_start(id, MAX_SIZE + 1)? {
                bytes if bytes.len() > MAX_SIZE => Self::Large(id.to_string()),
                bytes => Self::File { mode, bytes },
            },
        })
    }

    /// The bytes, if they are made of lines. Like git, this takes a file with a NUL for binary.
    fn text(&self) -> Option<&[u8]> {
        match self {
            Self::Absent => Some(b""),
            Self::File { bytes, .. } | Self::Link(bytes) if !bytes.contains(&0) => Some(bytes),
            _ => None,
        }
    }
}

/// The numbers of lines that were added and removed. `None` if either side is not text.
pub fn changed_lines(old: &Contents, new: &Contents) -> Option<(usize, usize)> {
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(old.text()?, new.text()?);
    let (mut added, mut removed) = (0, 0);
    for step in diff.ops() {
        if !matches!(step, DiffOp::Equal { .. }) {
            added += step.new_range().len();
            removed += step.old_range().len();
        }
    }
    Some((added, removed))
}

/// A text with the changes of both sides. `None` if they are to the same or to adjacent lines, or if one is not text.
pub(crate) fn merged(base: &Contents, one: &Contents, other: &Contents) -> Option<Vec<u8>> {
    let merge = TextMerge::from_lines(base.text()?, one.text()?, other.text()?);
    let mut bytes = Vec::new();
    if merge.is_conflicted() {
        return None;
    }
    merge.to_writer(&mut bytes).ok()?;
    Some(bytes)
}
