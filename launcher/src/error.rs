//! Why a command of the launcher failed.

use std::path::PathBuf;

use ai_sandbox_denylist::policy::PolicyError;
use ai_sandbox_git::GitError;
use ai_sandbox_support::message::{line, word};
use ai_sandbox_support::{PathError, StateError};

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{0} of the files and folders could not be restored, and all the others were")]
    NotRestored(usize),
    #[error("{0} is not installed, or is not on the PATH")]
    NoEngine(String),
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
    #[error("there is no run {}; see `ai-sandbox review --since 30d`", word(.0))]
    NoSuchRun(String),
    #[error("the id of more than one run starts with {}", word(.0))]
    AmbiguousRun(String),
    #[error("the run {} was not detached, so its output was not kept", word(.0))]
    NotDetached(String),
    #[error(
        "the run {0} has ended, and its sandbox with it; `ai-sandbox prune` removes what it has left"
    )]
    HasEnded(String),
    #[error("that run is still going on; end it first, with `ai-sandbox run --stop {}`", word(.0))]
    StillRunning(String),
    #[error("the run has no last checkpoint, so its changes cannot be told from later ones; `ai-sandbox checkpoint restore {}` goes back to its start", word(.0))]
    NoLastCheckpoint(String),
    #[error(
        "cannot ask about {subject}, so nothing has been changed: {}",
        line(cause)
    )]
    Unanswered { subject: String, cause: String },
    #[error("{0} of the steps on the remote failed, and all the others were taken")]
    NotTakenBack(usize),
    #[error("that request cannot be carried out: {0}")]
    CannotCarryOut(String),
    #[error("{} exists already, so nothing was written; --force replaces it", word(.0))]
    Exists(PathBuf),
    #[error("the sandbox failed its self-test, so the command was not started: {0}")]
    SelfTest(String),
    #[error("in the image: {0}")]
    ImagesPolicy(Box<PolicyError>),
    #[error("the gateway does not answer: {0}")]
    NoGateway(std::io::Error),
    #[error("{}: {why}", word(file))]
    ProjectFile { file: PathBuf, why: String },
    #[error(
        "the project file is not trusted, so nothing was started; review what it grants, then pass --trust"
    )]
    Untrusted,
    #[error(
        "nothing was granted or started; to grant only what flags name, run this with no terminal, or with --network none"
    )]
    Declined,
    #[error(
        "the sandbox {name} was made with {}, and that cannot change; leave the option out, choose another name, or use --remove",
        line(made_with)
    )]
    Differs { name: String, made_with: String },
    #[error("the sandbox {name} was made without {agent}; choose another name, or use --remove")]
    LacksAgent { name: String, agent: &'static str },
    #[error("a native sandbox cannot make its namespaces here: {0}")]
    NoNamespaces(String),
    #[error("cannot set up the sandbox: {0}")]
    Native(String),
    #[error(
        "{option} needs a cgroup, and {source}; with cgroups v2, start this under `systemd-run --user --scope`, or else use a container"
    )]
    NoLimit {
        option: &'static str,
        source: PathError,
    },
    #[error(
        "{0} is not installed on this machine, and there is no container engine (podman or docker) to install it in"
    )]
    NoAgent(&'static str),
    #[error("{option} {port}: {}", line(why))]
    Port {
        option: &'static str,
        port: u16,
        why: String,
    },
    #[error("the sandbox did not start: {}", line(.0))]
    NotStarted(String),
    #[error("the sandbox ended before the command did")]
    Lost,
    #[error("the sandbox {0} is not running; its next command starts it")]
    NotRunning(String),
    #[error(
        "another version of ai-sandbox has started the sandbox {0}, and it is busy; end it with `ai-sandbox run --stop {0}`"
    )]
    Outdated(String),
    /// An error of the supervisor's, in its words.
    #[error("{0}")]
    Supervisor(String),
    #[error("an earlier run cannot be checked, so look through .git/config and .git/hooks: {0}")]
    Unchecked(StateError),
    #[error("{0}")]
    Unusable(&'static str),
    #[error("could not {action}: {}", line(source.to_string()))]
    Git {
        action: &'static str,
        source: GitError,
    },
    #[error("cannot start a thread: {0}")]
    NoThread(std::io::Error),
    #[error(transparent)]
    Checkpoint(#[from] ai_sandbox_checkpoints::Error),
    #[error(
        "the first checkpoint failed, so the command was not started: {0}; --no-checkpoints starts it without any"
    )]
    NoFirstCheckpoint(Box<LaunchError>),
    #[error("interrupted; nothing is left running")]
    Interrupted,
    #[error(transparent)]
    Access(#[from] ai_sandbox_gateway::Error),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    Other(#[from] ai_sandbox_image::Error),
}

impl LaunchError {
    /// For `map_err`, with what git was run for.
    pub(crate) fn git(action: &'static str) -> impl Fn(GitError) -> Self {
        move |source| Self::Git { action, source }
    }

    pub(crate) fn no_first_checkpoint(cause: Self) -> Self {
        Self::NoFirstCheckpoint(Box::new(cause))
    }

    pub(crate) fn bad_option(
        option: &'static str,
        value: impl ToString,
        why: &'static str,
    ) -> Self {
        let value = value.to_string();
        Self::BadOption { option, value, why }
    }

    pub(crate) fn bad_path(path: impl Into<PathBuf>, why: &'static str) -> Self {
        let path = path.into();
        Self::BadPath { path, why }
    }
}
