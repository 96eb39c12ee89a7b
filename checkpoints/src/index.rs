//! The folders that hold tracked files, from git's index. `gitformat-index(5)` describes the file.
//!
//! `gix-index` is not used: the agent writes this file, and could make that overflow the stack or exhaust the memory.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ai_sandbox_support::files::if_found;
use bstr::ByteSlice;

use crate::folder::Folder;

/// The largest index that is read, in bytes.
const MAX_INDEX: u64 = 256 << 20;
const MAX_PATH: usize = 4096;
const MAX_FOLDERS: usize = 100_000;
/// The lengths of SHA-1 and SHA-256 ids. Only the config says which is in use, so each is tried.
const ID_LENGTHS: [usize; 2] = [20, 32];

/// The folders that directly hold a tracked file. Each path ends in a slash.
#[derive(Default)]
pub(crate) struct TrackedFolders(BTreeSet<Vec<u8>>);

impl TrackedFolders {
    /// Reads the index of the working tree `top`, which is at `path`. `None` if it cannot be read.
    pub fn of(top: &Folder, path: &Path) -> Option<Self> {
        let git = top.subfolder(".git").ok().or_else(|| {
            let pointer = top.contents(".git", MAX_PATH as u64).ok()?;
            let target = pointer.strip_prefix(b"gitdir: ")?.trim_ascii_end();
            Folder::at(&path.join(OsStr::from_bytes(target))).ok()
        })?;
        let mut found = Self::default();
        // A split index keeps most of its entries in a second file.
        for name in git.names().ok()? {
            if (name == "index" || name.as_bytes().starts_with(b"sharedindex."))
                && let Some(index) = if_found(git.contents(name, MAX_INDEX)).ok()?
            {
                let mut lengths = ID_LENGTHS.into_iter();
                lengths.find_map(|length| found.add(&index, length))?;
            }
        }
        Some(found)
    }

    /// Whether a file is tracked anywhere below `folder`.
    pub fn include(&self, folder: &[u8]) -> bool {
        let start = [folder, b"/"].concat();
        let next = self.0.range(start.clone()..).next();
        next.is_some_and(|found| found.starts_with(&start))
    }

    /// Adds the folders of an index. `None` if it is no index with ids of that length.
    fn add(&mut self, index: &[u8], id_length: usize) -> Option<()> {
        let mut rest = index.strip_prefix(b"DIRC")?;
        let mut number = || Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?));
        let (version, count) = (number()?, number()?);
        let mut path = Vec::new();
        for _ in 0..count {
            let start = rest.len();
            let flags = u16::from_be_bytes(*rest.split_off(..40 + id_length + 2)?.last_chunk()?);
            if flags & 0x4000 != 0 {
                rest.split_off(..2)?;
            }
            // Version 4 says how much of the previous path to drop.
            let dropped = if version == 4 {
                varint(&mut rest)?
            } else {
                path.len()
            };
            path.truncate(path.len().checked_sub(dropped)?);
            path.extend_from_slice(rest.split_off(..rest.find_byte(0)?)?);
            let padding = if version == 4 {
                1
            } else {
                8 - (start - rest.len()) % 8
            };
            rest.split_off(..padding)?;
            if path.len() != usize::from(flags & 0xfff) || self.0.len() > MAX_FOLDERS {
                return None;
            }
            if let Some(slash) = path.rfind_byte(b'/')
                && !self.0.contains(&path[..=slash])
            {
                self.0.insert(path[..=slash].to_vec());
            }
        }
        Some(())
    }
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *rest.split_off_first()?;
        value += usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = (value + 1).checked_mul(0x80)?;
    }
}
