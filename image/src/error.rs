use std::path::PathBuf;

use ai_sandbox_codegen::agents::Unmergeable;
use ai_sandbox_shims::gate::GateError;
use ai_sandbox_support::message::{line, word};
use ai_sandbox_support::{PathError, StateError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    State(#[from] StateError),
    #[error("{} does not say where its exec-path is: {}", word(git), line(said))]
    NoExecPath { git: PathBuf, said: String },
    #[error("no directory can hold the gate; set AI_SANDBOX_GATES to one that outlasts a logout, and that you can write and run programs from{}", tried.iter().map(|why| format!("\n  {why}")).collect::<String>())]
    NoPlace { tried: Vec<Error> },
    #[error("{} {why}", word(path))]
    Unfit { path: PathBuf, why: &'static str },
    /// The command that was to run behind the gate could not be started.
    #[error(transparent)]
    Command(PathError),
    #[error("this is already behind a gate, whose policy differs from {}; a policy cannot be changed from inside", word(.0))]
    AnotherPolicy(PathBuf),
    #[error("this needs root; run it in an image build, before the USER line")]
    NotRoot,
    #[error("the gate is not installed here")]
    NotInstalled,
    #[error(
        "cannot merge into {}, so nothing was changed: {}",
        word(path),
        line(why)
    )]
    Unmergeable { path: PathBuf, why: String },
    #[error("{} failed: {}", word(program), line(said))]
    Failed { program: PathBuf, said: String },
    #[error(transparent)]
    Gate(#[from] GateError),
}

impl From<Unmergeable> for Error {
    fn from(Unmergeable { path, why }: Unmergeable) -> Self {
        let path = path.into();
        Self::Unmergeable { path, why }
    }
}
