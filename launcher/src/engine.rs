//! The container engine, podman or docker, driven through its command line.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use ai_sandbox_support::message::word;

use crate::mount::Mount;
use crate::{LaunchError, Result};
use ai_sandbox_image::on_path;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, serde::Serialize,
)]
pub enum Engine {
    Podman,
    Docker,
    /// podman behind a script called `docker`.
    #[value(skip)]
    Wrapped,
}

impl Engine {
    pub(crate) fn program(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker | Self::Wrapped => "docker",
        }
    }

    /// The engines that are installed, or the chosen one if it is. There is at least one.
    pub(crate) fn all(chosen: Option<Engine>) -> Result<Vec<Self>> {
        let found: Vec<_> = [Self::Podman, Self::Docker]
            .into_iter()
            .filter(|engine| {
                chosen.is_none_or(|chosen| chosen == *engine)
                    && !on_path(engine.program()).is_empty()
            })
            .collect();
        if found.is_empty() {
            return Err(LaunchError::NoEngine(
                chosen.map_or("a container engine (podman or docker)", Engine::program),
            ));
        }
        Ok(found)
    }

    pub(crate) fn find(chosen: Option<Engine>) -> Result<Self> {
        Ok(Self::all(chosen)?[0].unwrapped())
    }

    /// The same, unless `docker` turns out to be podman.
    pub(crate) fn unwrapped(self) -> Self {
        let is_wrapper = self == Self::Docker
            && self
                .run("", ["--version"])
                .is_ok_and(|version| version.starts_with("podman"));
        if is_wrapper { Self::Wrapped } else { self }
    }

    /// Whether the client is podman's.
    pub(crate) fn is_podman(self) -> bool {
        self != Engine::Docker
    }

    /// False if this user has not been given the cgroup controller for a limit.
    pub(crate) fn can_limit(self, controller: &str) -> bool {
        static DELEGATED: OnceLock<Option<String>> = OnceLock::new();
        let ask = || {
            self.run(
                "",
                [
                    "info",
                    "--format",
                    "{{.Host.CgroupsVersion}} {{.Host.CgroupControllers}}",
                ],
            )
            .ok()
            .filter(|info| info.starts_with("v2"))
        };
        self.user_namespace().is_none()
            || DELEGATED
                .get_or_init(ask)
                .as_ref()
                .is_none_or(|info| info.split([' ', '[', ']']).any(|name| name == controller))
    }

    /// Whether the server is podman, which it may be even with the docker client.
    pub(crate) fn is_served_by_podman(self) -> bool {
        self.is_podman()
            || self
                .run("tell its version", ["version"])
                .is_ok_and(|version| version.contains("Podman"))
    }

    /// The agent's user namespace mode. By default, rootless podman shows the user's files as root's.
    pub(crate) fn user_namespace(self) -> Option<&'static str> {
        (self.is_podman() && !rustix::process::geteuid().is_root()).then_some("keep-id")
    }

    pub(crate) fn command(self) -> Command {
        Command::new(self.program())
    }

    /// Runs the client and returns its output. `action` is for the error message. The client has its own
    /// process group, so that Ctrl-C cannot leave a step half done.
    pub(crate) fn run<T: AsRef<OsStr>>(
        self,
        action: &str,
        args: impl IntoIterator<Item = T>,
    ) -> Result<String> {
        self.run_command(action, self.command().args(args))
    }

    pub(crate) fn run_command(self, action: &str, command: &mut Command) -> Result<String> {
        self.run_with_input(action, command, &[])
    }

    /// The client has to read all of `input` before it prints much.
    pub(crate) fn run_with_input(
        self,
        action: &str,
        command: &mut Command,
        input: &[u8],
    ) -> Result<String> {
        let mut run = || {
            let mut child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .process_group(0)
                .spawn()?;
            // If the client has ended early, its own message says more.
            let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
            child.wait_with_output()
        };
        let output = run().map_err(|error| self.error(action, error.to_string()))?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(self.error(action, text(&output.stderr)))
        }
    }

    pub(crate) fn error(self, action: &str, message: String) -> LaunchError {
        LaunchError::Engine {
            engine: self.program(),
            action: action.to_owned(),
            message,
        }
    }

    /// Fails if the engine is not running, so that this is not reported as a missing image or container.
    pub(crate) fn check_reachable(self) -> Result<()> {
        self.run("be reached", ["version"]).map(drop)
    }

    /// Rejects paths that podman's Docker API would split at a comma or a quote, reading the rest as options.
    pub(crate) fn check_mounts(self, mounts: &[Mount]) -> Result<()> {
        let mut paths = mounts
            .iter()
            .flat_map(|mount| [&mount.source, &mount.target]);
        match paths.find(|path| path.contains([',', '"'])) {
            Some(path) if !self.is_podman() && self.is_served_by_podman() => {
                Err(LaunchError::bad_path(
                    path,
                    "has a comma or a double quote, which podman cannot take from the docker client; use --engine podman",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Fills in a template for a container. Returns `None` if there is no such container.
    pub(crate) fn inspect(self, container: &str, format: &str) -> Option<String> {
        let args = ["container", "inspect", "--format", format, container];
        self.run("", args).ok()
    }

    pub(crate) fn image_id(self, image: &str) -> Option<String> {
        self.run("", ["image", "inspect", "--format", "{{.Id}}", "--", image])
            .ok()
            .map(|id| id.trim_start_matches("sha256:").to_owned())
    }

    /// Returns the id of an image, after pulling it if it is missing.
    pub(crate) fn pull(self, image: &str) -> Result<String> {
        if self.image_id(image).is_none() {
            self.check_reachable()?;
            self.run_with_progress(
                &format!("find the image {}", word(image)),
                self.command().args(["pull", "--", image]),
            )?;
        }
        self.image_id(image)
            .ok_or_else(|| self.error("find the image", image.to_owned()))
    }

    pub(crate) fn build(
        self,
        context: &Path,
        tag: &str,
        arguments: &[(&str, String)],
        is_update: bool,
    ) -> Result<()> {
        let _ = writeln!(
            io::stderr(),
            "ai-sandbox: building the image; this is needed once"
        );
        let mut command = self.command();
        command
            .args(["build", "--force-rm", "--tag", tag, "--file"])
            .arg(context.join("Containerfile"));
        command.args(
            arguments
                .iter()
                .map(|(name, value)| format!("--build-arg={name}={value}")),
        );
        command.args(
            is_update
                .then_some(["--no-cache", "--build-arg=UPDATE=1"])
                .into_iter()
                .flatten(),
        );
        self.run_with_progress("build the image", command.arg(context))
    }

    /// Runs a long step, which shows its progress on stderr and can be interrupted.
    fn run_with_progress(self, action: &str, command: &mut Command) -> Result<()> {
        let status = command
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .status()
            .map_err(|error| self.error(action, error.to_string()))?;
        if status.success() {
            Ok(())
        } else {
            Err(self.error(action, "see its output above".to_owned()))
        }
    }
}
