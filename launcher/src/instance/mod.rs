//! A sandbox as it exists in the engine: its containers, its networks and the files that they mount.

mod create;
mod gateway;
pub(crate) mod record;
pub(crate) mod state;

use std::fs;
use std::path::PathBuf;

use ai_sandbox_decisions::places;

use crate::engine::Engine;
use crate::spec::ENTRYPOINT;
use crate::{LaunchError, Result};

/// The labels on an agent's container that hold the sandbox's name and its workspace.
pub(crate) const NAME_LABEL: &str = "ai-sandbox.name";
pub(crate) const WORKSPACE_LABEL: &str = "ai-sandbox.workspace";

/// The containers and networks of one sandbox. Dropping it removes them, unless it is persistent.
pub(crate) struct Instance {
    pub engine: Engine,
    pub name: String,
    pub is_persistent: bool,
}

impl Instance {
    pub fn agent(&self) -> String {
        format!("ai-sandbox-{}", self.name)
    }

    pub fn proxy(&self) -> String {
        format!("ai-sandbox-{}.proxy", self.name)
    }

    /// The names of the internal network and of the proxy's external network.
    fn networks(&self) -> [String; 2] {
        ["inside", "outside"].map(|side| format!("ai-sandbox-{}.{side}", self.name))
    }

    /// The folder with the files that the containers mount.
    fn folder(&self) -> PathBuf {
        state::folder().join(&self.name)
    }

    fn inspect(&self, format: &str) -> Option<String> {
        self.engine.inspect(&self.agent(), format)
    }

    /// The workspace that the sandbox was created for, or `None` if the sandbox does not exist.
    pub fn workspace(&self) -> Option<String> {
        self.inspect(&label_format(WORKSPACE_LABEL))
    }

    pub fn gateway_folder(&self) -> PathBuf {
        self.folder().join(places::GATEWAY)
    }

    /// The host's path of the git config that only this sandbox sees.
    pub fn inside_config(&self) -> PathBuf {
        self.folder().join("git/config")
    }

    /// Whether anything runs in it besides its init process and the idle entrypoint.
    pub fn is_busy(&self) -> bool {
        self.engine
            .run("", ["top", &self.agent()])
            .is_ok_and(|table| table.lines().count() > 3)
    }

    /// Whether the agent's container failed to start. The client's exit status cannot tell, since the command
    /// could return the same one.
    pub fn never_started(&self) -> bool {
        self.inspect("{{.State.Status}}")
            .is_some_and(|state| matches!(&*state, "created" | "configured" | "initialized"))
    }

    /// Runs the self-test in a persistent sandbox. The container's first process also runs it, and
    /// may already have failed and exited; the reason is then in the container's log.
    pub fn self_test(&self) -> Result<()> {
        let (engine, agent) = (self.engine, self.agent());
        let mut client = engine.command();
        client.args(["exec", &agent, ENTRYPOINT, "enter"]);
        client.args(["--", ENTRYPOINT, "--version"]);
        let Err(error) = engine.run_command("start the sandbox", &mut client) else {
            return Ok(());
        };
        let log = engine.command().args(["logs", &agent]).output();
        let log = log.map(|log| log.stderr).unwrap_or_default();
        match String::from_utf8_lossy(&log).split_once("ai-sandbox: error: ") {
            Some((_, message)) => Err(engine.error("start the sandbox", message.trim().to_owned())),
            None => Err(error),
        }
    }
}

/// The `inspect` template that prints a label.
pub(crate) fn label_format(label: &str) -> String {
    format!("{{{{index .Config.Labels \"{label}\"}}}}")
}

impl Drop for Instance {
    /// Removes the sandbox. Errors are ignored, since some of it may never have been created.
    fn drop(&mut self) {
        if self.is_persistent {
            return;
        }
        let at_once = self.engine.is_podman().then_some("--time=0");
        for container in [self.agent(), self.proxy()] {
            let mut client = self.engine.command();
            client.args(["rm", "--force", "--volumes"]).args(at_once);
            let _ = self.engine.run_command("", client.arg(container));
        }
        for network in self.networks() {
            let _ = self.engine.run("", ["network", "rm", &network]);
        }
        state::keep_log(&self.gateway_folder(), &self.name);
        let _ = fs::remove_dir_all(self.folder());
    }
}

pub(crate) fn validate_name(name: &str) -> Result<&str> {
    let is_valid = (1..=40).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    is_valid.then_some(name).ok_or_else(|| {
        LaunchError::bad_option("the name", name, "use up to 40 letters, digits, _ and -")
    })
}
