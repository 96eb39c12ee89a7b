//! Runs a child to its end, or to a deadline.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use ai_sandbox_support::At;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::Error;

/// Far more than any command on a fixture needs, even on a loaded machine.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// How a command ended, and what it printed.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The lines of both streams, since a tool may pass a child's stderr on through either.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.stderr.lines().chain(self.stdout.lines())
    }

    /// The standard output of a command that had to succeed.
    pub(crate) fn require(self, command: impl Into<String>) -> Result<String, Error> {
        if self.status.success() {
            return Ok(self.stdout);
        }
        Err(Error::Command {
            command: command.into(),
            stderr: self.stderr,
        })
    }
}

/// Runs one of the suite's own commands, which has to succeed.
pub(crate) fn stdout_of(command: &mut Command) -> Result<String, Error> {
    let output = run(command, DEFAULT_TIMEOUT)?;
    let words: Vec<_> = command.get_args().collect();
    output.require(format!("{:?} {words:?}", command.get_program()))
}

/// Runs `command` with no input, in a process group that does not outlive it.
pub(crate) fn run(command: &mut Command, timeout: Duration) -> Result<Output, Error> {
    let output = capture(command, timeout).at("run", command.get_program())?;
    output.ok_or(Error::Timeout(timeout))
}

/// Returns `None` if the time runs out.
fn capture(command: &mut Command, timeout: Duration) -> io::Result<Option<Output>> {
    // Files, because a pipe stays open for as long as any stray descendant holds it.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .process_group(0)
        .spawn()?;
    let in_time = ends_in_time(&child, timeout);
    let output = Output {
        status: child.wait()?,
        stdout: text_of(stdout)?,
        stderr: text_of(stderr)?,
    };
    if in_time? { Ok(Some(output)) } else { Ok(None) }
}

/// Waits for the child or the timeout, then ends the child's group. The child is left unreaped,
/// so the group's id cannot have passed to another process.
fn ends_in_time(child: &Child, timeout: Duration) -> io::Result<bool> {
    let leader = Pid::from_child(child);
    let (ended, has_ended) = mpsc::channel();
    let waiter = thread::Builder::new().spawn(move || {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = retry_on_intr(|| waitid(WaitId::Pid(leader), options));
        let _ = ended.send(());
    });
    let in_time = has_ended.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout);
    // This fails only when nothing is left to end.
    let _ = kill_process_group(leader, Signal::KILL);
    let _ = waiter?.join();
    Ok(in_time)
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
