//! podman or docker, through its command line.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use ai_sandbox_shims::text::word;

use super::container::{Container, NO_NEW_PRIVILEGES, TMPFS};
use super::mount::Mount;
use super::{LaunchError, Result};
use crate::tools::on_path;

/// Keeps Docker from giving the host an address on the internal network.
pub(super) const NO_HOST_ADDRESS: (&str, &str) = ("com.docker.network.bridge.inhibit_ipv4", "true");

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum EngineName {
    Podman,
    Docker,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Engine(EngineName);

impl EngineName {
    fn program(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
        }
    }
}

impl Engine {
    pub fn find(chosen: Option<EngineName>) -> Result<Self> {
        let candidates = chosen.map_or(vec![EngineName::Podman, EngineName::Docker], |name| {
            vec![name]
        });
        let found = candidates
            .into_iter()
            .find(|name| !on_path(name.program()).is_empty());
        found.map(Self).ok_or(LaunchError::NoEngine(
            chosen.map_or("a container engine (podman or docker)", EngineName::program),
        ))
    }

    pub fn is_podman(self) -> bool {
        self.0 == EngineName::Podman
    }

    /// The docker client may be talking to podman.
    pub fn is_served_by_podman(self) -> bool {
        self.is_podman()
            || self
                .ask("tell its version", ["version"])
                .is_ok_and(|version| version.contains("Podman"))
    }

    /// Rootless podman would otherwise show the user's own files as root's.
    pub fn needs_keep_id(self) -> bool {
        self.is_podman() && !rustix::process::geteuid().is_root()
    }

    pub fn command(self) -> Command {
        Command::new(self.0.program())
    }

    /// Runs one step to its end. Ctrl-C does not reach it, so it leaves nothing half-made.
    pub fn ask<T: AsRef<OsStr>>(
        self,
        doing: &str,
        args: impl IntoIterator<Item = T>,
    ) -> Result<String> {
        self.finish(doing, self.command().args(args))
    }

    pub fn finish(self, doing: &str, command: &mut Command) -> Result<String> {
        let output = command
            .stdin(Stdio::null())
            .process_group(0)
            .output()
            .map_err(|error| self.failed(doing, error.to_string()))?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(self.failed(doing, text(&output.stderr)))
        }
    }

    pub fn failed(self, doing: &str, said: String) -> LaunchError {
        LaunchError::Engine {
            engine: self.0.program(),
            doing: doing.to_owned(),
            said,
        }
    }

    /// Tells an engine that is not running from one that lacks what was asked for.
    pub fn reach(self) -> Result<()> {
        self.ask("be reached", ["version"]).map(drop)
    }

    /// podman's service takes a mount apart again at its commas, and would read the rest as options.
    pub fn check_mounts(self, mounts: &[Mount]) -> Result<()> {
        let mut paths = mounts
            .iter()
            .flat_map(|mount| [&mount.source, &mount.target]);
        match paths.find(|path| path.contains([',', '"'])) {
            Some(path) if !self.is_podman() && self.is_served_by_podman() => {
                Err(LaunchError::Workspace {
                    folder: path.into(),
                    why: "has a comma or a double quote, which podman cannot take from the docker client; use --engine podman",
                })
            }
            _ => Ok(()),
        }
    }

    pub fn image_id(self, image: &str) -> Option<String> {
        self.ask("", ["image", "inspect", "--format", "{{.Id}}", "--", image])
            .ok()
            .map(|id| id.trim_start_matches("sha256:").to_owned())
    }

    /// The id of an image, which is pulled if it is not here.
    pub fn pull(self, image: &str) -> Result<String> {
        if self.image_id(image).is_none() {
            self.reach()?;
            self.in_view(
                &format!("find the image {}", word(image)),
                self.command().args(["pull", "--", image]),
            )?;
        }
        self.image_id(image)
            .ok_or_else(|| self.failed("find the image", image.to_owned()))
    }

    pub fn build(self, context: &Path, tag: &str, arguments: &[(&str, String)]) -> Result<()> {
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
        self.in_view("build the image", command.arg(context))
    }

    /// A long step, which shows its progress on stderr and can be interrupted.
    fn in_view(self, doing: &str, command: &mut Command) -> Result<()> {
        let status = command
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .status()
            .map_err(|error| self.failed(doing, error.to_string()))?;
        if status.success() {
            Ok(())
        } else {
            Err(self.failed(doing, "see its output above".to_owned()))
        }
    }

    /// The options of `create` that say the same as the description.
    pub fn options(self, container: &Container) -> Vec<String> {
        let Container {
            user,
            entrypoint,
            mounts,
            environment,
            sysctls,
            extra_hosts,
            memory,
            cpus,
            pids,
            args: _,
        } = container;
        let mut options = vec![
            "--init".to_owned(),
            "--read-only".to_owned(),
            "--cap-drop=ALL".to_owned(),
            format!("--security-opt={NO_NEW_PRIVILEGES}"),
            format!("--tmpfs={TMPFS}"),
            format!("--user={user}"),
            format!("--entrypoint={entrypoint}"),
            format!("--memory={memory}"),
            format!("--cpus={cpus}"),
            format!("--pids-limit={pids}"),
        ];
        // podman would pass the host's proxy variables in.
        options.extend(self.is_podman().then(|| "--http-proxy=false".to_owned()));
        options.extend(mounts.iter().map(mount));
        options.extend(
            environment
                .iter()
                .map(|(name, value)| format!("--env={name}={value}")),
        );
        options.extend(sysctls.iter().map(|setting| format!("--sysctl={setting}")));
        options.extend(extra_hosts.iter().map(|host| format!("--add-host={host}")));
        options
    }
}

/// `--mount` is a line of CSV, in which a quoted field may have commas and colons.
fn mount(
    Mount {
        source,
        is_volume,
        target,
        is_read_only,
    }: &Mount,
) -> String {
    let field = |key, value: &str| format!("\"{key}={}\"", value.replace('"', "\"\""));
    let kind = if *is_volume { "volume" } else { "bind" };
    format!(
        "--mount=type={kind},{},{}{}",
        field("source", source),
        field("target", target),
        if *is_read_only { ",readonly" } else { "" }
    )
}
