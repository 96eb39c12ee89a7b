//! Runs the real git to learn something. It uses no network, runs no hook, and leaves no trace.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Once};

use rustix::fs::MemfdFlags;

use crate::gate::GateError;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("git is not installed")]
    NoGit,
    #[error(transparent)]
    Gate(#[from] GateError),
    #[error("cannot ask git: {0}")]
    Io(#[from] io::Error),
    #[error("git {command} failed: {said}")]
    Failed {
        command: String,
        code: Option<i32>,
        said: String,
    },
    #[error("git {0} printed something unexpected")]
    Garbled(&'static str),
}

pub(crate) struct Query {
    name: String,
    command: Command,
}

/// A query that is under way.
pub(crate) struct Running {
    name: String,
    child: Child,
    /// A file and not a pipe, so that a long complaint cannot stall the child.
    stderr: File,
}

impl Query {
    pub fn new(git: &Path, mirror: &Path, globals: &[OsString], name: &str) -> Self {
        let mut command = Command::new(git);
        command
            .arg("--no-pager")
            .args(globals)
            .arg(name)
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        for (variable, _) in env::vars_os()
            .filter(|(variable, _)| variable.as_encoded_bytes().starts_with(b"GIT_TRACE"))
        {
            command.env_remove(variable);
        }
        // Only `git config` obeys GIT_CONFIG, so it would be told something that no other command sees.
        command
            .env_remove("GIT_CONFIG")
            .env_remove("LANGUAGE")
            .env("GIT_EXEC_PATH", mirror)
            .envs([
                ("LC_ALL", "C"),
                ("GIT_OPTIONAL_LOCKS", "0"),
                ("GIT_NO_LAZY_FETCH", "1"),
                ("GIT_ALLOW_PROTOCOL", "none"),
                ("GIT_TRACE2", "0"),
                ("GIT_TRACE2_EVENT", "0"),
                ("GIT_TRACE2_PERF", "0"),
            ]);
        Self {
            name: name.to_owned(),
            command,
        }
    }

    pub fn args<T: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = T>) -> Self {
        self.command.args(args);
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    pub fn input(self, bytes: &[u8]) -> Result<Self, QueryError> {
        let mut file = memory_file()?;
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(self.with(|command| command.stdin(file)))
    }

    pub fn start(mut self) -> Result<Running, QueryError> {
        // If the caller ignores SIGCHLD, no exit status can be had. Any handler ends that, and exec drops it.
        static CAN_WAIT: Once = Once::new();
        CAN_WAIT.call_once(|| {
            _ = signal_hook::flag::register(signal_hook::consts::SIGCHLD, Arc::default())
        });
        let stderr = memory_file()?;
        let child = self.command.stderr(stderr.try_clone()?).spawn()?;
        Ok(Running {
            name: self.name,
            child,
            stderr,
        })
    }

    pub fn output(self) -> Result<Vec<u8>, QueryError> {
        self.start()?.output()
    }

    /// `None` if git says no, by its exit status.
    pub fn answer(self) -> Result<Option<Vec<u8>>, QueryError> {
        match self.output() {
            Err(QueryError::Failed { code: Some(_), .. }) => Ok(None),
            output => output.map(Some),
        }
    }

    pub fn lines(self) -> Result<Vec<String>, QueryError> {
        self.start()?.lines()
    }
}

impl Running {
    pub fn output(mut self) -> Result<Vec<u8>, QueryError> {
        let mut output = Vec::new();
        if let Some(mut stdout) = self.child.stdout.take() {
            stdout.read_to_end(&mut output)?;
        }
        self.finish().map(|_| output)
    }

    /// The output as lines, for names that are known to be text.
    pub fn lines(self) -> Result<Vec<String>, QueryError> {
        Ok(String::from_utf8_lossy(&self.output()?)
            .lines()
            .map(str::to_owned)
            .collect())
    }

    /// Hands over each NUL-ended record in turn, so that a long listing needs no memory.
    pub fn records(mut self, mut each: impl FnMut(&[u8])) -> Result<(), QueryError> {
        if let Some(stdout) = self.child.stdout.take() {
            let (mut stdout, mut record) = (BufReader::with_capacity(1 << 16, stdout), Vec::new());
            while stdout.read_until(0, &mut record)? > 0 {
                each(record.strip_suffix(b"\0").unwrap_or(&record));
                record.clear();
            }
        }
        self.finish().map(drop)
    }

    /// Waits for success, and returns what was written to stderr.
    pub fn finish(mut self) -> Result<String, QueryError> {
        drop(self.child.stdout.take());
        let status = self.child.wait()?;
        let mut said = Vec::new();
        self.stderr.rewind()?;
        self.stderr.read_to_end(&mut said)?;
        let said = String::from_utf8_lossy(&said).trim().to_owned();
        if status.success() {
            return Ok(said);
        }
        let said = if said.is_empty() {
            status.to_string()
        } else {
            said
        };
        Err(QueryError::Failed {
            command: self.name,
            code: status.code(),
            said,
        })
    }
}

fn memory_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("query", MemfdFlags::CLOEXEC)?.into())
}
