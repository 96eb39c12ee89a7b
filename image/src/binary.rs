//! Where the running binary is.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use ai_sandbox_support::At;

use crate::error::Error;

static STARTED_AS: OnceLock<&Path> = OnceLock::new();

/// Keeps the path that the kernel was given, which is all there is to go by without `/proc`.
pub fn note_started_as(path: &'static Path) {
    STARTED_AS.get_or_init(|| path);
}

pub fn own_binary() -> Result<PathBuf, Error> {
    let started_as = STARTED_AS.get().copied().unwrap_or(Path::new(""));
    Ok(env::current_exe()
        .or_else(|_| fs::canonicalize(started_as))
        .at("find", started_as)?)
}

/// A file's inode, size and time, which tell one build of a program from the next.
pub type Stamp = (u64, u64, i64, i64);

/// The stamp of the file that a path leads to, if there is one.
pub fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    Some((file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}
