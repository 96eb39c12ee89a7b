//! Small questions about the machine that several parts ask.

use std::env;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

/// Whether `path` is a file that this user can run. That is never so on a `noexec` mount.
pub fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// The path that a variable names. An empty one counts as not set.
pub fn path(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

/// The folder that a variable such as `XDG_STATE_HOME` names. One that is not absolute counts as not set.
pub fn folder(variable: &str) -> Option<PathBuf> {
    path(variable).filter(|path| path.is_absolute())
}
