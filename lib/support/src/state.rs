//! A versioned JSON file in which ai-sandbox keeps something between runs.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rustix::process::geteuid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files::{self, Access};
use crate::message::{line, word};
use crate::{At, Lock, PathError, Wait};

/// How long an update waits for another process's update.
const LOCK_TIME: Duration = Duration::from_secs(5);

/// The contents of a state file: a struct, whose fields are stored beside a `version` field.
pub trait Versioned: Serialize + DeserializeOwned {
    /// The version of the format that this program writes.
    const VERSION: u32;
    /// The permissions of a new file.
    const MODE: u32 = 0o600;

    /// Reads what an earlier release wrote. `version` is `None` if the file has no such field, or is not JSON.
    fn migrate(_version: Option<u32>, _bytes: &[u8]) -> Option<Self> {
        None
    }
}

/// Why a state file cannot be used. None of these may be taken for an empty file.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(
        "{} is damaged ({}); repair it, or delete it to start afresh",
        word(path),
        line(cause)
    )]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "{} has format {version}, which only a newer ai-sandbox can read",
        word(path)
    )]
    TooNew { path: PathBuf, version: u32 },
}

/// The place of a state file that holds a `T`. Each write is atomic, so reading needs no lock.
#[derive(Debug)]
pub struct StateFile<T> {
    path: PathBuf,
    contents: PhantomData<fn() -> T>,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize)]
struct WithVersion<'a, T> {
    version: u32,
    #[serde(flatten)]
    contents: &'a T,
}

impl<T: Versioned> Clone for StateFile<T> {
    fn clone(&self) -> Self {
        Self::new(&self.path)
    }
}

impl<T: Versioned> StateFile<T> {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            contents: PhantomData,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the file. Returns `None` only if there is no such file.
    pub fn load(&self) -> Result<Option<T>, StateError> {
        // Reading a named pipe or a device might never end.
        if fs::metadata(&self.path).is_ok_and(|found| !found.is_file()) {
            let source = io::Error::other("it is not a regular file");
            return Err(PathError::new("read", &self.path, source).into());
        }
        match files::read(&self.path)? {
            Some(bytes) => self.decode(&bytes).map(Some),
            None => Ok(None),
        }
    }

    /// Replaces the file, and makes its folder if need be.
    pub fn store(&self, contents: &T) -> Result<(), StateError> {
        self.create_folder()?;
        let json = self.encode(contents)?;
        match Access::of(&self.path) {
            // A user's file stays theirs when root changes it.
            Some(access) if geteuid().is_root() && access.user != 0 => {
                files::replace_as(&self.path, json, access)?;
            }
            _ => files::replace(&self.path, json, T::MODE)?,
        }
        Ok(())
    }

    /// Reads, changes and stores the contents under a lock, so that no other update is lost.
    ///
    /// A missing file starts as the default. Nothing is written if `change` changes nothing.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> Result<R, StateError>
    where
        T: Default,
    {
        if !self.path.exists() {
            self.create_folder()?;
            files::create_if_missing(&self.path, self.encode(&T::default())?, T::MODE)?;
        }
        let _lock = Lock::exclusive(&self.path, Wait::AtMost(LOCK_TIME))?;
        let mut contents = self.load()?.unwrap_or_default();
        let before = self.encode(&contents)?;
        let outcome = change(&mut contents);
        if self.encode(&contents)? != before {
            self.store(&contents)?;
        }
        Ok(outcome)
    }

    fn create_folder(&self) -> Result<(), PathError> {
        files::create_private_folder(self.path.parent().unwrap_or(&self.path))
    }

    fn encode(&self, contents: &T) -> Result<Vec<u8>, PathError> {
        let version = T::VERSION;
        serde_json::to_vec(&WithVersion { version, contents }).at("write", &self.path)
    }

    fn decode(&self, bytes: &[u8]) -> Result<T, StateError> {
        let damaged = |cause: String| StateError::Damaged {
            path: self.path.clone(),
            cause,
        };
        match serde_json::from_slice(bytes) {
            Ok(Header { version }) if version == T::VERSION => {
                serde_json::from_slice(bytes).map_err(|error| damaged(error.to_string()))
            }
            Ok(Header { version }) if version > T::VERSION => Err(StateError::TooNew {
                path: self.path.clone(),
                version,
            }),
            Ok(Header { version }) => T::migrate(Some(version), bytes)
                .ok_or_else(|| damaged(format!("it cannot be read as format {version}"))),
            Err(error) => T::migrate(None, bytes).ok_or_else(|| damaged(error.to_string())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
    struct Counter {
        count: u32,
    }

    impl Versioned for Counter {
        const VERSION: u32 = 2;

        fn migrate(version: Option<u32>, bytes: &[u8]) -> Option<Self> {
            match version {
                None => Some(Self {
                    count: serde_json::from_slice(bytes).ok()?,
                }),
                Some(_) => None,
            }
        }
    }

    fn counter() -> (StateFile<Counter>, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        (StateFile::new(folder.path().join("counter.json")), folder)
    }

    #[test]
    fn a_damaged_or_newer_file_is_an_error_that_names_it_and_is_kept() {
        let (file, _folder) = counter();
        for (text, cause) in [
            ("", "is damaged"),
            (r#"{"version":2,"count":1"#, "is damaged"),
            (r#"{"version":2,"count":"one"}"#, "is damaged"),
            (r#"{"count":1}"#, "is damaged"),
            (r#"{"version":1,"count":1}"#, "is damaged"),
            (r#"{"version":3,"total":[]}"#, "newer ai-sandbox"),
        ] {
            fs::write(file.path(), text).unwrap();
            for error in [file.load().unwrap_err(), file.update(|_| ()).unwrap_err()] {
                let error = error.to_string();
                assert!(error.contains("counter.json"), "{error}");
                assert!(error.contains(cause), "{error}");
            }
            assert_eq!(fs::read_to_string(file.path()).unwrap(), text);
        }
    }

    #[test]
    fn an_earlier_format_is_migrated() {
        let (file, _folder) = counter();
        assert_eq!(file.load().unwrap(), None);
        fs::write(file.path(), "7").unwrap();
        file.update(|counter| counter.count += 1).unwrap();
        let stored = fs::read_to_string(file.path()).unwrap();
        assert_eq!(stored, r#"{"version":2,"count":8}"#);
    }

    #[test]
    fn no_concurrent_update_is_lost() {
        let (file, _folder) = counter();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..10 {
                        file.update(|counter| counter.count += 1).unwrap();
                    }
                });
            }
        });
        assert_eq!(file.load().unwrap(), Some(Counter { count: 40 }));
    }
}
