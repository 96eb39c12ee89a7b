//! The atomic write: a file or link that appears under its name only once it is whole.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, process};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, openat, renameat, symlinkat, unlinkat};
use rustix::io::Errno;

/// How the temporary name of a draft begins.
pub(crate) const PREFIX: &str = ".ai-sandbox-draft-";
/// The folder through which a file with no name can be given one.
const OPEN_FILES: &str = "/proc/self/fd";

/// A file or link that is being made in a folder. Dropping it leaves nothing behind.
///
/// Every step is relative to the open folder, so a symbolic link that is swapped in above it redirects nothing.
/// Flushing the contents to disk is left to the caller.
pub struct Draft<'a> {
    folder: BorrowedFd<'a>,
    state: State,
}

enum State {
    /// The file has no name, so nothing is left of it even after a kill.
    Unnamed(File),
    /// The draft has this temporary name.
    Named(String),
}

impl<'a> Draft<'a> {
    /// Starts an empty file that only its owner can use, and returns it open for reading and writing.
    pub fn file(folder: &'a impl AsFd) -> io::Result<(Self, File)> {
        let folder = folder.as_fd();
        if let Some(file) = unnamed_file(folder) {
            let state = State::Unnamed(file.try_clone()?);
            return Ok((Self { folder, state }, file));
        }
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let (draft, file) = Self::named(folder, |name| {
            openat(folder, name, flags, Mode::RUSR | Mode::WUSR)
        })?;
        Ok((draft, file.into()))
    }

    /// Starts a symbolic link to `target`.
    pub fn symlink(folder: &'a impl AsFd, target: &Path) -> io::Result<Self> {
        let folder = folder.as_fd();
        Ok(Self::named(folder, |name| symlinkat(target, folder, name))?.0)
    }

    /// Starts a further name for `original`, which may itself be a symbolic link.
    pub fn hard_link(folder: &'a impl AsFd, original: &Path) -> io::Result<Self> {
        let folder = folder.as_fd();
        let link = |name: &str| linkat(CWD, original, folder, name, AtFlags::empty());
        Ok(Self::named(folder, link)?.0)
    }

    /// Changes the draft's owner and group. For a symbolic link, these are the link's own.
    pub fn set_owner(&self, user: u32, group: u32) -> io::Result<()> {
        match &self.state {
            State::Unnamed(file) => std::os::unix::fs::fchown(file, Some(user), Some(group)),
            State::Named(name) => Ok(rustix::fs::chownat(
                self.folder,
                name,
                Some(rustix::fs::Uid::from_raw_unchecked(user)),
                Some(rustix::fs::Gid::from_raw_unchecked(group)),
                AtFlags::SYMLINK_NOFOLLOW,
            )?),
        }
    }

    /// Gives the draft its name, in the place of any file that has it. `name` is relative to the draft's folder.
    pub fn replace(self, name: impl AsRef<Path>) -> io::Result<()> {
        let name = name.as_ref();
        match &self.state {
            State::Named(temporary) => Ok(renameat(self.folder, temporary, self.folder, name)?),
            State::Unnamed(_) => match self.link(name) {
                // Only a rename replaces a file in one step, and only a file with a name can be renamed.
                Err(Errno::EXIST) => {
                    let (named, ()) = Self::named(self.folder, |free| self.link(free.as_ref()))?;
                    named.replace(name)
                }
                linked => Ok(linked?),
            },
        }
    }

    /// Gives the draft its name, unless a file has that name already. That file then stays as it is.
    pub fn create_if_missing(self, name: impl AsRef<Path>) -> io::Result<()> {
        match self.link(name.as_ref()) {
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            // Some file systems, such as a virtual machine's shared folder, have no hard links.
            Err(Errno::PERM | Errno::NOTSUP) => {
                match rustix::fs::statat(self.folder, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
                    Err(Errno::NOENT) => self.replace(name),
                    found => Ok(found.map(drop)?),
                }
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Calls `make` with one temporary name after another, until one is free.
    fn named<T>(
        folder: BorrowedFd<'a>,
        make: impl Fn(&str) -> Result<T, Errno>,
    ) -> io::Result<(Self, T)> {
        // No name is used twice, so that dropping one draft cannot remove another thread's.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        for _ in 0..u16::MAX {
            let number = NEXT.fetch_add(1, Ordering::Relaxed);
            let name = format!("{PREFIX}{}-{number}", process::id());
            match make(&name) {
                Ok(made) => {
                    let state = State::Named(name);
                    return Ok((Self { folder, state }, made));
                }
                Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(Errno::EXIST.into())
    }

    /// Gives the draft the further name `name`, which must be free.
    fn link(&self, name: &Path) -> Result<(), Errno> {
        match &self.state {
            State::Unnamed(file) => {
                let open_file = format!("{OPEN_FILES}/{}", file.as_raw_fd());
                linkat(CWD, open_file, self.folder, name, AtFlags::SYMLINK_FOLLOW)
            }
            State::Named(temporary) => {
                linkat(self.folder, temporary, self.folder, name, AtFlags::empty())
            }
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // The name can outlast a rename too: renaming onto another link of the same file does nothing.
        if let State::Named(temporary) = &self.state {
            let _ = unlinkat(self.folder, temporary, AtFlags::empty());
        }
    }
}

/// A file with no name, if the file system has those and there is a `/proc` to name it through.
#[cfg(target_os = "linux")]
fn unnamed_file(folder: BorrowedFd) -> Option<File> {
    if !Path::new(OPEN_FILES).is_dir() {
        return None;
    }
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = openat(folder, ".", flags, Mode::RUSR | Mode::WUSR).ok()?;
    Some(file.into())
}

#[cfg(not(target_os = "linux"))]
fn unnamed_file(_: BorrowedFd) -> Option<File> {
    None
}
