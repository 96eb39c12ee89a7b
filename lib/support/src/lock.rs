//! An advisory lock between processes, on a file or a folder.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::fs::OFlags;

use crate::{At, PathError};

/// The time between two tries to get a lock.
const PAUSE: Duration = Duration::from_millis(2);

/// Who else may hold a lock at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Exclusive,
    Shared,
}

/// How long to wait for another process to let go.
#[derive(Clone, Copy, Debug)]
pub enum Wait {
    Never,
    AtMost(Duration),
    Forever,
}

/// A held lock. It ends when this is dropped, or when the process dies.
#[derive(Debug)]
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Locks a file or folder that exists, for this process alone. It is an error if the wait runs out.
    pub fn exclusive(path: &Path, wait: Wait) -> Result<Self, PathError> {
        match Self::acquire(path, Sharing::Exclusive, wait)? {
            Some(lock) => Ok(lock),
            None => Err(io::Error::other("another process keeps it locked")).at("lock", path),
        }
    }

    /// Locks a file or folder that exists. Returns `None` if the wait runs out.
    pub fn acquire(path: &Path, sharing: Sharing, wait: Wait) -> Result<Option<Self>, PathError> {
        loop {
            // Without this flag, opening a named pipe would wait for a writer.
            let file = File::options()
                .read(true)
                .custom_flags(OFlags::NONBLOCK.bits() as i32)
                .open(path)
                .at("lock", path)?;
            let path = path.to_owned();
            let mut lock = Self { file, path };
            if !lock.change(sharing, wait)? {
                return Ok(None);
            }
            // The last holder may have replaced the file, and a lock on the old one keeps nobody out.
            if lock.is_current().at("lock", &lock.path)? {
                return Ok(Some(lock));
            }
        }
    }

    /// Changes the kind of lock. Returns false if the wait runs out, and then no lock is held any longer.
    pub fn change(&mut self, sharing: Sharing, wait: Wait) -> Result<bool, PathError> {
        let patience = match (wait, sharing) {
            (Wait::Never, _) => Duration::ZERO,
            (Wait::AtMost(time), _) => time,
            (Wait::Forever, Sharing::Exclusive) => {
                return self.file.lock().map(|()| true).at("lock", &self.path);
            }
            (Wait::Forever, Sharing::Shared) => {
                let locked = self.file.lock_shared();
                return locked.map(|()| true).at("lock", &self.path);
            }
        };
        let start = Instant::now();
        loop {
            let tried = match sharing {
                Sharing::Exclusive => self.file.try_lock(),
                Sharing::Shared => self.file.try_lock_shared(),
            };
            match tried {
                Ok(()) => return Ok(true),
                Err(TryLockError::Error(error)) => return Err(error).at("lock", &self.path),
                Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return Ok(false),
                Err(TryLockError::WouldBlock) => thread::sleep(PAUSE),
            }
        }
    }

    fn is_current(&self) -> io::Result<bool> {
        let (held, named) = (self.file.metadata()?, fs::metadata(&self.path)?);
        Ok((held.dev(), held.ino()) == (named.dev(), named.ino()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_shared_locks_are_held_together() {
        let folder = tempfile::tempdir().unwrap();
        let acquire = |sharing| Lock::acquire(folder.path(), sharing, Wait::Never).unwrap();
        let mut first = acquire(Sharing::Exclusive).unwrap();
        assert!(acquire(Sharing::Shared).is_none());
        assert!(first.change(Sharing::Shared, Wait::Never).unwrap());
        assert!(acquire(Sharing::Shared).is_some());
        assert!(acquire(Sharing::Exclusive).is_none());
        drop(first);
        assert!(acquire(Sharing::Exclusive).is_some());
    }
}
