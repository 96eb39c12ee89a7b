//! Finds the real tools.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use ai_sandbox_denylist::Program;
use ai_sandbox_shims::gate::Shim;
use ai_sandbox_support::At;
use ai_sandbox_support::files::if_found;
use ai_sandbox_support::host::is_executable;

use crate::error::Error;
use crate::node;

/// What a shell searches when PATH is not set.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// One real tool, as the PATH offers it.
#[derive(Debug, Hash)]
pub(crate) struct RealTool {
    pub name: &'static str,
    /// The first on the PATH and, while that may be a wrapper, those after it.
    pub programs: Vec<PathBuf>,
    /// The exec-path, if this is a git.
    pub exec_path: Option<ExecPath>,
}

/// The directory of programs that a git starts its children from.
#[derive(Debug, Hash)]
pub(crate) struct ExecPath {
    pub directory: PathBuf,
    /// The names in the directory, sorted.
    pub entries: Vec<OsString>,
}

pub(crate) fn search_path() -> OsString {
    env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into())
}

/// Every executable of this name on the PATH, in order.
pub fn on_path(name: &str) -> Vec<PathBuf> {
    env::split_paths(&search_path())
        .map(|directory| directory.join(name))
        .filter(|path| is_executable(path))
        .filter_map(|path| path::absolute(path).ok())
        .collect()
}

/// The first shim of any gate on the PATH.
pub(crate) fn shim_on_path() -> Option<Shim> {
    Program::ALL
        .into_iter()
        .flat_map(|program| on_path(program.name()))
        .find_map(|path| Shim::at(&path))
}

impl RealTool {
    /// Finds a program on the PATH, or returns `None` if it is not installed.
    pub fn find(program: Program) -> Result<Option<Self>, Error> {
        let mut programs = on_path(program.name());
        let Some(first) = programs.first() else {
            return Ok(None);
        };
        let exec_path = match program {
            Program::Git => Some(ExecPath::of(first)?),
            _ => None,
        };
        let is_the_tool_itself = |path: &PathBuf| match &exec_path {
            Some(exec_path) => size(path) == size(&exec_path.directory.join("git")),
            None => !is_wrapper(path),
        };
        if let Some(last) = programs.iter().position(is_the_tool_itself) {
            programs.truncate(last + 1);
        }
        Ok(Some(Self {
            name: program.name(),
            programs,
            exec_path,
        }))
    }
}

impl ExecPath {
    pub fn of(git: &Path) -> Result<Self, Error> {
        let mut command = Command::new(git);
        command.arg("--exec-path").env_remove("GIT_EXEC_PATH");
        let mut output = command.stdin(Stdio::null()).output().at("run", git)?;
        if !output.status.success()
            || output.stdout.pop() != Some(b'\n')
            || !output.stdout.starts_with(b"/")
        {
            let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            let git = git.to_owned();
            return Err(Error::NoExecPath { git, said });
        }
        Self::list(OsString::from_vec(output.stdout).into())
    }

    /// Lists an exec-path. Hidden entries are left out: they are where an install keeps the real programs.
    pub fn list(directory: PathBuf) -> Result<Self, Error> {
        // A git that was copied into an image by itself has no exec-path, and its builtins still work.
        let listing = if_found(fs::read_dir(&directory)).at("list", &directory)?;
        let mut entries = Vec::new();
        for entry in listing.into_iter().flatten() {
            entries.push(entry.at("list", &directory)?.file_name());
        }
        entries.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        entries.sort();
        Ok(Self { directory, entries })
    }
}

/// A file's size. Two files of one size are taken for the same git.
pub(crate) fn size(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|metadata| metadata.len())
}

/// Whether the file is a script, other than a Node script.
pub(crate) fn is_wrapper(path: &Path) -> bool {
    is_script(path) && !node::leads_to_script(path)
}

pub(crate) fn is_script(path: &Path) -> bool {
    starts_with(path, *b"#!")
}

/// Whether the file can be read, and these are its first bytes.
pub(crate) fn starts_with<const N: usize>(path: &Path, magic: [u8; N]) -> bool {
    let mut start = [0; N];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == magic
}
