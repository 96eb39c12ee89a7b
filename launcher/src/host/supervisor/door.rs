//! The supervisor's socket, and the clients that come to it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;
use std::{io, thread};

use ai_sandbox_decisions::channel::at_socket;
use ai_sandbox_support::At;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::{dup2_stderr, dup2_stdin};

use super::Event;
use super::relay::Job;
use super::services::Services;
use crate::config::places::SandboxFolder;
use crate::host::control::{self, Answer, Request};
use crate::host::folder;
use crate::link::frames;
use crate::{LaunchError, Result};

/// How long a client has to make its request, and to take an answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// A command of the user's that has connected, or the console that stands in for one.
pub(super) struct Client {
    pub stream: UnixStream,
    pub stderr: OwnedFd,
}

/// While this lasts, the supervisor's stderr is a client's. Afterwards it is the sandbox's notes.
pub(super) struct Heard(SandboxFolder);

impl Client {
    pub fn greet(stream: UnixStream) -> io::Result<(Self, Request)> {
        stream.set_write_timeout(Some(PATIENCE))?;
        let (request, stderr) = control::receive(&stream)?;
        Ok((Self { stream, stderr }, request))
    }

    pub fn answer(&self, answer: &Answer) {
        let _ = self.stream.set_nonblocking(false);
        let _ = frames::write(&self.stream, answer);
    }

    /// Whether the client has been killed. Its stderr may then be a terminal that has closed.
    pub fn is_gone(&self) -> bool {
        let mut watched = [PollFd::new(&self.stream, PollFlags::empty())];
        poll(&mut watched, Some(&Timespec::default())).is_ok()
            && watched[0].revents().contains(PollFlags::HUP)
    }

    /// Lets the client hear what the supervisor says, starting with what it has said while nobody listened.
    pub fn listen(&self, folder: &SandboxFolder) -> Heard {
        let _ = dup2_stderr(&self.stderr);
        folder::tell_notes(folder);
        Heard(folder.clone())
    }
}

impl Drop for Heard {
    fn drop(&mut self) {
        if folder::notes(&self.0).map(dup2_stderr).is_err() {
            close_stderr();
        }
    }
}

/// Lets go of a client's stream, for whose end someone may be waiting.
pub(super) fn close_stdin() {
    let _ = File::open("/dev/null").map(dup2_stdin);
}

pub(super) fn close_stderr() {
    let _ = File::create("/dev/null").map(dup2_stderr);
}

/// Makes the socket. A client that comes before [`open`] waits there.
pub(super) fn bind(folder: &SandboxFolder) -> Result<UnixListener> {
    let bound = at_socket(&folder.0, |socket| {
        let _ = fs::remove_file(socket);
        UnixListener::bind(socket)
    });
    Ok(bound.at("make a socket in", &folder.0)?)
}

/// Lets clients in. A command is for the main thread, which may be busy. Any other request is served at once.
pub(super) fn open(
    listener: UnixListener,
    services: Arc<Services>,
    events: Sender<Event>,
) -> Result<()> {
    let serve = move || {
        for stream in listener.incoming().flatten() {
            let greeted = stream
                .set_read_timeout(Some(PATIENCE))
                .and_then(|()| Client::greet(stream));
            let Ok((client, request)) = greeted else {
                continue;
            };
            match request {
                Request::Run(invocation) => _ = events.send(Event::Arrived(client, invocation)),
                Request::Pipe(command) => pipe(&services, client, command),
                Request::Publish(publication) => {
                    client.answer(&services.publish(publication).into())
                }
                Request::HostPort(port) => client.answer(&services.forward_host_port(port).into()),
                Request::Attach(run) => _ = services.consoles.attach(&run, client.stream),
            }
        }
    };
    thread::Builder::new()
        .spawn(serve)
        .map(drop)
        .map_err(LaunchError::NoThread)
}

/// Runs a command for a client, with no checkpoint and no summary.
fn pipe(services: &Services, client: Client, command: Vec<OsString>) {
    let arguments = [format!("--linked={}", 0o022).into(), "--".into()]
        .into_iter()
        .chain(command);
    let (Some(command), Ok(stream)) = (
        services.own_command(arguments.collect()),
        client.stream.try_clone(),
    ) else {
        return;
    };
    client.answer(&Answer::Started);
    let link = services.link.clone();
    services.runtime.spawn(async move {
        let _ = Job::plain(link, command).run(stream, || {}).await;
        client.answer(&Answer::Done);
    });
}
