//! Reads what a command will read, and leaves it there for the real tool.

use std::fs::File;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use ai_sandbox_evaluate::Unknown;
use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, PathError};
use rustix::event::{PollFd, poll};
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::net::RecvFlags;

use crate::system;

/// The most input that is read, in bytes. A verdict that depends on more is a refusal.
pub(crate) const MAX_INPUT: usize = 32 << 20;
/// The most that a pipe may hold by the kernel's default, in bytes.
const MAX_PEEKED: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum InputError {
    #[error(transparent)]
    Unreadable(#[from] PathError),
    #[error("its input is over {} MiB", MAX_INPUT >> 20)]
    TooLarge,
    #[error("{} is not a regular file, and could be read only once; use a file or stdin", word(.0))]
    ReadOnce(PathBuf),
}

impl InputError {
    /// Whether there is no such file.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Unreadable(error) if matches!(error.source.kind(), NotFound | NotADirectory))
    }
}

impl From<InputError> for Unknown {
    fn from(error: InputError) -> Self {
        Self::Input(Rc::new(error))
    }
}

/// The contents of a file that a command names, where `-` is stdin.
pub(crate) fn named(path: &Path) -> Result<Vec<u8>, InputError> {
    let names_of_stdin = ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"].map(Path::new);
    let bytes = if names_of_stdin.contains(&path) {
        stdin().at("read", path)?
    } else if path.metadata().at("read", path)?.is_file() || path == Path::new("/dev/null") {
        File::open(path).and_then(read_to_limit).at("read", path)?
    } else {
        substituted(path)
            .ok_or_else(|| InputError::ReadOnce(path.to_owned()))?
            .at("read", path)?
    };
    if bytes.len() > MAX_INPUT {
        return Err(InputError::TooLarge);
    }
    Ok(bytes)
}

fn read_to_limit(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_INPUT as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn stdin() -> io::Result<Vec<u8>> {
    let mut source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let bytes = read_to_limit(&source)?;
    if source.metadata()?.is_file() {
        source.seek_relative(-(bytes.len() as i64))?;
        return Ok(bytes);
    }
    let mut replay = ai_sandbox_git::memory_file(&[])?;
    replay.write_all(&bytes)?;
    if bytes.len() > MAX_INPUT {
        // Too much to judge, but in warn mode the command still runs. An endless input is cut short.
        io::copy(&mut (&source).take(8 * MAX_INPUT as u64), &mut replay)?;
    }
    replay.rewind()?;
    rustix::stdio::dup2_stdin(replay)?;
    Ok(bytes)
}

/// The shell's `<(command)` is a pipe. Once its writer is done, it can be copied without emptying it.
fn substituted(path: &Path) -> Option<io::Result<Vec<u8>>> {
    if !path.starts_with("/dev/fd") && !path.starts_with("/proc/self/fd") {
        return None;
    }
    let mut options = File::options();
    options.custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32);
    let pipe = options.read(true).open(path).ok()?;
    writer_ends(&pipe, Duration::from_secs(5)).then(|| peek(&pipe))
}

/// What stdin holds so far, if its writer has sent something that `awaits_answer` and then holds it open.
/// Nothing is taken out of stdin. `None` means that it can be read to its end.
pub(crate) fn start_of_dialogue(awaits_answer: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let stdin = io::stdin();
    // A writer whose pipe is full waits for us, and not for an answer.
    let capacity = system::resize_pipe(&stdin, MAX_PEEKED).unwrap_or(1 << 16);
    while !writer_ends(&stdin, Duration::from_millis(20)) {
        match peek(&stdin) {
            Ok(sent) if awaits_answer(&sent) => {
                return (!writer_ends(&stdin, Duration::from_secs(1)))
                    .then(|| peek(&stdin).unwrap_or(sent));
            }
            Ok(sent) if sent.len() < capacity / 2 => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => return None,
        }
    }
    None
}

/// A stream that is neither a pipe nor a socket counts as ended, since it cannot be looked into.
fn writer_ends(stream: impl AsFd, within: Duration) -> bool {
    let kind = rustix::fs::fstat(&stream).map(|stat| FileType::from_raw_mode(stat.st_mode));
    let mut ended = [PollFd::new(&stream, system::WRITER_ENDED)];
    !matches!(kind, Ok(FileType::Fifo | FileType::Socket))
        || poll(&mut ended, within.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
}

/// What is waiting in a pipe or socket, without taking it out.
fn peek(stream: impl AsFd) -> io::Result<Vec<u8>> {
    let (copy, into) = io::pipe()?;
    _ = system::resize_pipe(&into, MAX_PEEKED);
    let waiting = rustix::io::ioctl_fionread(&stream)?;
    let bytes = match system::tee(&stream, &into, MAX_PEEKED) {
        Err(Errno::INVAL) => {
            let mut bytes = vec![0; MAX_PEEKED];
            let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
            let (length, _) = rustix::net::recv(&stream, &mut bytes[..], flags)?;
            bytes.truncate(length);
            bytes
        }
        copied => {
            copied?;
            drop(into);
            read_to_limit(copy)?
        }
    };
    if waiting <= bytes.len() as u64 {
        Ok(bytes)
    } else {
        Err(io::ErrorKind::FileTooLarge.into())
    }
}
