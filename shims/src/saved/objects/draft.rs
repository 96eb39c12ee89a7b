//! A file that appears under its name only once it is whole.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::TempPath;

/// As git makes its objects.
const READ_ONLY: u32 = 0o444;
const OPEN_FILES: &str = "/proc/self/fd";

/// A file that is being written. It has no name, so nothing is left of it even after a kill.
pub(super) struct Draft {
    pub file: File,
    /// Only where the file system has no nameless files, or there is no `/proc` to name one through.
    temporary_name: Option<TempPath>,
}

impl Draft {
    pub fn new_in(folder: &Path) -> io::Result<Self> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        if Path::new(OPEN_FILES).is_dir()
            && let Ok(file) = rustix::fs::open(folder, flags, Mode::from_raw_mode(READ_ONLY))
        {
            return Ok(Self {
                file: file.into(),
                temporary_name: None,
            });
        }
        // `git gc` removes stale files with this prefix.
        let (file, name) = tempfile::Builder::new()
            .prefix("tmp_obj_")
            .permissions(Permissions::from_mode(READ_ONLY))
            .tempfile_in(folder)?
            .into_parts();
        Ok(Self {
            file,
            temporary_name: Some(name),
        })
    }

    /// Gives it its name. A file that already has that name has the same contents, and stays.
    pub fn publish(self, path: &Path) -> io::Result<()> {
        let published = match self.temporary_name {
            Some(name) => name.persist_noclobber(path).map_err(|error| error.error),
            None => {
                let open_file = format!("{OPEN_FILES}/{}", self.file.as_raw_fd());
                rustix::fs::linkat(CWD, open_file, CWD, path, AtFlags::SYMLINK_FOLLOW)
                    .map_err(Into::into)
            }
        };
        published.or_else(|error| {
            if error.kind() == io::ErrorKind::AlreadyExists {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}
