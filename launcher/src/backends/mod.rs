//! The back ends, each of which turns a [`Spec`] into a sandbox of its own kind.
//!
//! Every back end can render a sandbox as text. One that `run` can also start and manage is a [`Runner`], and has an
//! entry in [`runner`].

mod compose;
mod container;
mod engine;
mod image;
mod kubernetes;
mod subnet;
mod yaml;

use std::path::PathBuf;
use std::process::Command;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub(crate) use self::compose::Compose;
use self::engine::Engine;
pub use self::kubernetes::Fleet;
use crate::config::values::{User, Value};
use crate::config::{EngineName, Limits, Name, Spec};
use crate::signals::Signals;
use crate::{LaunchError, Result};

pub(crate) trait Backend {
    /// Describes the sandbox and makes nothing. These are the files that `init` writes, or what `--dry-run` shows.
    fn render(&self, spec: &Spec) -> Result<Vec<Document>>;
}

/// A back end that runs sandboxes on this machine. The sandbox's folder exists before `create` is called.
pub(crate) trait Runner: Backend {
    /// Whether this machine has what the back end needs.
    fn is_installed(&self) -> bool;
    /// Makes the sandbox, and returns its image. After a failure, `remove` clears up what was made.
    fn create(&self, spec: &Spec, build: Build, signals: &mut Signals) -> Result<String>;
    /// Makes a kept sandbox ready for a command, if it has stopped.
    fn start(&self, spec: &Spec) -> Result<()>;
    /// Runs the spec's command in the foreground, and returns its exit status.
    fn run(&self, spec: &Spec, signals: &mut Signals) -> Result<u8>;
    /// Whether a process of the agent's may still be running in a kept sandbox.
    fn is_busy(&self, name: &Name) -> bool;
    fn stop(&self, name: &Name) -> Result<()>;
    /// Removes whatever exists of a sandbox, apart from its volumes.
    fn remove(&self, name: &Name);
    /// The sandbox of that name, if there is one.
    fn find(&self, name: &Name) -> Option<Found>;
    /// Every sandbox. It is an error if the back end cannot be reached.
    fn list(&self) -> Result<Vec<Found>>;
    /// The command that runs `program` with one volume at `target`, and with nothing else.
    fn with_volume(
        &self,
        volume: &Volume,
        target: &str,
        limits: Limits,
        program: &'static str,
    ) -> Command;
}

/// The back end that `--engine` names.
pub(crate) fn runner(name: EngineName) -> Box<dyn Runner> {
    match name {
        EngineName::Podman => Box::new(Engine::Podman),
        EngineName::Docker => Box::new(Engine::docker()),
    }
}

/// The error for a machine that lacks the chosen back end, or every one.
pub(crate) fn none_installed(chosen: Option<EngineName>) -> LaunchError {
    let any = "a container engine (podman or docker)";
    LaunchError::NoEngine(chosen.map_or(any.to_owned(), |name| name.text()))
}

/// The back ends that this machine has, with the preferred one first. If one is chosen, the others are left out.
pub(crate) fn installed(chosen: Option<EngineName>) -> impl Iterator<Item = EngineName> {
    let all = EngineName::value_variants().iter().copied();
    all.filter(move |name| chosen.is_none_or(|own| own == *name) && runner(*name).is_installed())
}

/// One part of a rendered sandbox.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Document {
    /// A file's path from the project's folder, or a heading.
    pub name: PathBuf,
    pub contents: Vec<u8>,
    pub is_program: bool,
}

impl Document {
    pub fn new(name: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            contents: contents.into(),
            is_program: false,
        }
    }

    /// The permissions with which any user in a container can use the file.
    pub fn mode(&self) -> u32 {
        if self.is_program { 0o755 } else { 0o644 }
    }
}

/// When a sandbox's image is built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Build {
    IfMissing,
    /// Now, with the newest version of the agent.
    Again,
}

/// A sandbox that exists.
pub(crate) struct Found {
    pub name: String,
    /// The back end's own word for the sandbox's state, such as `running` or `exited`.
    pub state: String,
    pub image: String,
    pub workspace: PathBuf,
}

/// A named volume, with the image and the user through which it can be read.
#[derive(Deserialize, Serialize)]
pub(crate) struct Volume {
    #[serde(rename = "volume")]
    pub name: PathBuf,
    pub image: String,
    pub user: User,
}
