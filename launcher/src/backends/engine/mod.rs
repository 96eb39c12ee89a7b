//! The back end for podman and docker, which it drives through their command lines.

mod arguments;
mod build;
mod client;
mod create;
mod plan;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::Command;

use ai_sandbox_image::on_path;
use ai_sandbox_support::message::word;
use rustix::process::Signal;

pub(super) use self::client::Engine;
use self::plan::{Creation, NAME_LABEL, Parts, Plan, WORKSPACE_LABEL};
use super::container::Container;
use super::{Backend, Build, Document, Found, Runner, Volume};
use crate::config::mount::Mount;
use crate::config::{Config, Lifetime, Limits, Name, Spec};
use crate::inside::ENTRYPOINT;
use crate::signals::{Signals, has_terminal};
use crate::{Result, random_hex};

impl Backend for Engine {
    /// The two commands that would create the containers.
    fn render(&self, spec: &Spec) -> Result<Vec<Document>> {
        let config = &spec.config;
        let mut plan = Plan::new(*self, spec, create::subnet(&config.name, 0))?;
        for name in config.variables.keys() {
            plan.agent.options.push(format!("--env={name}"));
        }
        let line = |Creation { options, args }, command: &[OsString]| {
            let mut client = self.command(options);
            client.arg("IMAGE").args(args).args(command);
            let words = Vec::from_iter(client.get_args().map(word));
            format!("{} {}", self.program(), words.join(" "))
        };
        Ok(vec![
            Document::new("The gateway", line(plan.gateway, &[])),
            Document::new("The agent", line(plan.agent, &config.command)),
        ])
    }
}

impl Runner for Engine {
    fn is_installed(&self) -> bool {
        !on_path(self.program()).is_empty()
    }

    fn create(&self, spec: &Spec, build: Build, signals: &mut Signals) -> Result<String> {
        create::sandbox(*self, spec, build, signals)
    }

    fn start(&self, spec: &Spec) -> Result<()> {
        create::start(*self, &spec.config)
    }

    fn run(&self, spec: &Spec, signals: &mut Signals) -> Result<u8> {
        match spec.config.lifetime {
            Lifetime::Once => self.attach(&spec.config.name, signals),
            Lifetime::Kept => self.enter(&spec.config, signals),
        }
    }

    fn is_busy(&self, name: &Name) -> bool {
        let agent = Parts::of(name).agent;
        // Docker's client has podman run `ps` in the image, which may lack it. With a column named, podman needs none.
        let table = self.ask(["top", &agent]);
        match table.or_else(|| self.ask(["top", &agent, "pid"])) {
            // An idle sandbox has a heading, its init process and the entrypoint.
            Some(table) => table.lines().count() > 3,
            None => self.inspect(&agent, "{{.State.Running}}").as_deref() != Some("false"),
        }
    }

    fn stop(&self, name: &Name) -> Result<()> {
        let Parts { agent, gateway, .. } = Parts::of(name);
        self.call("stop the sandbox", ["stop", "-t", "2", &agent])?;
        self.call("stop the gateway", ["stop", "-t", "2", &gateway])?;
        Ok(())
    }

    /// Errors are ignored, since some of the parts may never have been created.
    fn remove(&self, name: &Name) {
        let parts = Parts::of(name);
        for container in [&parts.agent, &parts.gateway] {
            let mut args = vec!["rm", "--force", "--volumes", container];
            if self.is_podman() {
                args.insert(1, "--time=0");
            }
            self.ask(args);
        }
        for network in [&parts.inside, &parts.outside] {
            self.ask(["network", "rm", network]);
        }
    }

    fn find(&self, name: &Name) -> Option<Found> {
        self.describe(&Parts::of(name).agent)
    }

    fn list(&self) -> Result<Vec<Found>> {
        self.check_reachable()?;
        let filter = format!("--filter=label={NAME_LABEL}");
        let ids = self.call("list containers", ["ps", "--all", "--quiet", &filter])?;
        Ok(ids.lines().filter_map(|id| self.describe(id)).collect())
    }

    fn with_volume(
        &self,
        volume: &Volume,
        target: &str,
        limits: Limits,
        program: &'static str,
    ) -> Command {
        let mut container = Container::bare(volume.user, limits);
        container.entrypoint = program;
        container.mounts.push(Mount::volume(&volume.name, target));
        container.set("HOME", "/tmp");
        let options = "run --rm --interactive --pull=never --network=none --log-driver=none";
        let mut client = self.command(options.split(' '));
        client
            .args(arguments::container(*self, &container))
            .arg(&volume.image);
        client
    }
}

impl Engine {
    fn describe(self, container: &str) -> Option<Found> {
        let label = |name| format!("{{{{index .Config.Labels \"{name}\"}}}}");
        let [name, workspace] = [NAME_LABEL, WORKSPACE_LABEL].map(label);
        let format = [&name, "{{.State.Status}}", "{{.Image}}", &workspace].join(" ");
        let text = self.inspect(container, &format)?;
        let mut fields = text.splitn(4, ' ').map(String::from);
        Some(Found {
            name: fields.next()?,
            state: fields.next()?,
            image: fields.next()?,
            workspace: fields.next()?.into(),
        })
    }

    /// Starts the container that was created with the command.
    fn attach(self, name: &Name, signals: &mut Signals) -> Result<u8> {
        let agent = Parts::of(name).agent;
        let mut client = self.command(["start", "--attach", "--interactive", &agent]);
        // Without a terminal of the container's, Ctrl-C reaches this client, which passes it on.
        let client_forwards = io::stdin().is_terminal() && !has_terminal();
        let status = signals.run(in_foreground(&mut client), |_, signal| {
            let number = signal.as_raw().to_string();
            (client_forwards && signal == Signal::INT)
                || self.ask(["kill", "--signal", &number, &agent]).is_some()
        })?;
        // The client's exit status cannot tell of a failed start, since the command could return the same one.
        if status != 0
            && let Some(state) = self.inspect(&agent, "{{.State.Status}}")
            && matches!(state.as_str(), "created" | "configured" | "initialized")
        {
            return Err(self.error("start the sandbox", "see its output above"));
        }
        Ok(status)
    }

    /// Runs the command in a container that is running. An engine passes no signal to such a command, so a token names
    /// it for a second call that does.
    fn enter(self, config: &Config, signals: &mut Signals) -> Result<u8> {
        let (agent, token) = (Parts::of(&config.name).agent, random_hex::<6>()?);
        let enter = [&agent, ENTRYPOINT, "enter", "--token", &token];
        let mut client = self.command(["exec"]);
        let _variables = arguments::for_command(&mut client, &config.variables)?;
        client.args(enter).arg("--").args(&config.command);
        signals.run(in_foreground(&mut client), |_, signal| {
            let mut client = self.command(["exec"]);
            client
                .args(enter)
                .arg(format!("--signal={}", signal.as_raw()));
            self.output("pass a signal on", &mut client, &[]).is_ok()
        })
    }
}

/// Keeps signals for this process's group from the client, unless that reads the terminal and so has to be in it.
fn in_foreground(client: &mut Command) -> &mut Command {
    if !io::stdin().is_terminal() {
        client.process_group(0);
    }
    client
}
