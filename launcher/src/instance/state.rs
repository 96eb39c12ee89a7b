//! The folder on the host that holds each sandbox's files.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_audit::log;
use ai_sandbox_image::At;

use crate::Result;

pub(super) fn folder() -> PathBuf {
    let state = log::location(&Default::default()).and_then(|log| log.parent().map(Path::to_owned));
    state.unwrap_or_else(env::temp_dir).join("sandboxes")
}

/// Locks the folder. Otherwise two commands could both find a name free, and the one that fails to
/// create the sandbox would remove the other's.
pub(crate) fn lock() -> Result<File> {
    let folder = folder();
    let file = fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
    let locked = file.and_then(|file| file.lock().map(|()| file));
    Ok(locked.at("lock", &folder)?)
}
