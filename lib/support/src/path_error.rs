//! An I/O error together with the path that it is about.

use std::io;
use std::path::{Path, PathBuf};

use crate::message::word;

/// What could not be done to which file, and why.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", word(path))]
pub struct PathError {
    /// A verb that fits between "cannot" and the path, such as "read" or "write in".
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

impl PathError {
    pub fn new(action: &'static str, path: impl AsRef<Path>, source: impl Into<io::Error>) -> Self {
        Self {
            action,
            path: path.as_ref().to_owned(),
            source: source.into(),
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.source.kind() == io::ErrorKind::NotFound
    }
}

/// Adds the action and the path to an I/O error, as in `fs::read(path).at("read", path)`.
pub trait At<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, PathError>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, PathError> {
        self.map_err(|source| PathError::new(action, path, source))
    }
}
