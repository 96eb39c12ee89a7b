//! Small questions about the machine that several parts ask.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{env, fs, io};

use rustix::fs::{Access, access};
use rustix::process::geteuid;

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

/// Keeps other processes of this user from this one's memory, variables and open files. It leaves no core dump either.
pub fn hide_memory() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}

/// The paths at which this process sees something mounted.
pub fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let lines = table.split(|byte| *byte == b'\n');
    let fields = lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    Ok(fields.map(unescaped).collect())
}

/// A path from the table of mounts, in which a backslash and three octal digits stand for a byte.
fn unescaped(mut field: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    while let Some((&byte, rest)) = field.split_first() {
        field = rest;
        if let (b'\\', [a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..]) =
            (byte, rest)
        {
            path.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
            field = rest;
        } else {
            path.push(byte);
        }
    }
    OsString::from_vec(path).into()
}

/// Whether this process is root, and can become another user. The root of a namespace with one user cannot.
pub fn is_real_root() -> bool {
    let has_one_user = |map: String| map.split_whitespace().skip(2).eq(["1"]);
    geteuid().is_root() && !fs::read_to_string("/proc/self/uid_map").is_ok_and(has_one_user)
}
