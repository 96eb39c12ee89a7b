//! The format of a gate directory, and how a shim finds its own.
//!
//! ```text
//! ai-sandbox            the binary
//! policy.toml           the policy, or a link to it
//! hook-switches         for `exec`: the hook runners' variables that were set before it
//! bin/NAME              for `exec`: a link to a shim, to put on the PATH
//! tools/N/              a slot: one real copy of a tool. A git's slot is also its exec-path mirror
//! tools/N/NAME          a shim: a link to ../../ai-sandbox
//! tools/N/NAME.cjs      for a tool that is a Node script: the same shim, in a form that `node` can run too
//! tools/N/.real/NAME    the real program's path, then any others to try, each ended by a NUL
//! tools/spare/NAME      a shim for a package manager that appears later, with no record
//! node.cjs, preload.cjs what a Node process asks a shim with
//! ```
//!
//! Any chain of links that ends in a shim is that shim, so neither PATH, the environment nor `/proc` has a say in which gate
//! is used. Only which package manager stands behind `bin/NAME` follows the PATH, since version managers change that.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

use ai_sandbox_denylist::Program;
use ai_sandbox_denylist::policy::{self, Policy, PolicyError};
use ai_sandbox_support::message::{line, word};
use ai_sandbox_support::{At, PathError, host};

pub const BINARY: &str = "ai-sandbox";
pub const POLICY: &str = "policy.toml";
/// The variables with which the person had switched hooks off when `exec` started.
pub const SWITCHES: &str = "hook-switches";
/// Only a gate that is put on the PATH has this folder, with a link to each shim.
pub const BIN: &str = "bin";
pub const SLOTS: &str = "tools";
/// What every shim links to.
pub const SHIM_TARGET: &str = "../../ai-sandbox";
/// In a git's slot, the record of the binary that git itself would start.
pub const CORE_GIT: &str = "core";
/// The ending of a shim that is a Node script.
pub const SCRIPT_ENDING: &str = "cjs";
/// git's system config inside a sandbox of `run`.
pub const SANDBOX_GIT_CONFIG: &str = "/etc/ai-sandbox-gitconfig";
/// In a container of `run`: the variable that names the git folder which is shared with the host, and the file that
/// takes those of its settings that can run something.
pub const SHARED_REPOSITORY: &str = "AI_SANDBOX_REPOSITORY";
pub const PRIVATE_GIT_CONFIG: &str = "/tmp/.ai-sandbox-gitconfig";
const RECORDS: &str = ".real";
/// The kernel's own limit.
const MAX_LINKS: usize = 40;

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error("the gate is damaged: {0}")]
    Damaged(PathError),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error("the gate is damaged: {} names no program", word(.0))]
    EmptyRecord(PathBuf),
    #[error("cannot run {}, the real tool behind this shim: {}", word(&.0.path), .0.source)]
    ToolGone(PathError),
    #[error("{} leads back to the gate, and no other copy is on the PATH", word(.0))]
    Loop(PathBuf),
    #[error("{}", line(.0.to_string()))]
    Policy(#[from] PolicyError),
}

/// One shim in one gate.
#[derive(Clone, Debug)]
pub struct Shim {
    slot: PathBuf,
    name: OsString,
    pub program: Program,
    /// The path that led here.
    pub entry: PathBuf,
    /// Whether that path leads to the shim's Node script.
    pub is_script: bool,
    real: Option<PathBuf>,
}

impl Shim {
    /// The shim that running `path` would start, if it is one.
    pub fn at(path: &Path) -> Option<Self> {
        let (mut link, mut is_script) = (path.to_owned(), false);
        for _ in 0..MAX_LINKS {
            if link.extension() == Some(SCRIPT_ENDING.as_ref())
                && link
                    .ancestors()
                    .nth(2)
                    .is_some_and(|above| above.ends_with(SLOTS))
            {
                is_script = link.set_extension("");
            }
            let target = fs::read_link(&link).ok()?;
            let directory = link.parent()?;
            if target == Path::new(SHIM_TARGET) {
                let name = link.file_name()?.to_owned();
                let program = Program::named(&name)?;
                return Some(Self {
                    slot: plain_absolute(directory)?,
                    name,
                    program,
                    entry: path.to_owned(),
                    is_script,
                    real: None,
                });
            }
            link = directory.join(target);
        }
        None
    }

    /// The first shim for `program` on the PATH.
    pub fn on_path(program: Program) -> Option<Self> {
        env::split_paths(&env::var_os("PATH")?)
            .find_map(|folder| Self::at(&folder.join(program.name())))
    }

    /// The same shim, for a program that its record does not name.
    pub fn standing_for(self, real: Option<PathBuf>) -> Self {
        Self { real, ..self }
    }

    /// The gate's directory.
    pub fn gate(&self) -> &Path {
        self.slot.ancestors().nth(2).unwrap_or(&self.slot)
    }

    pub fn slot(&self) -> &Path {
        &self.slot
    }

    pub fn name(&self) -> &OsStr {
        &self.name
    }

    pub fn policy(&self) -> Result<Policy, GateError> {
        let file = self.gate().join(POLICY);
        // An error should name the file that an operator edits.
        let located = |error| PolicyError {
            file: fs::read_link(&file).unwrap_or_else(|_| file.clone()),
            ..error
        };
        Ok(policy::read(&file)
            .and_then(|text| Policy::parse(&file, &text))
            .map_err(located)?
            .with_required()?)
    }

    /// The real program, then the others that were on the PATH if it may be a wrapper.
    pub fn real_programs(&self) -> Result<Vec<PathBuf>, GateError> {
        if let Some(real) = &self.real {
            return Ok(vec![real.clone()]);
        }
        // Without the gate, what git starts from its exec-path would not pass a wrapper either.
        let from_mirror = self.name == "git" && self.entry.parent() == Some(&self.slot);
        let recorded = self.record(if from_mirror {
            OsStr::new(CORE_GIT)
        } else {
            &self.name
        });
        match (self.next_on_path(), recorded) {
            (Some(next), Ok(recorded)) if recorded[0] == next => Ok(recorded),
            (Some(next), recorded) => Ok([next]
                .into_iter()
                .chain(recorded.unwrap_or_default())
                .collect()),
            (None, recorded) => recorded,
        }
    }

    /// The package manager that the PATH offers behind the gate's own folder.
    fn next_on_path(&self) -> Option<PathBuf> {
        if !self.program.tool().manages_packages() {
            return None;
        }
        let path = env::var_os("PATH")?;
        let bin = self.gate().join(BIN);
        let behind = env::split_paths(&path)
            .skip_while(|folder| *folder != bin)
            .filter(|folder| *folder != bin && folder.is_absolute());
        behind.map(|folder| folder.join(&self.name)).find(|file| {
            host::is_executable(file)
                && Self::at(file).is_none_or(|other| other.gate() != self.gate())
        })
    }

    /// The git to put questions to.
    pub fn core_git(&self) -> Result<PathBuf, GateError> {
        Ok(self.record(OsStr::new(CORE_GIT))?.swap_remove(0))
    }

    /// The programs that the slot records for `name`. There is at least one.
    fn record(&self, name: &OsStr) -> Result<Vec<PathBuf>, GateError> {
        let path = self.slot.join(RECORDS).join(name);
        let bytes = fs::read(&path)
            .at("read", &path)
            .map_err(GateError::Damaged)?;
        let paths = bytes
            .split(|&byte| byte == 0)
            .filter(|path| path.starts_with(b"/"));
        let paths: Vec<PathBuf> = paths.map(|path| OsStr::from_bytes(path).into()).collect();
        if paths.is_empty() {
            Err(GateError::EmptyRecord(path))
        } else {
            Ok(paths)
        }
    }
}

pub fn spare_slot(gate: &Path) -> PathBuf {
    gate.join(SLOTS).join("spare")
}

/// Notes in `slot` which programs stand behind `name`.
pub fn write_record(slot: &Path, name: &OsStr, programs: &[PathBuf]) -> io::Result<()> {
    fs::create_dir_all(slot.join(RECORDS))?;
    let paths: Vec<&[u8]> = programs
        .iter()
        .flat_map(|path| [path.as_os_str().as_bytes(), b"\0"])
        .collect();
    fs::write(slot.join(RECORDS).join(name), paths.concat())
}

/// The gate's own links are absolute, so the usual path needs no further system call.
fn plain_absolute(directory: &Path) -> Option<PathBuf> {
    let in_slots = directory
        .parent()
        .and_then(Path::file_name)
        .is_some_and(|name| name == SLOTS);
    if in_slots
        && directory.is_absolute()
        && !directory
            .components()
            .any(|part| part == Component::ParentDir)
    {
        return Some(directory.components().collect());
    }
    fs::canonicalize(Path::new(".").join(directory)).ok()
}
