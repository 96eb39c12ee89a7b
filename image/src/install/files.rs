//! Atomic file changes, so that an install can be interrupted at any point.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use ai_sandbox_support::At;

use crate::error::Error;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(crate) struct Access {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
}

impl Access {
    pub fn root(mode: u32) -> Self {
        Self {
            mode,
            user: 0,
            group: 0,
        }
    }

    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|file| Self {
            mode: file.mode() & 0o7777,
            user: file.uid(),
            group: file.gid(),
        })
    }
}

/// The temporary file beside `path`. Its name is fixed, so that the next run clears away one that was left behind.
pub(super) fn draft(path: &Path) -> PathBuf {
    path.with_file_name(".ai-sandbox-draft")
}

fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), Error> {
    let draft = draft(path);
    remove(&draft)?;
    make(&draft)
        .and_then(|()| fs::rename(&draft, path))
        .at("write", path)?;
    // A rename onto another link of the same file does nothing.
    remove(&draft)
}

pub(super) fn write(path: &Path, contents: &[u8], access: Access) -> Result<(), Error> {
    if !path.is_symlink() && Access::of(path) == Some(access) && holds(path, contents) {
        return Ok(());
    }
    replace(path, |draft| {
        fs::write(draft, contents)?;
        chown(draft, Some(access.user), Some(access.group))?;
        fs::set_permissions(draft, Permissions::from_mode(access.mode))
    })
}

pub(super) fn point(path: &Path, target: &Path) -> Result<(), Error> {
    if fs::read_link(path).is_ok_and(|present| present == target) {
        Ok(())
    } else {
        replace(path, |draft| symlink(target, draft))
    }
}

/// Gives `original`, which may be a symbolic link, the further name `path`.
pub(super) fn hard_link(original: &Path, path: &Path) -> Result<(), Error> {
    replace(path, |draft| fs::hard_link(original, draft))
}

pub(super) fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Ok(Err(error).at("remove", path)?),
        _ => Ok(()),
    }
}

pub(super) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub(super) fn holds(path: &Path, contents: &[u8]) -> bool {
    fs::read(path).is_ok_and(|present| present == contents)
}

/// The file's text, or `None` if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<String>, Error> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => Ok(text.map(Some).at("read", path)?),
    }
}
