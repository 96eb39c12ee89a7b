//! The back ends, each of which turns a [`Spec`] into a sandbox of its own kind.
//!
//! Every back end can render a sandbox as text. One that `run` can also start and manage is a [`Runner`], and has an
//! entry in [`runner`].

mod compose;
mod container;
mod engine;
mod image;
mod kubernetes;
#[cfg(target_os = "linux")]
mod native;
mod process;
mod subnet;
mod yaml;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use ai_sandbox_support::quote::quote;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::compose::Compose;
use self::engine::Engine;
pub use self::kubernetes::Fleet;
#[cfg(target_os = "linux")]
pub use self::native::{Keep, keep};
use crate::Result;
use crate::config::mount::Mount;
use crate::config::values::{User, Value};
use crate::config::{Config, EngineName, Layout, Name, Spec};
use crate::inside::BakedPolicies;

pub(crate) trait Backend {
    /// Describes the sandbox and makes nothing. These are the files that `init` writes, or what `--dry-run` shows.
    fn render(&self, spec: &Spec) -> Result<Vec<Document>>;
}

/// A back end that runs sandboxes on this machine. It only has to start a first process, and hand over the link to it.
pub(crate) trait Runner: Backend + Send {
    fn layout(&self) -> Layout;
    /// Fails, with the reason, if this machine cannot use the back end.
    fn check(&self) -> Result<()>;
    /// Like `check`, but quick, and it may take the first steps of a start. The sandbox's folder exists by then.
    fn prepare(&mut self, config: &Config) -> Result<()>;
    /// Pulls or builds the image that the sandbox's is built on, and returns the policies that are installed in it.
    fn provide_base(&mut self, _: &Spec, _: Build) -> Result<BakedPolicies> {
        Ok(BakedPolicies::default())
    }
    /// Starts the first process.
    fn start(&mut self, spec: &Spec, build: Build) -> Result<Started>;
    /// Waits for the end of a sandbox whose link has been closed, and forces it if need be. Returns what the back end
    /// or the first process has written to stderr.
    fn finish(&mut self, name: &Name) -> String;
    /// Ends and removes whatever a supervisor that was killed, or an older version, has left. The volumes stay.
    fn remove(&self, name: &Name);
    /// The volumes and images that it keeps between sandboxes.
    fn stored(&self) -> Result<Vec<Stored>>;
    fn discard(&self, stored: &Stored) -> Result<()>;
    /// The command that runs a shell script in a home volume.
    fn script_in(&self, home: &Volume, script: &str) -> Result<Command>;
}

/// Something that a back end keeps between sandboxes.
pub(crate) enum Stored {
    /// `folder` has its files. An engine's may be closed to the user, or be on another machine.
    Volume { name: String, folder: PathBuf },
    Image {
        tag: String,
        /// The bytes that it takes, with the layers that it shares with others.
        size: Option<u64>,
        built: Option<Timestamp>,
    },
}

/// A sandbox whose first process has been started.
pub(crate) struct Started {
    pub link: UnixStream,
    /// The container's image, which is empty for a native sandbox.
    pub image: String,
    /// `None` if the sandbox keeps the mounts that it has started with.
    pub mounter: Option<Arc<dyn Mounter>>,
}

/// A way to change a running sandbox from the host.
pub(crate) trait Mounter: Send + Sync {
    /// Puts these covers in place. One that is there already is left alone, and so is one with nothing to cover.
    fn cover(&self, covers: &[Mount]) -> Result<()>;
    /// Whether the kernel shows a process in the sandbox besides the first.
    fn sees_processes(&self) -> bool;
    /// The kernel's table of the sandbox's own Unix sockets.
    fn own_sockets(&self) -> String;
}

/// The back end that `--engine` names.
pub(crate) fn runner(name: EngineName) -> Result<Box<dyn Runner>> {
    Ok(match name {
        #[cfg(target_os = "linux")]
        EngineName::Native => Box::<native::Native>::default(),
        #[cfg(not(target_os = "linux"))]
        EngineName::Native => {
            return Err(crate::LaunchError::NoNamespaces("this is not Linux".into()));
        }
        EngineName::Podman => Box::new(engine::Containers::of(Engine::Podman)),
        EngineName::Docker => Box::new(engine::Containers::of(Engine::docker())),
    })
}

/// The container engines that this machine has, with the preferred one first.
pub(crate) fn engines() -> Vec<EngineName> {
    let all = [
        (EngineName::Podman, Engine::Podman),
        (EngineName::Docker, Engine::Docker),
    ];
    let installed = all.into_iter().filter(|(_, engine)| engine.is_installed());
    installed.map(|(name, _)| name).collect()
}

/// What `--dry-run` shows of every sandbox: the gateway's options, and the ports.
fn describe_network(config: &Config) -> Document {
    let mut words = vec![format!("--network={}", config.network.text())];
    words.extend(config.gateway.arguments());
    words.extend(
        config
            .published
            .iter()
            .map(|it| format!("--publish={}", it.text())),
    );
    words.extend(
        config
            .host_ports
            .iter()
            .map(|port| format!("--host-port={port}")),
    );
    Document::new(
        "The gateway",
        // They hold no secret, and masking would hide which ones there are.
        Vec::from_iter(words.iter().map(quote)).join(" "),
    )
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
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Build {
    IfMissing,
    /// Now, with the newest version of the agent.
    Again,
}

/// A named volume, with the image and the user through which it can be read.
#[derive(PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Volume {
    #[serde(rename = "volume")]
    pub name: PathBuf,
    pub image: String,
    pub user: User,
}
