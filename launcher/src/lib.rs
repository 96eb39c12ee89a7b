//! Runs a gated agent in a hardened container. `spec` describes the sandbox once; `arguments` renders it for
//! `run`, and `compose` renders it for `init`.

mod arguments;
mod build_context;
mod compose;
mod engine;
mod enter;
mod env_file;
mod foreground;
mod gateway;
mod init;
mod instance;
mod mount;
mod network;
mod options;
mod registries;
mod report;
mod run;
mod sandbox;
mod spec;
mod variables;

use std::path::PathBuf;

use ai_sandbox_gate::text::{line, word};

pub use self::engine::Engine;
pub use self::enter::{Enter, enter};
pub use self::gateway::STATE as GATEWAY_FOLDER;
pub use self::init::init;
pub use self::options::Options;
pub use self::run::{list, remove, run};

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{0} is not installed, or is not on the PATH")]
    NoEngine(&'static str),
    #[error("{engine} could not {action}: {}", line(message))]
    Engine {
        engine: &'static str,
        action: String,
        message: String,
    },
    #[error("{option} {}: {why}", word(value))]
    BadOption {
        option: &'static str,
        value: String,
        why: &'static str,
    },
    #[error("{}:{line}: {why}", word(file))]
    EnvFile {
        file: PathBuf,
        line: usize,
        why: &'static str,
    },
    #[error("{} {why}", word(path))]
    BadPath { path: PathBuf, why: &'static str },
    #[error(
        "--allow-registries found no registry in your npm, pip or cargo config; name yours with --allow-host"
    )]
    NoRegistries,
    #[error("there is no sandbox called {}; see `ai-sandbox run --list`", word(.0))]
    NoSuchSandbox(String),
    #[error("{} exists already, so nothing was written; --force replaces it", word(.0))]
    Exists(PathBuf),
    #[error("the sandbox failed its self-test, so the command was not started: {0}")]
    SelfTest(String),
    #[error("interrupted; nothing is left running")]
    Interrupted,
    #[error(transparent)]
    Access(#[from] ai_sandbox_gateway::Error),
    #[error(transparent)]
    Other(#[from] ai_sandbox_image::Error),
}

impl LaunchError {
    fn bad_option(option: &'static str, value: impl ToString, why: &'static str) -> Self {
        let value = value.to_string();
        Self::BadOption { option, value, why }
    }

    fn bad_path(path: impl Into<PathBuf>, why: &'static str) -> Self {
        let path = path.into();
        Self::BadPath { path, why }
    }
}

type Result<T, E = LaunchError> = std::result::Result<T, E>;

/// A short, stable hash, for naming volumes and images that must be found again.
fn short_hash(value: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    sha2::Sha256::digest(value)
        .iter()
        .take(6)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
