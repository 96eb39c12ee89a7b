//! The folders that hold tracked files, from git's index. `gitformat-index(5)` describes the file.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::ErrorKind::NotFound;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use crate::folder::Folder;

/// In bytes. The agent can put anything in these files.
const MAX_INDEX: u64 = 256 << 20;
const MAX_PATH: usize = 4096;
const MAX_FOLDERS: usize = 100_000;
/// The lengths of SHA-1 and SHA-256 ids. Only the config says which is in use, so each is tried.
const ID_LENGTHS: [usize; 2] = [20, 32];

/// Each path ends in a slash.
#[derive(Default)]
pub(crate) struct TrackedFolders(BTreeSet<Vec<u8>>);

impl TrackedFolders {
    /// Of the working tree `top`, which is at `path`. `None` if its index cannot be read.
    pub fn of(top: &Folder, path: &Path) -> Option<Self> {
        let git = top.subfolder(".git").ok().or_else(|| {
            let pointer = top.contents(".git", MAX_PATH as u64).ok()?;
            let target = pointer.strip_prefix(b"gitdir: ")?.trim_ascii_end();
            Folder::at(&path.join(OsStr::from_bytes(target))).ok()
        })?;
        let mut found = Self::default();
        // A split index keeps most of its entries in a second file.
        for name in git.names().ok()? {
            if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
                match git.contents(name, MAX_INDEX) {
                    Err(error) if error.kind() == NotFound => {}
                    index => {
                        let index = index.ok()?;
                        ID_LENGTHS
                            .iter()
                            .find_map(|length| found.add(&index, *length))?;
                    }
                }
            }
        }
        Some(found)
    }

    /// Whether a file is tracked anywhere below `folder`.
    pub fn include(&self, folder: &[u8]) -> bool {
        let start = [folder, b"/"].concat();
        self.0
            .range(start.clone()..)
            .next()
            .is_some_and(|found| found.starts_with(&start))
    }

    /// `None` if this is no index with ids of that length.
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
            let folder = path.rfind_byte(b'/').map(|slash| &path[..=slash]);
            self.0.extend(
                folder
                    .filter(|folder| !self.0.contains(*folder))
                    .map(Vec::from),
            );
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
