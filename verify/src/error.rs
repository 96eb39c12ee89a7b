//! Faults of the suite itself, as opposed to findings about the guard.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Why a fixture could not be built, run or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {path:?}: {source}")]
    File { path: PathBuf, source: io::Error },
    #[error("cannot run {program:?}: {source}")]
    Spawn { program: PathBuf, source: io::Error },
    #[error("{command} failed: {stderr:?}")]
    Command { command: String, stderr: String },
    #[error("still running after {0:?}")]
    Timeout(Duration),
    #[error("cannot start a mock: {0}")]
    Mock(Box<dyn std::error::Error + Send + Sync>),
    #[error("git was not found, and every fixture needs it")]
    NoGit,
    #[error("{0:?} holds no version number")]
    Version(String),
    #[error("{0:?} is not a tool that a case can need")]
    UnknownTool(String),
    #[error("cases/{file}: {source}")]
    Cases {
        file: &'static str,
        source: Box<toml::de::Error>,
    },
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::File {
            path: path.to_owned(),
            source,
        })
    }
}
