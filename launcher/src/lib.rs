//! Runs a gated agent in a hardened container. `spec` describes the sandbox once; `arguments` renders it for
//! `run`, and `compose` and `kubernetes` render it for `init`. `enter` and `pod` run inside.

mod arguments;
mod build_context;
mod checkout;
mod checkpoints;
mod clone;
mod compose;
mod engine;
mod enter;
mod env_file;
mod files;
mod foreground;
mod gateway;
mod guard;
mod init;
mod instance;
mod kubernetes;
mod live;
mod manage;
mod mount;
mod network;
mod options;
mod ownership;
mod pod;
mod project;
mod registries;
mod report;
mod run;
mod sandbox;
mod settings;
mod spec;
mod variables;
mod yaml;

use std::path::PathBuf;

use ai_sandbox_support::message::{line, word};

pub use self::checkpoints::{Checkpoints, with_checkpoints};
pub use self::engine::Engine;
pub use self::enter::{Enter, enter, prepare_image};
pub use self::gateway::STATE as GATEWAY_FOLDER;
pub use self::init::{init, init_kubernetes};
pub use self::kubernetes::Fleet;
pub use self::live::{change_host, list_hosts};
pub use self::manage::{list, remove, stop};
pub use self::pod::{Pod, pod};
pub use self::run::{Run, run};
pub use self::settings::Settings;

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{0} of the files and folders could not be restored, and all the others were")]
    NotRestored(usize),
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
        "--allow-registries found no npm, pip, cargo or go to ask, and no config of theirs; name yours with --registry"
    )]
    NoRegistries,
    #[error("there is no sandbox called {}; see `ai-sandbox run --list`", word(.0))]
    NoSuchSandbox(String),
    #[error("{} exists already, so nothing was written; --force replaces it", word(.0))]
    Exists(PathBuf),
    #[error("the sandbox failed its self-test, so the command was not started: {0}")]
    SelfTest(String),
    #[error("the gateway does not answer: {0}")]
    NoGateway(std::io::Error),
    #[error("{}: {why}", word(file))]
    ProjectFile { file: PathBuf, why: String },
    #[error(
        "the project file is not trusted, so nothing was started; review what it grants, then pass --trust"
    )]
    Untrusted,
    #[error(
        "the sandbox {name} was made with {}, and that cannot change; leave the option out, choose another name, or use --remove",
        line(made_with)
    )]
    Differs { name: String, made_with: String },
    #[error("the sandbox {name} was made without {agent}; choose another name, or use --remove")]
    LacksAgent { name: String, agent: &'static str },
    #[error("{0}")]
    Unusable(&'static str),
    #[error("git could not {action}: {}", line(message))]
    Git {
        action: &'static str,
        message: String,
    },
    #[error(transparent)]
    State(#[from] ai_sandbox_support::StateError),
    #[error(transparent)]
    Checkpoint(#[from] ai_sandbox_checkpoints::Error),
    #[error("interrupted; nothing is left running")]
    Interrupted,
    #[error(transparent)]
    Access(#[from] ai_sandbox_gateway::Error),
    #[error(transparent)]
    Path(#[from] ai_sandbox_support::PathError),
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

/// Tells the user something. A closed stderr changes nothing.
fn say(message: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "ai-sandbox: {message}");
}
