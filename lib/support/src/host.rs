//! Small questions about the machine that several parts ask.

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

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

/// The status of a process as a shell gives it, which for a signal is 128 and its number.
pub fn exit_code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok())
        .unwrap_or(u8::MAX)
}
