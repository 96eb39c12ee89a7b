//! Runs one command, with its streams, its terminal and its signals on a stream of the link.

use std::future::pending;
use std::io::{self, pipe};
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::process;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, open};
use rustix::process::{
    Pid, Signal as NativeSignal, kill_process, kill_process_group, test_kill_process_group,
};
use rustix::pty::{ptsname, unlockpt};
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf, split};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::children::Children;
use super::nonblocking;
use crate::inside::ENTRYPOINT;
use crate::link::messages::{Channel, Command, Input, Output, PIECE, Signal, Size, Streams};
use crate::link::{Stream, frames};

/// The exit status of a command that could not be started.
const NOT_STARTED: u8 = 125;
/// The most that is passed on after the command has ended, in bytes. No pipe holds more, so the rest is another process's.
const MAX_REST: usize = 1 << 20;

/// How long a command whose time is up has to end by itself.
const GRACE: Duration = Duration::from_secs(10);

/// This process's ends of a command's streams.
struct Ends {
    input: Sender,
    /// stdout, and stderr unless it is merged with that.
    outputs: [Option<Receiver>; 2],
    terminal: Option<OwnedFd>,
}

/// What the side of the input has to tell the side of the output.
enum Note {
    Taken,
    Close(Channel),
}

pub(super) async fn run(command: &Command, children: &Children, stream: Stream) -> io::Result<()> {
    let (from_host, mut to_host) = split(stream);
    let (ends, pid, status) = match start(command, children) {
        Ok(started) => started,
        Err(error) => {
            let message = format!("ai-sandbox: error: cannot start the command: {error}\n");
            frames::send(
                &mut to_host,
                &Output::Bytes(Channel::Stderr, message.into()),
            )
            .await?;
            return frames::send(&mut to_host, &Output::Exit(Some(NOT_STARTED))).await;
        }
    };
    let ((notes, noted), (pieces, to_deliver)) = (unbounded_channel(), unbounded_channel());
    tokio::spawn(deliver(to_deliver, ends.input, notes.clone()));
    let expiry = Notify::new();
    let status = exit_status(pid, status, &expiry);
    tokio::select! {
        failure = take_input(from_host, pid, ends.terminal, pieces, notes, &expiry) => failure,
        outcome = give_output(to_host, ends.outputs, noted, status) => outcome,
    }
}

/// Waits for the command's end. Once its time is up, that is the end of its whole group, since a shell in front of an agent
/// would end at once.
async fn exit_status(pid: Pid, mut status: oneshot::Receiver<u8>, expiry: &Notify) -> Option<u8> {
    tokio::select! {
        status = &mut status => return status.ok(),
        () = expiry.notified() => {}
    }
    signal_group(pid, NativeSignal::TERM);
    signal_group(pid, NativeSignal::CONT);
    let group_ends = async {
        while test_kill_process_group(pid).is_ok() {
            sleep(GRACE / 200).await;
        }
    };
    if timeout(GRACE, group_ends).await.is_err() {
        signal_group(pid, NativeSignal::KILL);
    }
    status.await.ok()
}

/// Sends a signal to the command's process group, or to the command if it has not made that yet.
fn signal_group(pid: Pid, signal: NativeSignal) {
    let _ = kill_process_group(pid, signal).or_else(|_| kill_process(pid, signal));
}

fn start(command: &Command, children: &Children) -> io::Result<(Ends, Pid, oneshot::Receiver<u8>)> {
    let mut process = process::Command::new(ENTRYPOINT);
    process.arg("enter").args(&command.arguments);
    process
        .envs(&command.variables)
        .current_dir(&command.folder);
    let ends = connect(&mut process, command.streams)?;
    let (pid, status) = children.spawn(&mut process)?;
    Ok((ends, pid, status))
}

/// Gives a process its standard streams.
fn connect(process: &mut process::Command, streams: Streams) -> io::Result<Ends> {
    let (mut terminal, mut errors) = (None, None);
    let (stdin, input, output, stdout): (OwnedFd, OwnedFd, OwnedFd, OwnedFd) =
        match streams.terminal {
            Some(size) => {
                let (master, slave) = open_terminal(size)?;
                terminal = Some(master.try_clone()?);
                (slave.try_clone()?, master.try_clone()?, master, slave)
            }
            None => {
                let ((stdin, input), (output, stdout)) = (pipe()?, pipe()?);
                (stdin.into(), input.into(), output.into(), stdout.into())
            }
        };
    if streams.is_merged {
        process.stderr(stdout.try_clone()?);
    } else {
        let (ours, stderr) = pipe()?;
        errors = Some(Receiver::from_owned_fd(ours.into())?);
        process.stderr(stderr);
    }
    process.stdin(stdin).stdout(stdout);
    let output = Receiver::from_owned_fd_unchecked(nonblocking(output)?)?;
    Ok(Ends {
        input: Sender::from_owned_fd_unchecked(nonblocking(input)?)?,
        outputs: [Some(output), errors],
        terminal,
    })
}

/// A new pseudo-terminal's master and slave.
fn open_terminal(size: Size) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = open("/dev/ptmx", flags, Mode::empty())?;
    unlockpt(&master)?;
    let slave = open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    // Otherwise a backspace takes away only the last byte of a character.
    let mut settings = tcgetattr(&slave)?;
    settings.input_modes |= InputModes::IUTF8;
    tcsetattr(&slave, OptionalActions::Now, &settings)?;
    resize(&master, size);
    Ok((master, slave))
}

fn resize(terminal: &OwnedFd, size: Size) {
    let size = Winsize {
        ws_row: size.rows,
        ws_col: size.columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let _ = tcsetwinsize(terminal, size);
}

/// Acts on what the host sends. It returns only if the stream fails.
async fn take_input(
    mut from_host: ReadHalf<Stream>,
    pid: Pid,
    terminal: Option<OwnedFd>,
    pieces: UnboundedSender<Option<Vec<u8>>>,
    notes: UnboundedSender<Note>,
    expiry: &Notify,
) -> io::Result<()> {
    loop {
        match frames::receive(&mut from_host).await? {
            Input::Bytes(piece) => _ = pieces.send(Some(piece)),
            Input::End => _ = pieces.send(None),
            Input::Close(channel) => _ = notes.send(Note::Close(channel)),
            Input::Resize(size) => terminal.iter().for_each(|master| resize(master, size)),
            Input::Expire => expiry.notify_one(),
            // A terminal would send these to the whole group.
            Input::Signal(signal @ (Signal::HangUp | Signal::Interrupt | Signal::Quit)) => {
                signal_group(pid, signal.native());
            }
            Input::Signal(signal) => _ = kill_process(pid, signal.native()),
        }
    }
}

/// Writes each piece of input to the command, until the input ends or the command closes it.
async fn deliver(
    mut pieces: UnboundedReceiver<Option<Vec<u8>>>,
    mut input: Sender,
    notes: UnboundedSender<Note>,
) -> io::Result<()> {
    while let Some(Some(piece)) = pieces.recv().await {
        tokio::select! {
            written = input.write_all(&piece) => written?,
            () = notes.closed() => break,
        }
        let _ = notes.send(Note::Taken);
    }
    Ok(())
}

/// Sends the command's output, and then its exit status.
async fn give_output(
    mut to_host: WriteHalf<Stream>,
    [mut stdout, mut stderr]: [Option<Receiver>; 2],
    mut notes: UnboundedReceiver<Note>,
    status: impl Future<Output = Option<u8>>,
) -> io::Result<()> {
    let mut status = pin!(status);
    let status = loop {
        let message = tokio::select! {
            piece = next_piece(&mut stdout) => Output::Bytes(Channel::Stdout, piece),
            piece = next_piece(&mut stderr) => Output::Bytes(Channel::Stderr, piece),
            Some(note) = notes.recv() => {
                match note {
                    Note::Taken => frames::send(&mut to_host, &Output::Taken).await?,
                    Note::Close(Channel::Stdout) => stdout = None,
                    Note::Close(Channel::Stderr) => stderr = None,
                }
                continue;
            }
            status = &mut status => break status,
        };
        frames::send(&mut to_host, &message).await?;
    };
    for (channel, output) in [(Channel::Stdout, stdout), (Channel::Stderr, stderr)] {
        let Some(mut output) = output else { continue };
        let (mut piece, mut sent) = (vec![0; PIECE], 0);
        while sent < MAX_REST
            && let Ok(length @ 1..) = rustix::io::read(&output, &mut piece[..])
        {
            frames::send(
                &mut to_host,
                &Output::Bytes(channel, piece[..length].to_vec()),
            )
            .await?;
            sent += length;
        }
        // A process that goes on in the background must not die of a closed pipe.
        tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
    }
    frames::send(&mut to_host, &Output::Exit(status)).await
}

/// The next piece of an output. Once that has ended, this waits for ever.
async fn next_piece(output: &mut Option<Receiver>) -> Vec<u8> {
    let mut piece = Vec::with_capacity(PIECE);
    if let Some(open) = output
        && let Ok(1..) = open.take(PIECE as u64).read_buf(&mut piece).await
    {
        return piece;
    }
    *output = None;
    pending().await
}
