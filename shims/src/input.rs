//! Reads what a command will read, and leaves it there for the real tool.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, MemfdFlags};

use crate::text::word;

/// In bytes. A verdict that depends on more than this is a refusal.
pub(crate) const MAX_INPUT: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum InputError {
    #[error("cannot read {}: {source}", word(path))]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("its input is over {} MiB", MAX_INPUT >> 20)]
    TooLarge,
    #[error("{} is not a regular file, and could be read only once; use a file or stdin", word(.0))]
    ReadOnce(PathBuf),
}

/// The contents of a file that a command names, where `-` is stdin.
pub(crate) fn named(path: &Path) -> Result<Vec<u8>, InputError> {
    let unreadable = |source| InputError::Unreadable {
        path: path.to_owned(),
        source,
    };
    let bytes = if ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"]
        .iter()
        .any(|name| path == Path::new(name))
    {
        stdin().map_err(unreadable)?
    } else if path.metadata().map_err(unreadable)?.is_file() || path == Path::new("/dev/null") {
        File::open(path)
            .and_then(read_to_limit)
            .map_err(unreadable)?
    } else {
        substituted(path)
            .ok_or_else(|| InputError::ReadOnce(path.to_owned()))?
            .map_err(unreadable)?
    };
    if bytes.len() > MAX_INPUT {
        Err(InputError::TooLarge)
    } else {
        Ok(bytes)
    }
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
    let mut replay = File::from(rustix::fs::memfd_create("stdin", MemfdFlags::CLOEXEC)?);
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
    use std::os::unix::fs::OpenOptionsExt;
    let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
    let pipe =
        (path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd")).then(|| {
            File::options()
                .read(true)
                .custom_flags(flags)
                .open(path)
                .ok()
        })??;
    writer_ends(&pipe, 5).then(|| peek(&pipe))
}

/// Whether stdin begins with `opening` and is then held open, as by a program that waits for an answer.
pub(crate) fn is_a_dialogue(opening: &[u8]) -> bool {
    let stdin = io::stdin();
    let mut ready = [PollFd::new(&stdin, PollFlags::IN)];
    poll(&mut ready, None).is_ok()
        && peek(&stdin).is_ok_and(|start| start.starts_with(opening))
        && !writer_ends(&stdin, 1)
}

fn writer_ends(stream: impl AsFd, within_seconds: i64) -> bool {
    let is_file = rustix::fs::fstat(&stream)
        .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
    let timeout = Timespec {
        tv_sec: within_seconds,
        tv_nsec: 0,
    };
    is_file
        || poll(
            &mut [PollFd::new(&stream, PollFlags::RDHUP)],
            Some(&timeout),
        )
        .is_ok_and(|ready| ready > 0)
}

/// What is waiting in a pipe, socket or file, without taking it out.
fn peek(stream: impl AsFd) -> io::Result<Vec<u8>> {
    const PIPE_LIMIT: usize = 1 << 20;
    let (copy, into) = io::pipe()?;
    if rustix::pipe::tee(
        &stream,
        &into,
        PIPE_LIMIT,
        rustix::pipe::SpliceFlags::NONBLOCK,
    )
    .is_ok()
    {
        drop(into);
        let bytes = read_to_limit(copy)?;
        let is_whole = rustix::io::ioctl_fionread(&stream)? <= bytes.len() as u64;
        return if is_whole {
            Ok(bytes)
        } else {
            Err(io::ErrorKind::FileTooLarge.into())
        };
    }
    let mut start = vec![0; 64];
    let length = match rustix::net::recv(&stream, &mut start[..], rustix::net::RecvFlags::PEEK) {
        Ok((length, _)) => length,
        Err(_) => File::from(stream.as_fd().try_clone_to_owned()?).read_at(&mut start, 0)?,
    };
    start.truncate(length);
    Ok(start)
}
