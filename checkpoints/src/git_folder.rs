//! What a save has to know of the files in a repository's own folder.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Where a folder lies in a repository's own folder.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// A folder with a `HEAD`.
    Top,
    /// A folder such as `refs`, in which only git writes.
    Internal,
    /// Any other, such as a working tree inside a bare clone.
    Other,
}

impl Place {
    /// The place of the subfolder `name`, whose entries are `names`.
    pub fn below(self, name: &OsStr, names: &[OsString]) -> Self {
        match (self, name.as_bytes()) {
            (Self::Internal, _)
            | (Self::Top, b"info" | b"logs" | b"objects" | b"refs" | b"reftable") => Self::Internal,
            _ if names.iter().any(|name| name == "HEAD") => Self::Top,
            _ => Self::Other,
        }
    }

    /// Whether an entry is a lock or an unfinished object of git's. A lock would stop git in the restored repository.
    pub fn is_temporary(self, name: &[u8], path: &Path) -> bool {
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

/// When an entry is read, among those of its folder.
///
/// git writes an object before anything that names it, and packs a ref or an object before it deletes the loose one. A copy
/// is therefore sound if it is made in the opposite order.
pub(crate) fn turn(name: &OsString) -> u8 {
    match name.as_bytes() {
        b"info" | b"multi-pack-index" => 0,
        b"packed-refs" => 2,
        b"objects" | b"pack" => 3,
        _ => 1,
    }
}

/// Whether other files in a folder of git's could name the one with this name.
pub(crate) fn is_named_by_others(name: &OsString) -> bool {
    let name = name.as_bytes();
    name.ends_with(b".ref")
        || name.ends_with(b".graph")
        || name.starts_with(b"sharedindex.")
        || name == b"packed-refs"
}
