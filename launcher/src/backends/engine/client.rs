//! The command line of podman or docker, and the ways in which the two differ.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs, io};

use ai_sandbox_support::{At, host};
use rustix::process::geteuid;
use serde_json::Value;
use tempfile::TempDir;

use crate::config::EngineName;
use crate::config::mount::Mount;
use crate::config::values::User;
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

    /// The agent's user namespace mode, in which the user's files have the same owner as outside.
    pub fn user_namespace(self) -> Option<&'static str> {
        match self.is_podman() {
            true => (!geteuid().is_root()).then_some("keep-id"),
            false => self.has_security_option("name=userns").then_some("host"),
        }
    }

    /// The ids that a user of the host has in a container. Rootless Docker can show its own user only as root.
    pub fn user_inside(self, user: User) -> User {
        match user.0 == geteuid().as_raw() && self.has_security_option("name=rootless") {
            true => User(0, 0),
            false => user,
        }
    }

    fn has_security_option(self, option: &str) -> bool {
        let options = self.info()["SecurityOptions"].as_array();
        options.into_iter().flatten().any(|own| own == option)
    }

    /// What an engine says of itself. Root's has nothing to take into account, and is not asked.
    fn info(self) -> &'static Value {
        static INFO: [OnceLock<Value>; 2] = [const { OnceLock::new() }; 2];
        INFO[usize::from(self.is_podman())].get_or_init(|| {
            let answer =
                (!geteuid().is_root()).then(|| self.ask(["info", "--format", "{{json .}}"]));
            serde_json::from_str(&answer.flatten().unwrap_or_default()).unwrap_or_default()
        })
    }

    /// Whether a limit can be set. A rootless engine fails on one whose cgroup controller the user has not been given.
    pub fn can_limit(self, controller: &str) -> bool {
        let (info, host) = (self.info(), &self.info()["host"]);
        if host["cgroupVersion"] == "v2" {
            let given = host["cgroupControllers"].as_array();
            return given.into_iter().flatten().any(|name| name == controller);
        }
        let ability = match controller {
            "memory" => "MemoryLimit",
            "cpu" => "CpuCfsQuota",
            _ => "PidsLimit",
        };
        info[ability] != false
    }

    /// Whether this is Docker's snap, which has a `/tmp` of its own and cannot read the hidden folders of a home.
    fn is_snap(self) -> bool {
        let real = trusted_program(self.program()).and_then(|it| it.canonicalize().ok());
        real.is_some_and(|program| program.ends_with("snap") || program.starts_with("/snap"))
    }

    /// A new folder that the client can read.
    pub fn scratch_folder(self) -> Result<TempDir> {
        let mut parent = env::temp_dir();
        if let (true, Some(home)) = (self.is_snap(), host::folder("HOME")) {
            parent = home.join("snap/docker/common");
            fs::create_dir_all(&parent).at("create", &parent)?;
        }
        let folder = tempfile::Builder::new()
            .prefix("ai-sandbox-")
            .tempdir_in(&parent);
        Ok(folder.at("write in", &parent)?)
    }

    /// Rejects a path that the engine would misread.
    pub fn check_mounts(self, mounts: &[Mount]) -> Result<()> {
        if let Some(mount) = mounts.iter().find(|own| own.source.starts_with("/tmp"))
            && self.is_snap()
        {
            let why = "is below /tmp, which Docker's snap cannot see; move it to your home folder";
            return Err(LaunchError::bad_path(&mount.source, why));
        }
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
