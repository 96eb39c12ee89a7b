//! The system calls that only Linux has. The shims run nowhere else, but the binary's host side has to build on macOS.

pub(crate) use self::calls::*;

#[cfg(target_os = "linux")]
mod calls {
    use std::fs::File;
    use std::path::Path;

    pub use nix::unistd::execvpe;
    use rustix::event::PollFlags;
    use rustix::fd::AsFd;
    use rustix::fs::{MemfdFlags, Mode, OFlags};
    use rustix::io::Result;
    use rustix::pipe::SpliceFlags;
    pub use rustix::pipe::fcntl_setpipe_size as resize_pipe;

    pub const WRITER_ENDED: PollFlags = PollFlags::RDHUP;

    pub fn memory_file() -> Result<File> {
        rustix::fs::memfd_create("ai-sandbox", MemfdFlags::CLOEXEC).map(File::from)
    }

    pub fn unnamed_file(folder: &Path, mode: u32) -> Result<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).map(File::from)
    }

    /// Copies what is waiting in a pipe, without taking it out.
    pub fn tee(from: impl AsFd, into: impl AsFd, limit: usize) -> Result<usize> {
        rustix::pipe::tee(from, into, limit, SpliceFlags::NONBLOCK)
    }
}

#[cfg(not(target_os = "linux"))]
mod calls {
    use std::convert::Infallible;
    use std::ffi::{CStr, CString};
    use std::fs::File;
    use std::path::Path;

    use rustix::event::PollFlags;
    use rustix::fd::AsFd;
    use rustix::io::{Errno, Result};

    pub const WRITER_ENDED: PollFlags = PollFlags::HUP;

    pub fn execvpe(_: &CStr, _: &[CString], _: &[CString]) -> Result<Infallible> {
        Err(Errno::NOSYS)
    }

    pub fn resize_pipe(_: impl AsFd, _: usize) -> Result<usize> {
        Err(Errno::NOSYS)
    }

    pub fn memory_file() -> Result<File> {
        Err(Errno::NOSYS)
    }

    pub fn unnamed_file(_: &Path, _: u32) -> Result<File> {
        Err(Errno::NOSYS)
    }

    pub fn tee(_: impl AsFd, _: impl AsFd, _: usize) -> Result<usize> {
        Err(Errno::NOSYS)
    }
}
