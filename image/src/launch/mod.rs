//! A gated agent in a hardened container. One description of the sandbox is rendered as engine
//! arguments by `run`, and as a compose file by `init`.

mod compose;
mod container;
mod engine;
mod enter;
mod env_file;
mod foreground;
mod hosts;
mod image;
mod init;
mod mount;
mod options;
mod parts;
mod registries;
mod run;
mod sandbox;
mod squid;
mod subnet;

use std::path::PathBuf;

use ai_sandbox_shims::text::{line, word};

pub use self::engine::EngineName;
pub use self::enter::{Enter, enter};
pub use self::init::init;
pub use self::options::Options;
pub use self::run::{list, remove, run};

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{0} is not installed, or is not on the PATH")]
    NoEngine(&'static str),
    #[error("{engine} could not {doing}: {}", line(said))]
    Engine {
        engine: &'static str,
        doing: String,
        said: String,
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
    #[error("{} {why}", word(folder))]
    Workspace { folder: PathBuf, why: &'static str },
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
    Other(#[from] crate::Error),
}

type Result<T> = std::result::Result<T, LaunchError>;

/// A short name that depends on nothing but `value`, for volumes and images that have to be found again.
fn fingerprint(value: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    sha2::Sha256::digest(value)
        .iter()
        .take(6)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
