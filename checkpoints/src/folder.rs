//! An open folder. Each operation takes one name, and none follows a link, so none can leave the workspace.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};

const READ: OFlags = OFlags::RDONLY
    .union(OFlags::CLOEXEC)
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY);

pub(crate) struct Folder(OwnedFd);

/// What `stat` says of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub kind: FileType,
    pub mode: u32,
    pub size: u64,
    pub device: u64,
    pub inode: u64,
    pub has_other_names: bool,
    /// The times of the last write and of the last change of any kind, in nanoseconds since 1970.
    /// A program can set the first, but not the second.
    pub modified: i128,
    pub changed: i128,
}

impl From<Stat> for Status {
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    fn from(stat: Stat) -> Self {
        Self {
            kind: FileType::from_raw_mode(stat.st_mode),
            mode: stat.st_mode as u32 & 0o7777,
            size: stat.st_size as u64,
            device: stat.st_dev as u64,
            inode: stat.st_ino as u64,
            has_other_names: stat.st_nlink > 1,
            modified: stat.st_mtime as i128 * 1_000_000_000 + stat.st_mtime_nsec as i128,
            changed: stat.st_ctime as i128 * 1_000_000_000 + stat.st_ctime_nsec as i128,
        }
    }
}

impl Status {
    /// The status of an open file or folder.
    pub fn of(open: impl AsFd) -> io::Result<Self> {
        Ok(fs::fstat(open)?.into())
    }
}

impl Folder {
    /// Opens a path that the user has chosen, so this alone follows links.
    pub fn at(path: &Path) -> io::Result<Self> {
        let flags = READ | OFlags::DIRECTORY;
        Ok(Self(fs::open(path, flags, Mode::empty())?))
    }

    pub fn subfolder(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        let flags = READ | OFlags::DIRECTORY | OFlags::NOFOLLOW;
        Ok(Self(fs::openat(self, name.as_ref(), flags, Mode::empty())?))
    }

    /// The names of the entries, sorted by their bytes.
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(self)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    pub fn status(&self, name: impl AsRef<OsStr>) -> io::Result<Status> {
        Ok(fs::statat(self, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW)?.into())
    }

    /// Opens a regular file. A FIFO that has taken its place is an error, and does not block.
    pub fn file(&self, name: impl AsRef<OsStr>) -> io::Result<(File, Status)> {
        let file = fs::openat(self, name.as_ref(), READ | OFlags::NOFOLLOW, Mode::empty())?;
        let status = Status::of(&file)?;
        if status.kind != FileType::RegularFile {
            return Err(io::Error::other("it is no longer a regular file"));
        }
        Ok((file.into(), status))
    }

    /// The bytes of a regular file, if it has at most `limit`.
    pub fn contents(&self, name: impl AsRef<OsStr>, limit: u64) -> io::Result<Vec<u8>> {
        let (file, status) = self.file(name)?;
        if status.size > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = Vec::with_capacity(status.size as usize);
        file.take(status.size).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Whether it is a repository's own folder. `names` are its entries.
    pub fn is_git(&self, names: &[OsString]) -> bool {
        let is_folder = |name| {
            self.status(name)
                .is_ok_and(|status| status.kind == FileType::Directory)
        };
        names.iter().any(|name| name == "HEAD") && is_folder("objects") && is_folder("refs")
    }

    pub fn link(&self, name: &OsStr) -> io::Result<OsString> {
        let target = fs::readlinkat(self, name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()))
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
