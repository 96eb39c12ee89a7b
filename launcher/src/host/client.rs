//! The user's side of a sandbox: finds or starts its supervisor, and passes a command's streams and signals to it.

use std::ffi::OsString;
use std::fs::File;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use ai_sandbox_decisions::channel::at_socket;
use ai_sandbox_image::own_binary;
use ai_sandbox_support::At;
use ai_sandbox_support::sys::withhold_inherited_descriptors;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, kill_process, kill_process_group};
use signal_hook::consts::{SIGPIPE, SIGWINCH};
use signal_hook::iterator::Signals;

use super::control::{self, Answer, Invocation, Presence, Request};
use super::folder;
use super::terminal::{self, Raw};
use crate::config::places::SandboxFolder;
use crate::config::{Name, Publication, Value};
use crate::link::frames;
use crate::link::messages::{Channel, Input, Output, PIECE, PIECES_IN_FLIGHT, Signal, Streams};
use crate::{LaunchError, Result};

/// How long a sandbox may be between two supervisors.
const CHANGEOVER: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(10);

/// How far a command has got, which decides what a signal means.
#[derive(Default)]
enum Stage {
    #[default]
    Unconnected,
    /// The request is sent. The id is that of a supervisor which this process has started.
    Starting(Arc<UnixStream>, Option<Pid>),
    Running(Arc<UnixStream>),
    Interrupted,
    Over,
}

#[derive(Clone, Default)]
struct Attendance(Arc<Mutex<Stage>>);

/// Runs a command in the sandbox of that name, which is started if need be, and returns its exit status.
pub(super) fn run(name: &Name, invocation: Invocation) -> Result<u8> {
    let (streams, presence) = (invocation.streams, invocation.presence);
    let request = Request::Run(invocation.into());
    let (attendance, start) = (Attendance::with_signals()?, Instant::now());
    loop {
        let (stream, supervisor) = match connect(name) {
            Ok(stream) => (stream, None),
            Err(_) => start_supervisor(name).map(|(stream, child)| (stream, Some(child)))?,
        };
        let stream = Arc::new(stream);
        let pid = supervisor.as_ref().map(Pid::from_child);
        attendance.advance(Stage::Starting(Arc::clone(&stream), pid))?;
        let answer = control::send(&stream, &request).and_then(|()| frames::read(&*stream));
        let outcome = match answer {
            Ok(Answer::Started) if presence == Presence::Detached => Ok(0),
            Ok(Answer::Started) => attendance.attend(&stream, streams),
            Ok(Answer::Failed(message)) => Err(LaunchError::Supervisor(message)),
            Ok(Answer::Interrupted) => Err(LaunchError::Interrupted),
            Err(_) if supervisor.is_some() => Err(LaunchError::Lost),
            // A supervisor that was ending has not taken the request.
            Ok(Answer::TryAgain | Answer::Done) | Err(_) if start.elapsed() < CHANGEOVER => {
                attendance.advance(Stage::Unconnected)?;
                thread::sleep(PAUSE);
                continue;
            }
            _ => Err(LaunchError::Unusable(
                "the sandbox's supervisor does not answer",
            )),
        };
        if let Err(LaunchError::Lost) = outcome {
            folder::recover_after_loss(name);
        }
        return attendance.advance(Stage::Over).and(outcome);
    }
}

/// Runs one of our own commands in a sandbox that is running, with this process's streams.
pub fn pipe(name: &Name, command: Vec<OsString>) -> Result<u8> {
    let stream = Arc::new(ask(name, &Request::Pipe(command))?);
    let streams = Streams {
        terminal: None,
        is_merged: false,
    };
    Attendance::with_signals()?.attend(&stream, streams)
}

pub(super) fn publish(name: &Name, publication: Publication) -> Result<()> {
    ask(name, &Request::Publish(publication)).map(drop)
}

pub(super) fn forward_host_port(name: &Name, port: u16) -> Result<()> {
    ask(name, &Request::HostPort(port)).map(drop)
}

/// Makes a request of a sandbox that is running, and waits for the first answer.
pub(super) fn ask(name: &Name, request: &Request) -> Result<UnixStream> {
    let exchange = || {
        let stream = connect(name)?;
        control::send(&stream, request)?;
        io::Result::Ok((frames::read(&stream)?, stream))
    };
    match exchange() {
        Ok((Answer::Started | Answer::Done, stream)) => Ok(stream),
        Ok((Answer::Failed(message), _)) => Err(LaunchError::Supervisor(message)),
        _ => Err(LaunchError::NotRunning(name.text())),
    }
}

fn connect(name: &Name) -> io::Result<UnixStream> {
    let folder = SandboxFolder::of(name).map_err(io::Error::other)?;
    at_socket(&folder.0, |socket| UnixStream::connect(socket))
}

fn start_supervisor(name: &Name) -> Result<(UnixStream, Child)> {
    withhold_inherited_descriptors().at("close", "the inherited files")?;
    let (stream, far_end) = UnixStream::pair().at("make a socket for", "the supervisor")?;
    let mut supervisor = Command::new(own_binary()?);
    supervisor.args(["supervise", "--", &name.text()]);
    supervisor
        .stdin(OwnedFd::from(far_end))
        .stdout(Stdio::null());
    Ok((stream, supervisor.spawn().at("start", "the supervisor")?))
}

/// Opens `/dev/null` for each standard stream that is closed, so that no socket takes its number.
pub(super) fn fill_standard_streams() {
    while let Ok(null) = File::options().read(true).write(true).open("/dev/null")
        && null.as_raw_fd() <= 2
    {
        let _ = rustix::io::fcntl_setfd(&null, rustix::io::FdFlags::empty());
        let _ = null.into_raw_fd();
    }
}

impl Attendance {
    /// From here on, no signal but SIGKILL ends this process.
    fn with_signals() -> Result<Self> {
        let passed_on = Signal::ALL.map(|signal| signal.native().as_raw());
        let signals = Signals::new(passed_on.iter().chain(&[SIGPIPE, SIGWINCH]));
        let (mut signals, attendance) = (
            signals.at("handle signals in", "ai-sandbox")?,
            Self::default(),
        );
        let own = attendance.clone();
        let handle = move || signals.forever().for_each(|number| own.on_signal(number));
        thread::Builder::new()
            .spawn(handle)
            .map_err(LaunchError::NoThread)?;
        Ok(attendance)
    }

    fn stage(&self) -> MutexGuard<'_, Stage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn advance(&self, next: Stage) -> Result<()> {
        let mut stage = self.stage();
        if let Stage::Interrupted = *stage {
            return Err(LaunchError::Interrupted);
        }
        *stage = next;
        Ok(())
    }

    fn on_signal(&self, number: i32) {
        if number == SIGWINCH {
            return self.send(&Input::Resize(terminal::size()));
        }
        let Some(signal) = Signal::ALL
            .into_iter()
            .find(|own| own.native().as_raw() == number)
        else {
            return;
        };
        let mut stage = self.stage();
        match &*stage {
            Stage::Running(stream) => {
                let _ = frames::write(&**stream, &Input::Signal(signal));
                return;
            }
            Stage::Over | Stage::Interrupted => return,
            // Its group has the build of an image, if one is under way. It answers once it has cleared up.
            Stage::Starting(_, Some(supervisor)) => {
                let signal = Signal::Interrupt.native();
                let _ = kill_process_group(*supervisor, signal)
                    .or_else(|_| kill_process(*supervisor, signal));
            }
            Stage::Starting(stream, None) => _ = stream.shutdown(Shutdown::Both),
            Stage::Unconnected => {}
        }
        *stage = Stage::Interrupted;
    }

    fn send(&self, input: &Input) {
        if let Stage::Running(stream) = &*self.stage() {
            let _ = frames::write(&**stream, input);
        }
    }

    /// Stands in for a command that has started, until the supervisor has summed it up. Returns its exit status.
    fn attend(&self, stream: &Arc<UnixStream>, streams: Streams) -> Result<u8> {
        let mut status = None;
        let running = self.advance(Stage::Running(Arc::clone(stream)));
        if running.is_ok() {
            let mut raw = streams.terminal.and_then(|_| Raw::start().ok());
            self.send(&Input::Resize(terminal::size()));
            status = self.pass_streams(stream, &mut raw)?;
            raw.into_iter()
                .for_each(|raw| terminal::reset(&raw.screen, status));
            self.advance(Stage::Over)?;
        }
        // The supervisor now knows that it can write to the terminal.
        let _ = stream.shutdown(Shutdown::Write);
        if running.is_err() {
            let _ = io::copy(&mut &**stream, &mut io::sink());
        }
        running?;
        match frames::read(&**stream) {
            Ok(Answer::Failed(message)) => Err(LaunchError::Supervisor(message)),
            Ok(_) => status.ok_or(LaunchError::Lost),
            Err(_) => Err(LaunchError::Lost),
        }
    }

    fn pass_streams(&self, stream: &UnixStream, raw: &mut Option<Raw>) -> Result<Option<u8>> {
        let ((credit, credits), own) = (sync_channel(PIECES_IN_FLIGHT), self.clone());
        while credit.try_send(()).is_ok() {}
        let reader = thread::Builder::new().spawn(move || own.pass_input(&credits));
        reader.map_err(LaunchError::NoThread)?;
        loop {
            match frames::read(stream) {
                Ok(Output::Bytes(channel, bytes)) => {
                    if show(channel, &bytes).is_err() {
                        self.send(&Input::Close(channel));
                    }
                    raw.iter_mut().for_each(|raw| _ = raw.screen.follow(&bytes));
                }
                Ok(Output::Taken) => _ = credit.try_send(()),
                Ok(Output::Exit(status)) => return Ok(status),
                Err(_) => return Ok(None),
            }
        }
    }

    fn pass_input(&self, credits: &Receiver<()>) {
        let (stdin, mut piece) = (io::stdin(), vec![0; PIECE]);
        while credits.recv().is_ok() {
            let length = loop {
                wait_for(stdin.as_fd(), PollFlags::IN);
                if !matches!(*self.stage(), Stage::Running(_)) {
                    // What is typed now is for the user's shell.
                    return;
                }
                if terminal::is_in_background() {
                    thread::sleep(PAUSE * 10);
                    continue;
                }
                match rustix::io::read(&stdin, &mut piece[..]) {
                    Err(Errno::AGAIN | Errno::INTR) => {}
                    Ok(length @ 1..) => break length,
                    _ => return self.send(&Input::End),
                }
            };
            self.send(&Input::Bytes(piece[..length].to_vec()));
        }
    }
}

/// Writes a command's output to this process's own stream of the same name.
pub(super) fn show(channel: Channel, bytes: &[u8]) -> rustix::io::Result<()> {
    match channel {
        Channel::Stdout => write_all(io::stdout().as_fd(), bytes),
        Channel::Stderr => write_all(io::stderr().as_fd(), bytes),
    }
}

/// Writes to a standard stream, which another program may have made non-blocking.
fn write_all(file: BorrowedFd, mut bytes: &[u8]) -> rustix::io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(file, bytes) {
            Err(Errno::AGAIN | Errno::INTR) => wait_for(file, PollFlags::OUT),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

pub(super) fn wait_for(file: BorrowedFd, event: PollFlags) {
    let _ = rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&file, event)], None));
}
