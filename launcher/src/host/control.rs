//! What a command of the user's says to a sandbox's supervisor, on a socket in the sandbox's folder.
//!
//! A connection starts with the client's stderr, on which the supervisor tells it what it has to know. A [`Request`]
//! follows. For a command, [`Answer::Started`] is followed by its input and output, and then by a second answer.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use ai_sandbox_gateway::access::Variables;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use crate::LaunchError;
use crate::backends::Build;
use crate::config::clones::CloneChoice;
use crate::config::options::Entries;
use crate::config::{Inputs, Publication};
use crate::link::frames::{self, FROM_THE_HOST, Message};
use crate::link::messages::Streams;

#[derive(Deserialize, Serialize)]
pub(super) enum Request {
    Run(Box<Invocation>),
    /// Runs one of our own commands inside, with no checkpoint and no summary.
    Pipe(Vec<OsString>),
    Publish(Publication),
    HostPort(u16),
    /// Joins the detached run with this id. [`Input`](crate::link::messages::Input) may follow. The supervisor sends a byte
    /// whenever there is more output to read, and closes the connection once the run has been summed up.
    Attach(String),
}

/// One call of `run`. The first that a supervisor gets also describes the sandbox.
#[derive(Deserialize, Serialize)]
pub(super) struct Invocation {
    /// The id of its record.
    pub run: String,
    pub workspace: OsString,
    pub options: Entries,
    pub inputs: Inputs,
    pub command: Vec<OsString>,
    pub build: Build,
    pub streams: Streams,
    /// The variables that describe the user's terminal.
    pub terminal: Variables,
    pub umask: u16,
    pub presence: Presence,
    pub schedule: Schedule,
    /// The clone for a new sandbox, if it is to have one.
    pub clone: CloneChoice,
    /// The approved request that the command carries out, as JSON, which unlike this encoding can leave out fields.
    pub approved: Option<String>,
}

/// Whether the client stays for the command.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Presence {
    Foreground,
    /// The client leaves after [`Answer::Started`].
    Detached,
}

/// How often and for how long a command is run.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Schedule {
    /// The time for all rounds together.
    pub timeout: Option<Duration>,
    pub rounds: u32,
    /// The shell command whose success after a round makes that the last.
    pub until: Option<String>,
}

impl Schedule {
    pub const ONCE: Self = Self {
        timeout: None,
        rounds: 1,
        until: None,
    };
}

#[derive(Deserialize, Serialize)]
pub(super) enum Answer {
    Started,
    Done,
    Failed(String),
    Interrupted,
    /// Another supervisor has the sandbox, or this one is making way for a new one.
    TryAgain,
}

impl From<crate::Result<()>> for Answer {
    fn from(outcome: crate::Result<()>) -> Self {
        match outcome {
            Ok(()) => Self::Done,
            Err(LaunchError::Interrupted) => Self::Interrupted,
            Err(error) => Self::Failed(error.to_string()),
        }
    }
}

impl Message for Request {
    const LIMIT: u32 = FROM_THE_HOST;
}

impl Message for Answer {
    const LIMIT: u32 = FROM_THE_HOST;
}

pub(super) fn send(stream: &UnixStream, request: &Request) -> io::Result<()> {
    let (stderr, mut room) = (
        io::stderr(),
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
    );
    let (files, mut extra) = ([stderr.as_fd()], SendAncillaryBuffer::new(&mut room));
    extra.push(SendAncillaryMessage::ScmRights(&files));
    sendmsg(
        stream,
        &[IoSlice::new(&[0])],
        &mut extra,
        SendFlags::empty(),
    )?;
    frames::write(stream, request)
}

/// Returns the request, and the client's stderr.
pub(super) fn receive(stream: &UnixStream) -> io::Result<(Request, OwnedFd)> {
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = RecvAncillaryBuffer::new(&mut room);
    recvmsg(
        stream,
        &mut [IoSliceMut::new(&mut [0])],
        &mut extra,
        RecvFlags::empty(),
    )?;
    let Some(RecvAncillaryMessage::ScmRights(mut files)) = extra.drain().next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    let stderr = files.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    fcntl_setfd(&stderr, FdFlags::CLOEXEC)?;
    Ok((frames::read(stream)?, stderr))
}
