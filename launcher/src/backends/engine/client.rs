//! The command line of podman or docker, and the ways in which the two differ.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use rustix::process::geteuid;

use crate::config::EngineName;
use crate::config::mount::Mount;
use crate::git::trusted_program;
use crate::{LaunchError, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::backends) enum Engine {
    Podman,
    Docker,
    /// podman behind a script called `docker`.
    Wrapped,
}

impl Engine {
    /// Whatever `docker` turns out to be.
    pub fn docker() -> Self {
        static FOUND: OnceLock<Engine> = OnceLock::new();
        *FOUND.get_or_init(|| match Self::Docker.ask(["--version"]) {
            Some(version) if version.starts_with("podman") => Self::Wrapped,
            _ => Self::Docker,
        })
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker | Self::Wrapped => "docker",
        }
    }

    pub fn is_installed(self) -> bool {
        trusted_program(self.program()).is_some()
    }

    /// Whether the client is podman's.
    pub fn is_podman(self) -> bool {
        self != Self::Docker
    }

    /// The server, which may be podman even with the docker client.
    pub fn server(self) -> EngineName {
        let names_podman = |version: String| version.contains("Podman");
        match self.is_podman() || self.ask(["version"]).is_some_and(names_podman) {
            true => EngineName::Podman,
            false => EngineName::Docker,
        }
    }

    /// The agent's user namespace mode. By default, rootless podman shows the user's files as root's.
    pub fn user_namespace(self) -> Option<&'static str> {
        (self.is_podman() && !geteuid().is_root()).then_some("keep-id")
    }

    /// Whether a limit can be set. Rootless podman fails on one whose cgroup controller the user has not been given.
    pub fn can_limit(self, controller: &str) -> bool {
        const FORMAT: &str = "{{.Host.CgroupsVersion}} {{.Host.CgroupControllers}}";
        static CGROUPS: OnceLock<Option<String>> = OnceLock::new();
        if self.user_namespace().is_none() {
            return true;
        }
        match CGROUPS.get_or_init(|| self.ask(["info", "--format", FORMAT])) {
            Some(info) if info.starts_with("v2") => {
                info.split([' ', '[', ']']).any(|name| name == controller)
            }
            _ => true,
        }
    }

    /// Rejects a path that the engine would misread.
    pub fn check_mounts(self, mounts: &[Mount]) -> Result<()> {
        for path in mounts.iter().flat_map(|own| [&own.source, &own.target]) {
            let why = match path.to_str() {
                Some(text) if !text.contains(char::is_control) => {
                    // podman's Docker API splits a path there, and reads the rest as options.
                    let has_separator = text.contains([',', '"']);
                    if !has_separator || self.is_podman() || self.server() == EngineName::Docker {
                        continue;
                    }
                    "has a comma or a double quote, which podman cannot take from the docker client; use --engine podman"
                }
                _ => "has a path that is not plain UTF-8 text, which an engine cannot mount",
            };
            return Err(LaunchError::bad_path(path, why));
        }
        Ok(())
    }

    pub fn command(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(trusted_program(self.program()).unwrap_or_default());
        command.args(args);
        command
    }

    /// What the client prints, or `None` if it fails.
    pub fn ask(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Option<String> {
        self.call("answer", args).ok()
    }

    /// What the client prints. `action` is for the message if it fails.
    pub fn call(
        self,
        action: &str,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<String> {
        // In a process group of its own, Ctrl-C cannot leave a step half done.
        let output = self
            .command(args)
            .process_group(0)
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|error| self.error(action, error.to_string()))?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if !output.status.success() {
            return Err(self.error(action, text(&output.stderr)));
        }
        Ok(text(&output.stdout))
    }

    /// Runs a long step, which shows its progress on stderr and can be interrupted.
    pub fn show_progress(self, action: &str, client: &mut Command) -> Result<()> {
        match client.stdin(Stdio::null()).stdout(io::stderr()).status() {
            Ok(status) if status.success() => Ok(()),
            Ok(_) => Err(self.error(action, "see its output above")),
            Err(error) => Err(self.error(action, error.to_string())),
        }
    }

    pub fn error(self, action: &str, message: impl Into<String>) -> LaunchError {
        LaunchError::Engine {
            engine: self.program(),
            action: action.to_owned(),
            message: message.into(),
        }
    }

    /// Fails if the engine is not running, so that this is not reported as a missing image or container.
    pub fn check_reachable(self) -> Result<()> {
        self.call("be reached", ["version"]).map(drop)
    }
}
