//! The back end for podman and docker, which it drives through their command lines. A sandbox is one container with no
//! network, whose standard streams are the link.

mod arguments;
mod build;
mod client;
mod downloads;
mod policies;
mod storage;

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ai_sandbox_support::At;
use ai_sandbox_support::message::word;

pub(super) use self::client::Engine;
use super::container::Container;
use super::image::BuildContext;
use super::process::Process;
use super::{Backend, Build, Document, Runner, Started, Stored, Volume, describe_network};
use crate::config::mount::Mount;
use crate::config::places::SandboxFolder;
use crate::config::values::{Network, Value};
use crate::config::{Config, Image, Layout, Limits, Name, Spec};
use crate::inside::{BakedPolicies, CLONE_FOLDER, HOME, SOCKET_FOLDER};
use crate::{LaunchError, Result};

/// How long the engine may take to remove a container whose first process has been told to end.
const END_TIME: Duration = Duration::from_secs(20);

pub(super) struct Containers {
    engine: Engine,
    /// The engine's client that runs the container.
    client: Option<Process>,
    /// The project's own image, once that has been built.
    project_image: Option<Image>,
}

impl Containers {
    pub fn of(engine: Engine) -> Self {
        Self {
            engine,
            client: None,
            project_image: None,
        }
    }

    /// The engine's arguments that run the sandbox, up to its image.
    fn arguments(&self, spec: &Spec) -> Result<Vec<String>> {
        let config = &spec.config;
        let mut container = Container::for_agent(spec, &SandboxFolder::of(&config.name)?.0);
        self.engine.check_mounts(&container.mounts)?;
        let mut network = "host";
        if config.network != Network::Host {
            network = "none";
        }
        if config.network != Network::Host && config.runtime.is_none() {
            container
                .sysctls
                .push("net.ipv4.ip_unprivileged_port_start=0");
        }
        if let Some(clone) = spec.clone.as_ref().filter(|clone| !clone.is_made())
            && let volume = clone.earlier_volume()
            && self
                .engine
                .ask(["volume", "inspect", "--", &volume])
                .is_some()
        {
            container
                .mounts
                .push(Mount::volume(volume, CLONE_FOLDER).read_only());
        }
        let is_root_inside = self.engine.user_inside(spec.user).0 == 0;
        if is_root_inside {
            // Without this, Claude Code refuses to work unattended as root.
            container.set("IS_SANDBOX", "1");
        }
        let mut options = arguments::container(self.engine, &container);
        if config.has_docker && is_root_inside {
            return Err(LaunchError::Unusable(
                "--docker cannot work under rootless Docker, where the agent's id is 0 and a user namespace would need a capability; use podman",
            ));
        } else if config.has_docker {
            options.extend(arguments::for_inner_engine(self.engine));
            // podman unpacks images there, whatever `TMPDIR` says.
            options.push(format!("--tmpfs=/var{}", container.tmpfs()));
        }
        options.push(format!(
            "--tmpfs={SOCKET_FOLDER}:rw,nosuid,nodev,mode=1777,size=64k"
        ));
        options.push(format!("--name={}", container_name(&config.name)));
        options.push(format!("--network={network}"));
        options.push(format!("--workdir={}", spec.working_dir().text()));
        options.extend(
            config
                .runtime
                .iter()
                .map(|runtime| format!("--runtime={runtime}")),
        );
        let is_gvisor = |runtime: &String| Path::new(runtime).ends_with("runsc");
        if self.engine.is_podman() && config.runtime.as_ref().is_some_and(is_gvisor) {
            // gVisor then has a loopback of its own, and does not look for interfaces to take over, which some releases fail at.
            options.push(format!("--runtime-flag=network={network}"));
        }
        Ok(options)
    }
}

fn container_name(sandbox: &Name) -> String {
    format!("ai-sandbox-{sandbox}")
}

impl Backend for Containers {
    /// The command that would run the container.
    fn render(&self, spec: &Spec) -> Result<Vec<Document>> {
        let words = Vec::from_iter(self.arguments(spec)?.iter().map(word)).join(" ");
        let names = spec.variables.keys().chain(spec.config.variables.keys());
        Ok(vec![
            describe_network(&spec.config),
            Document::new(
                "The agent",
                format!("{} {words} IMAGE first-process", self.engine.program()),
            ),
            Document::new(
                "Its further variables",
                Vec::from_iter(names.map(word)).join(" "),
            ),
        ])
    }
}

impl Runner for Containers {
    fn layout(&self) -> Layout {
        Layout::Container
    }

    fn check(&self) -> Result<()> {
        if !self.engine.is_installed() {
            return Err(LaunchError::NoEngine(self.engine.program().to_owned()));
        }
        self.engine.check_reachable()
    }

    fn prepare(&mut self, _: &Config) -> Result<()> {
        match self.engine.is_installed() {
            true => Ok(()),
            false => self.check(),
        }
    }

    fn provide_base(&mut self, spec: &Spec, build: Build) -> Result<BakedPolicies> {
        let config = &spec.config;
        if let Some(project) = &spec.project_image {
            let context = BuildContext::of_project(config, project)?;
            self.project_image = Some(Image::Own(build::image(
                self.engine,
                config,
                &context,
                build,
            )?));
        }
        match self.project_image.as_ref().unwrap_or(&config.image) {
            Image::Own(image) | Image::Reference { base: Some(image) } => {
                policies::of(self.engine, image, &config.name)
            }
            Image::Reference { base: None } => Ok(BakedPolicies::default()),
        }
    }

    fn start(&mut self, spec: &Spec, build: Build) -> Result<Started> {
        // A path that cannot be mounted should stop this before the image is built.
        let mut client = self.engine.command(self.arguments(spec)?);
        let config = &spec.config;
        let base = self.project_image.as_ref().unwrap_or(&config.image);
        let context = BuildContext::new(config, base, self.engine.user_inside(spec.user))?;
        let image = build::image(self.engine, config, &context, build)?;
        let (link, far_end) = UnixStream::pair().at("make", "the link")?;
        client.args([&image, "first-process"]);
        client.args(config.has_docker.then_some("--filter"));
        client.stdin(OwnedFd::from(far_end.try_clone().at("make", "the link")?));
        self.client = Some(Process::start(client.stdout(OwnedFd::from(far_end)))?);
        Ok(Started {
            link,
            image,
            mounter: None,
        })
    }

    fn finish(&mut self, name: &Name) -> String {
        let Some(mut client) = self.client.take() else {
            return String::new();
        };
        let said = client.last_words(END_TIME);
        // A client that has failed or was killed may have left the container.
        if said.is_none() || !client.child.wait().is_ok_and(|status| status.success()) {
            self.remove(name);
            let _ = client.child.kill().and_then(|()| client.child.wait());
        }
        said.unwrap_or_default()
    }

    /// Errors are ignored, since the parts may not exist.
    fn remove(&self, name: &Name) {
        let container = container_name(name);
        let remove = |container: &str| {
            let mut args = vec!["rm", "--force", "--volumes", container];
            if self.engine.is_podman() {
                args.insert(1, "--time=0");
            }
            self.engine.ask(args);
        };
        remove(&container);
        // The sidecar and the networks of version 0.1.
        if SandboxFolder::of(name).is_ok_and(|folder| !folder.is_supervised()) {
            remove(&format!("{container}.proxy"));
            for network in ["inside", "outside"] {
                self.engine
                    .ask(["network", "rm", &format!("{container}.{network}")]);
            }
        }
    }

    fn stored(&self) -> Result<Vec<Stored>> {
        storage::all(self.engine)
    }

    fn discard(&self, stored: &Stored) -> Result<()> {
        storage::discard(self.engine, stored)
    }

    fn script_in(&self, home: &Volume, script: &str) -> Result<Command> {
        let mut container = Container::bare(home.user, Limits::SMALL);
        container.entrypoint = "sh";
        container.mounts.push(Mount::volume(&home.name, HOME));
        let mut client = self
            .engine
            .command(arguments::container(self.engine, &container));
        client.args([
            "--network=none",
            "--workdir",
            HOME,
            &home.image,
            "-c",
            script,
        ]);
        Ok(client)
    }
}
