//! The system calls that only Linux has. The shims run nowhere else, but the binary's host side has to build on macOS.

pub(crate) use self::calls::*;

#[cfg(target_os = "linux")]
mod calls {
    pub use nix::unistd::execvpe;
    use rustix::event::PollFlags;
    use rustix::fd::AsFd;
    use rustix::io::Result;
    use rustix::pipe::SpliceFlags;
    pub use rustix::pipe::fcntl_setpipe_size as resize_pipe;

    pub const WRITER_ENDED: PollFlags = PollFlags::RDHUP;

    /// Copies what is waiting in a pipe, without taking it out.
    pub fn tee(from: impl AsFd, into: impl AsFd, limit: usize) -> Result<usize> {
        rustix::pipe::tee(from, into, limit, SpliceFlags::NONBLOCK)
    }
}

#[cfg(not(target_os = "linux"))]
mod calls {
    use std::convert::Infallible;
    use std::ffi::{CStr, CString};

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

    pub fn tee(_: impl AsFd, _: impl AsFd, _: usize) -> Result<usize> {
        Err(Errno::NOSYS)
    }
}
