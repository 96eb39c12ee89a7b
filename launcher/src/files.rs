//! Writes the files that a sandbox is built from, or that it mounts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ai_sandbox_support::At;

use crate::{LaunchError, Result};

/// Writes a file that any user in a container can read.
pub(crate) fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let mode = if path.ends_with("ai-sandbox") {
        0o755
    } else {
        0o644
    };
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, contents))
        .at("write", path)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode)).at("write", path)?)
}

/// Writes a file in the workspace, where a symbolic link must not redirect the write to another file on the host.
pub(crate) fn write_in_project(path: &Path, contents: &[u8]) -> Result<()> {
    if path.ancestors().any(Path::is_symlink) {
        return Err(LaunchError::bad_path(path, "is behind a symbolic link"));
    }
    write(path, contents)
}
