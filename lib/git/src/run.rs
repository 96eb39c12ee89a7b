//! The one way to run git.
//!
//! A command gives either what git printed or an error. No exit status is ever read as "no", so a caller
//! that needs a "no" has to find it in the output of a command that succeeded.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ai_sandbox_evaluate::Unknown;
use rustix::event::{PollFd, PollFlags, poll};

use crate::{ObjectId, parse_id};

pub type Result<T> = std::result::Result<T, GitError>;

/// Why git has given no answer.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("git is not installed")]
    NotInstalled,
    /// The search for the real git has failed.
    #[error(transparent)]
    NotLocated(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot ask git: {0}")]
    Io(#[from] io::Error),
    #[error("git {command} failed: {}", if said.is_empty() { status.to_string() } else { said.trim().to_owned() })]
    Failed {
        command: String,
        status: ExitStatus,
        /// What git wrote to stderr.
        said: String,
    },
    #[error("git {0} printed something unexpected")]
    Garbled(String),
}

impl GitError {
    pub fn garbled(command: &str) -> Self {
        Self::Garbled(command.to_owned())
    }
}

impl From<GitError> for Unknown {
    fn from(error: GitError) -> Self {
        Self::Query(Rc::new(error))
    }
}

/// A git program, with the folder, options and variables that each of its commands gets.
#[derive(Clone, Debug)]
pub struct Git {
    program: PathBuf,
    /// Where commands start. It is empty for the caller's own directory.
    folder: PathBuf,
    options: Vec<OsString>,
    /// The variables to set, or to remove if they have no value. A later one wins.
    variables: Vec<(OsString, Option<OsString>)>,
}

/// A git command that has not been started yet.
pub struct GitCommand {
    name: String,
    /// The process to start, or the reason why there is none.
    command: Result<Command>,
    input: Option<Vec<u8>>,
    attachment: Vec<u8>,
}

/// A command that is under way. Dropping it ends the child, so that a program that is exec'd later inherits none.
pub struct Running {
    name: String,
    child: Child,
    /// The child's stderr. It is a file and not a pipe, so that a long complaint cannot stall the child.
    stderr: File,
    attachment_size: u64,
}

impl Git {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            folder: PathBuf::new(),
            options: Vec::new(),
            variables: Vec::new(),
        }
    }

    /// The same git, started in another folder.
    pub fn at(&self, folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            ..self.clone()
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Adds global options, which come before the command's name.
    pub fn options(mut self, options: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.options.extend(options.into_iter().map(Into::into));
        self
    }

    /// Adds settings of the form `KEY=VALUE`, which outweigh every config file.
    pub fn settings(self, settings: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let options = settings.into_iter();
        self.options(options.flat_map(|setting| ["-c".into(), setting.into()]))
    }

    pub fn variables(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        for (name, value) in variables {
            self.variables.push((name.into(), Some(value.into())));
        }
        self
    }

    /// Keeps git from inheriting these variables.
    pub fn without(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let removed = names.into_iter().map(|name| (name.into(), None));
        self.variables.extend(removed);
        self
    }

    /// `git WORDS`, where the words are parted by spaces. Pass any text from outside with [`GitCommand::arg`].
    pub fn command(&self, words: &str) -> GitCommand {
        let mut command = Command::new(&self.program);
        // git takes a name such as `git-real` for that of a subcommand.
        command.arg0("git");
        command.args(&self.options).args(words.split(' '));
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        if !self.folder.as_os_str().is_empty() {
            command.current_dir(&self.folder);
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        GitCommand::new(words.split(' ').next().unwrap_or_default(), Ok(command))
    }
}

impl GitCommand {
    fn new(name: &str, command: Result<Command>) -> Self {
        Self {
            name: name.to_owned(),
            command,
            input: None,
            attachment: Vec::new(),
        }
    }

    /// A command that gives `error` when it is started.
    pub(crate) fn failing(error: GitError) -> Self {
        Self::new("", Err(error))
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.with(|command| command.args(args))
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Changes anything else about the process, such as one variable or its stdout.
    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        if let Ok(command) = &mut self.command {
            change(command);
        }
        self
    }

    /// Gives the command these bytes on stdin.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Puts `bytes` at the start of the file that serves as stderr. That is the one stream which git
    /// hands on to its remote helpers, and unlike a variable it has no limit on its size.
    pub fn with_attachment(mut self, bytes: Vec<u8>) -> Self {
        self.attachment = bytes;
        self
    }

    pub fn start(self) -> Result<Running> {
        let mut command = self.command?;
        if let Some(input) = &self.input {
            let mut file = memory_file(input)?;
            file.rewind()?;
            command.stdin(file);
        }
        let stderr = memory_file(&self.attachment)?;
        Ok(Running {
            name: self.name,
            child: command.stderr(stderr.try_clone()?).spawn()?,
            stderr,
            attachment_size: self.attachment.len() as u64,
        })
    }

    /// Runs the command for its effect.
    pub fn run(self) -> Result<()> {
        self.output().map(drop)
    }

    pub fn output(self) -> Result<Vec<u8>> {
        self.start()?.output()
    }

    /// The output without its last line feed.
    pub fn line(self) -> Result<Vec<u8>> {
        let mut output = self.output()?;
        output.pop_if(|last| *last == b'\n');
        Ok(output)
    }

    /// The output as text, without its last line feed.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.line()?).into_owned())
    }

    /// The one path that the command prints.
    pub fn path(self) -> Result<PathBuf> {
        Ok(OsStr::from_bytes(&self.line()?).into())
    }

    /// The one id that the command prints.
    pub fn id(self) -> Result<ObjectId> {
        let name = self.name.clone();
        parse_id(self.line()?).ok_or(GitError::Garbled(name))
    }

    /// The ids that the command prints, one on each line.
    pub fn ids(self) -> Result<Vec<ObjectId>> {
        let name = self.name.clone();
        let ids: Option<_> = self.lines()?.iter().map(parse_id).collect();
        ids.ok_or(GitError::Garbled(name))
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
            if !path.is_empty() {
                paths.push(OsStr::from_bytes(path).into());
            }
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
        self.finish()?;
        Ok(output)
    }

    /// The output of a command that depends on another machine, and so might never end.
    pub fn output_within(mut self, limit: Duration) -> Result<Vec<u8>> {
        let (deadline, mut output) = (Instant::now() + limit, Vec::new());
        if let Some(mut stdout) = self.child.stdout.take() {
            let mut buffer = vec![0; 1 << 16];
            loop {
                let left = deadline.saturating_duration_since(Instant::now());
                let waiting = &mut [PollFd::new(&stdout, PollFlags::IN)];
                if poll(waiting, left.try_into().ok().as_ref()) == Ok(0) {
                    return Err(io::Error::from(io::ErrorKind::TimedOut).into());
                }
                match stdout.read(&mut buffer)? {
                    0 => break,
                    length => output.extend(&buffer[..length]),
                }
            }
        }
        self.finish()?;
        Ok(output)
    }

    /// The output as lines of text.
    pub fn lines(self) -> Result<Vec<String>> {
        let output = self.output()?;
        let text = String::from_utf8_lossy(&output);
        Ok(text.lines().map(str::to_owned).collect())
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
        Err(GitError::Failed {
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

/// A file with no name that holds `contents`, and is positioned at their end. On Linux it needs no disk.
pub fn memory_file(contents: &[u8]) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    let mut file = File::from(rustix::fs::memfd_create(
        "ai-sandbox",
        rustix::fs::MemfdFlags::CLOEXEC,
    )?);
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile()?;
    file.write_all(contents)?;
    Ok(file)
}
