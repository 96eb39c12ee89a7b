//! `run --attach`: shows a detached run's output so far and as it comes. On a terminal, it also passes the keys on.

use std::io::{self, IsTerminal, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, Lock, Sharing, Wait, files};
use rustix::event::PollFlags;
use rustix::io::Errno;
use signal_hook::consts::{SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use super::client::{self, show};
use super::control::Request;
use super::folder;
use super::runs::output::{Piece, Reader};
use super::runs::{self, Outcome, RunFolder, RunRecord};
use super::screen::Screen;
use super::terminal::{self, Raw};
use crate::link::frames;
use crate::link::messages::{Channel, Input, PIECE, Size};
use crate::{LaunchError, Result, say};

/// Ctrl-\, as a plain terminal sends it, and under the keyboard protocols of kitty and of xterm.
const DETACH_KEYS: [&[u8]; 4] = [b"\x1c", b"\x1b[92;5u", b"\x1b[92;5:1u", b"\x1b[27;5;92~"];
/// How much of the earlier output a terminal is shown before the command draws its screen again, in bytes.
const REPLAYED: usize = 256 << 10;
/// How long the command has to notice a change of size before the next.
const REDRAW_TIME: Duration = Duration::from_millis(100);
const GAP: &str = "some of the output is no longer kept, since there was too much";

/// The way to the command, for the threads that pass keys and sizes on.
struct Keyboard {
    stream: Mutex<UnixStream>,
    /// Another handle of the same connection, with which a thread that waits to write can be woken.
    connection: UnixStream,
    has_detached: AtomicBool,
}

/// Returns the command's exit status, or 0 if the user has detached first.
pub fn attach(name: &str) -> Result<u8> {
    let record = runs::find(name)?;
    if !record.is_detached {
        return Err(LaunchError::NotDetached(name.to_owned()));
    }
    let (folder, mut stream) = (RunFolder::of(&record.id)?, None);
    if let (Some(sandbox), Outcome::Running) = (record.sandbox_name(), record.outcome) {
        // A run that has just ended does not answer.
        stream = client::ask(&sandbox, &Request::Attach(record.id.clone())).ok();
    }
    let mut reader = Reader::new(&folder);
    match stream {
        Some(stream) if record.has_terminal && terminal::streams().terminal.is_some() => {
            say("attached; Ctrl-\\ detaches again");
            if take_part(&mut reader, &stream).at("show", "the output")? {
                say(format_args!(
                    "detached; to come back, run: ai-sandbox run --attach {}",
                    word(name)
                ));
                return Ok(0);
            }
        }
        _ => watch(&mut reader, stream.as_ref(), &record).at("show", "the output")?,
    }
    status_of(&record, &folder)
}

/// Shows all the output that is kept, and then the rest as it comes.
fn watch(reader: &mut Reader, stream: Option<&UnixStream>, record: &RunRecord) -> io::Result<()> {
    if !(record.has_terminal && io::stdout().is_terminal()) {
        return follow(reader, stream, |channel, bytes| Ok(show(channel, bytes)?));
    }
    // Nothing reads this terminal's replies, so they would end up at the user's prompt.
    let mut screen = Screen::default();
    let shown = follow(reader, stream, |channel, bytes| {
        Ok(show(channel, &screen.replay(bytes))?)
    });
    terminal::reset(&screen, None);
    shown
}

/// Passes each piece of output to `each`, until the stream closes.
fn follow(
    reader: &mut Reader,
    mut stream: Option<&UnixStream>,
    mut each: impl FnMut(Channel, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        while let Some(piece) = reader.next()? {
            match piece {
                Piece::Bytes(channel, bytes) => each(channel, &bytes)?,
                Piece::Gap(_) => say(GAP),
            }
        }
        let Some(open) = &mut stream else {
            return Ok(());
        };
        match open.read(&mut [0; 4096]) {
            Ok(1..) => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => stream = None,
        }
    }
}

/// Makes this terminal the command's, until that ends or the user detaches. Returns whether the user has.
fn take_part(reader: &mut Reader, stream: &UnixStream) -> io::Result<bool> {
    let keyboard = Arc::new(Keyboard {
        stream: stream.try_clone()?.into(),
        connection: stream.try_clone()?,
        has_detached: AtomicBool::new(false),
    });
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGWINCH])?;
    let mut raw = Raw::start()?;
    let mut earlier = Vec::new();
    while let Some(Piece::Bytes(_, bytes) | Piece::Gap(bytes)) = reader.next()? {
        earlier.extend(bytes);
    }
    show(Channel::Stdout, &recent(&earlier, &mut raw.screen))?;

    let own = Arc::clone(&keyboard);
    thread::Builder::new().spawn(move || own.pass_keys())?;
    let own = Arc::clone(&keyboard);
    thread::Builder::new().spawn(move || {
        own.have_redrawn();
        for signal in signals.forever() {
            match signal {
                SIGWINCH => own.send(&Input::Resize(terminal::size())),
                SIGPIPE => {}
                _ => own.detach(),
            }
        }
    })?;
    let shown = follow(reader, Some(stream), |channel, bytes| {
        raw.screen.follow(bytes);
        Ok(show(channel, bytes)?)
    });
    terminal::reset(&raw.screen, None);
    let has_detached = keyboard.has_detached.load(Ordering::SeqCst);
    if has_detached {
        let _ = show(Channel::Stdout, b"\r\n");
    }
    shown.map(|()| has_detached)
}

/// The end of the output, after what sets the modes that the rest has set.
fn recent(output: &[u8], screen: &mut Screen) -> Vec<u8> {
    let mut start = output.len().saturating_sub(REPLAYED);
    if start > 0 {
        // Neither a character nor a sequence is cut in two at one of these.
        let is_boundary = |byte: &u8| matches!(byte, b'\n' | 0x1b);
        start += output[start..].iter().position(is_boundary).unwrap_or(0);
    }
    screen.follow(&output[..start]);
    [screen.modes(), screen.replay(&output[start..])].concat()
}

impl Keyboard {
    fn send(&self, input: &Input) {
        let stream = self.stream.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = frames::write(&*stream, input);
    }

    fn detach(&self) {
        self.has_detached.store(true, Ordering::SeqCst);
        let _ = self.connection.shutdown(Shutdown::Both);
    }

    /// Has the command draw its screen again, which programs do when their window changes its size.
    fn have_redrawn(&self) {
        let size = terminal::size();
        let columns = size.columns.saturating_sub(1);
        self.send(&Input::Resize(Size { columns, ..size }));
        thread::sleep(REDRAW_TIME);
        self.send(&Input::Resize(terminal::size()));
    }

    fn pass_keys(&self) {
        let (stdin, mut piece) = (io::stdin(), vec![0; PIECE]);
        loop {
            client::wait_for(stdin.as_fd(), PollFlags::IN);
            let keys = match rustix::io::read(&stdin, &mut piece[..]) {
                Err(Errno::AGAIN | Errno::INTR) => continue,
                Ok(length @ 1..) => &piece[..length],
                _ => return self.detach(),
            };
            let is_detach_key =
                |at: &usize| DETACH_KEYS.iter().any(|key| keys[*at..].starts_with(key));
            let end = (0..keys.len()).find(is_detach_key);
            self.send(&Input::Bytes(keys[..end.unwrap_or(keys.len())].to_vec()));
            if end.is_some() {
                return self.detach();
            }
        }
    }
}

/// Waits until the run has been summed up, shows that, and returns its status.
fn status_of(record: &RunRecord, folder: &RunFolder) -> Result<u8> {
    drop(Lock::acquire(&folder.0, Sharing::Shared, Wait::Forever)?);
    let _ = show(
        Channel::Stderr,
        &files::read(&folder.summary())?.unwrap_or_default(),
    );
    let ended = folder.load()?;
    match ended.ok_or_else(|| LaunchError::NoSuchRun(record.id.clone()))? {
        RunRecord {
            error: Some(message),
            ..
        } => Err(LaunchError::Supervisor(message)),
        RunRecord {
            status: Some(status),
            ..
        } => Ok(status),
        RunRecord { ended, .. } => {
            if let (Some(sandbox), None) = (record.sandbox_name(), ended) {
                folder::recover_after_loss(&sandbox);
            }
            Err(LaunchError::Lost)
        }
    }
}
