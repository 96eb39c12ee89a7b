//! Runs the real git to learn something. It uses no network, runs no hook, and leaves no trace.
//!
//! A query gives either what git printed or an error. No exit status is ever read as "no", so a caller
//! that needs a "no" has to find it in the output of a query that succeeded.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use crate::gate::GateError;
use ai_sandbox_evaluate::Unknown;
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGCHLD, SIGXFSZ};

pub(crate) type Result<T> = std::result::Result<T, QueryError>;

/// Why a query has no answer.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("git is not installed")]
    NoGit,
    #[error(transparent)]
    Gate(#[from] GateError),
    #[error("cannot ask git: {0}")]
    Io(#[from] io::Error),
    #[error("git {command} failed: {}", if said.is_empty() { status.to_string() } else { said.trim().to_owned() })]
    Failed {
        command: String,
        status: ExitStatus,
        said: String,
    },
    #[error("git {0} printed something unexpected")]
    Garbled(&'static str),
}

impl From<QueryError> for Unknown {
    fn from(error: QueryError) -> Self {
        Self::Query(Rc::new(error))
    }
}

/// A git command that has not been started yet.
pub(crate) struct Query {
    name: String,
    command: Command,
    /// See [`Query::with_attachment`].
    attachment: Vec<u8>,
}

/// A query that is under way. Dropping it ends the child, so that the real tool inherits none.
pub(crate) struct Running {
    name: String,
    child: Child,
    /// A file and not a pipe, so that a long complaint cannot stall the child.
    stderr: File,
    attachment_size: u64,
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
                ("GIT_FLUSH", "0"),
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
            attachment: Vec::new(),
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

    pub fn input(self, bytes: &[u8]) -> Result<Self> {
        let mut file = memory_file(bytes)?;
        file.rewind()?;
        Ok(self.with(|command| command.stdin(file)))
    }

    /// Puts `bytes` at the start of the file that serves as stderr. That is the one stream which git
    /// hands on to its remote helpers, and unlike a variable it has no limit on its size.
    pub fn with_attachment(self, bytes: Vec<u8>) -> Self {
        Self {
            attachment: bytes,
            ..self
        }
    }

    pub fn start(mut self) -> Result<Running> {
        let stderr = memory_file(&self.attachment)?;
        let child = self.command.stderr(stderr.try_clone()?).spawn()?;
        Ok(Running {
            name: self.name,
            child,
            stderr,
            attachment_size: self.attachment.len() as u64,
        })
    }

    pub fn output(self) -> Result<Vec<u8>> {
        self.start()?.output()
    }

    pub fn lines(self) -> Result<Vec<String>> {
        self.start()?.lines()
    }

    pub fn records(self, each: impl FnMut(&[u8])) -> Result<()> {
        self.start()?.records(each)
    }

    /// The output as NUL-ended paths.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        self.records(|path| {
            paths.extend((!path.is_empty()).then(|| OsStr::from_bytes(path).into()))
        })?;
        Ok(paths)
    }
}

impl Running {
    pub fn output(mut self) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        if let Some(mut stdout) = self.child.stdout.take() {
            stdout.read_to_end(&mut output)?;
        }
        self.finish().map(|_| output)
    }

    /// The output of a query that depends on another machine, and so might never end.
    pub fn output_within(mut self, limit: Duration) -> Result<Vec<u8>> {
        let (deadline, mut output) = (Instant::now() + limit, Vec::new());
        if let Some(mut stdout) = self.child.stdout.take() {
            let mut buffer = vec![0; 1 << 16];
            loop {
                let left = deadline
                    .saturating_duration_since(Instant::now())
                    .try_into()
                    .ok();
                if poll(&mut [PollFd::new(&stdout, PollFlags::IN)], left.as_ref()) == Ok(0) {
                    return Err(io::Error::from(io::ErrorKind::TimedOut).into());
                }
                match stdout.read(&mut buffer)? {
                    0 => break,
                    length => output.extend(&buffer[..length]),
                }
            }
        }
        self.finish().map(|_| output)
    }

    /// The output as lines, for ids and other text that is known to be ASCII.
    pub fn lines(self) -> Result<Vec<String>> {
        Ok(String::from_utf8_lossy(&self.output()?)
            .lines()
            .map(str::to_owned)
            .collect())
    }

    /// Hands over each NUL-ended record in turn, so that a long listing needs no memory.
    pub fn records(self, mut each: impl FnMut(&[u8])) -> Result<()> {
        self.scan(0, |record| {
            each(record);
            ControlFlow::Continue(())
        })
    }

    /// Hands over each record that ends in `terminator`, until `each` has seen enough.
    pub fn scan(
        mut self,
        terminator: u8,
        mut each: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        if let Some(stdout) = self.child.stdout.take() {
            let (mut stdout, mut record) = (BufReader::with_capacity(1 << 16, stdout), Vec::new());
            while stdout.read_until(terminator, &mut record)? > 0 {
                if each(record.strip_suffix(&[terminator]).unwrap_or(&record)).is_break() {
                    return Ok(());
                }
                record.clear();
            }
        }
        self.finish().map(drop)
    }

    /// Waits for success, and returns what was written to stderr.
    pub fn finish(mut self) -> Result<String> {
        drop(self.child.stdout.take());
        let status = self.child.wait()?;
        let mut said = Vec::new();
        self.stderr
            .seek(io::SeekFrom::Start(self.attachment_size))?;
        self.stderr.read_to_end(&mut said)?;
        let said = String::from_utf8_lossy(&said).into_owned();
        if status.success() {
            return Ok(said);
        }
        Err(QueryError::Failed {
            command: self.name.clone(),
            status,
            said,
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both do nothing for a child that has been waited for.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn memory_file(contents: &[u8]) -> io::Result<File> {
    // If the caller ignores SIGCHLD, no exit status can be had, and under `ulimit -f` a write would
    // kill this process. Any handler ends both, and exec drops it.
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        _ = [SIGCHLD, SIGXFSZ].map(|signal| signal_hook::flag::register(signal, Arc::default()))
    });
    let mut file = crate::system::memory_file()?;
    file.write_all(contents)?;
    Ok(file)
}
