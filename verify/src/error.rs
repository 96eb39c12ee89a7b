//! Faults of the suite itself, as opposed to findings about the guard.

use std::time::Duration;

use ai_sandbox_support::PathError;

/// Why a fixture could not be built, run or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Path(#[from] PathError),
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

impl Error {
    pub(crate) fn mock(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Mock(cause.into())
    }
}
