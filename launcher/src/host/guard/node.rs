//! A file, link or folder as a baseline stores it.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt, PermissionsExt};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

/// The most bytes of a file that are kept. A larger file counts as changed if its size or its time has.
const MAX_FILE: u64 = 8 << 20;

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(super) enum Node {
    File {
        bytes: Vec<u8>,
        is_executable: bool,
    },
    Link(OsString),
    Folder,
    /// A large or a special file, with its size and the time of its last change.
    Other(u64, i64),
}

impl Node {
    /// What is at a path, if anything. It follows no link at the end of `path`, and none out of `root`.
    pub fn at(root: &Dir, path: &Path) -> Option<Self> {
        let about = root.symlink_metadata(path).ok()?;
        if about.is_dir() {
            return Some(Self::Folder);
        }
        if about.is_symlink()
            && let Ok(target) = root.read_link_contents(path)
        {
            return Some(Self::Link(target.into()));
        }
        if about.is_file()
            && about.len() <= MAX_FILE
            && let Ok(bytes) = read(root, path)
        {
            let is_executable = about.permissions().mode() & 0o111 != 0;
            return Some(Self::File {
                bytes,
                is_executable,
            });
        }
        Some(Self::Other(about.len(), about.ctime()))
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::File { bytes, .. } => Some(bytes),
            _ => None,
        }
    }
}

/// Reads a file without waiting, since it may have been swapped for a named pipe.
fn read(root: &Dir, path: &Path) -> io::Result<Vec<u8>> {
    let (mut bytes, mut options) = (Vec::new(), OpenOptions::new());
    options
        .read(true)
        .custom_flags(OFlags::NONBLOCK.bits() as i32);
    let file = root.open_with(path, &options)?;
    file.take(MAX_FILE).read_to_end(&mut bytes)?;
    Ok(bytes)
}
