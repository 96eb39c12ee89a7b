//! A file that appears under its name only once it is whole.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD};
use tempfile::TempPath;

/// As git makes its objects.
const READ_ONLY: u32 = 0o444;
const RESTORING: &str = ".restore";
const OPEN_FILES: &str = "/proc/self/fd";

/// A file that is being written. It has no name, so nothing is left of it even after a kill.
pub(in crate::saved) struct Draft {
    pub file: File,
    /// Only where the file system has no nameless files, or there is no `/proc` to name one through.
    temporary_name: Option<TempPath>,
}

impl Draft {
    /// The draft of an object.
    pub fn new_in(folder: &Path) -> io::Result<Self> {
        // `git gc` removes stale files with this prefix.
        Self::open(folder, READ_ONLY, "tmp_obj_")
    }

    /// The draft of a file in a working tree.
    pub fn private_in(folder: &Path) -> io::Result<Self> {
        Self::open(folder, 0o600, RESTORING)
    }

    fn open(folder: &Path, mode: u32, prefix: &str) -> io::Result<Self> {
        if Path::new(OPEN_FILES).is_dir()
            && let Ok(file) = crate::system::unnamed_file(folder, mode)
        {
            return Ok(Self {
                file,
                temporary_name: None,
            });
        }
        let (file, name) = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(Permissions::from_mode(mode))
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
            None => link(&self.file, path),
        };
        published.or_else(|error| {
            if error.kind() == io::ErrorKind::AlreadyExists {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    /// Gives it its name, in the place of any file that has it.
    pub fn replace(self, path: &Path) -> io::Result<()> {
        let name = match self.temporary_name {
            Some(name) => name,
            None => match link(&self.file, path) {
                // Only a rename replaces a file in one step, and that takes a name.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    tempfile::Builder::new()
                        .prefix(RESTORING)
                        .make_in(path.parent().unwrap_or(path), |name| link(&self.file, name))?
                        .into_temp_path()
                }
                linked => return linked,
            },
        };
        name.persist(path).map_err(|error| error.error)
    }
}

fn link(file: &File, path: &Path) -> io::Result<()> {
    let open_file = format!("{OPEN_FILES}/{}", file.as_raw_fd());
    Ok(rustix::fs::linkat(
        CWD,
        open_file,
        CWD,
        path,
        AtFlags::SYMLINK_FOLLOW,
    )?)
}
