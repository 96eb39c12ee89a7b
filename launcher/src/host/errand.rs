//! A gateway with no sandbox, through which a command of the user's acts on a forge as a run's gateway did.

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_decisions::log::Origin;
use ai_sandbox_gateway::Embedded;
use ai_sandbox_support::host::hide_memory;
use tokio::runtime::Runtime;

use super::folder::Held;
use super::runs::RunRecord;
use super::runs::activity::Activity;
use crate::config::{Config, Name, Placement, Value};
use crate::{LaunchError, Result};

pub(super) struct Errand {
    /// The folder for its log. It is that of a sandbox, so that `log` finds it and a kill leaves nothing behind.
    held: Held,
    gateway: Embedded,
    runtime: Runtime,
}

impl Errand {
    /// Starts a gateway with the hosts and the secrets' names of `run`. Its log's entries belong to the run `id`.
    pub fn start(run: &RunRecord, id: &Name) -> Result<Self> {
        hide_memory();
        let Some(settings) = &run.settings else {
            return Err(LaunchError::Unusable(
                "the run's record does not say which hosts it had",
            ));
        };
        let (mut options, inputs) = settings.revive()?;
        options.volume.clear();
        let config = Config::new(&options, inputs, &[], Placement::Supervisor)?;
        let (secrets, policy) = (
            config.gateway.values(&config.variables)?,
            config.read_policy(&options)?,
        );
        let runtime = ai_sandbox_gateway::runtime()?;
        let held = Held::create(id)?.ok_or_else(|| LaunchError::NoSuchSandbox(id.text()))?;
        held.begin_supervision()?;
        let (allowlist, scope) = (config.gateway.allowlist.clone(), config.scope());
        let gateway = Embedded::new(
            &held.folder.gateway(),
            id.text(),
            allowlist,
            scope,
            policy,
            &secrets,
        )?;
        gateway.set_origin(Origin::here(&run.project.display().to_string(), &id.text()));
        Ok(Self {
            held,
            gateway,
            runtime,
        })
    }

    /// Lets `work` use the gateway.
    pub fn with<T>(&self, work: impl FnOnce(&Embedded) -> T) -> T {
        let _entered = self.runtime.enter();
        work(&self.gateway)
    }

    pub fn requests(&self) -> Store {
        self.held.folder.requests()
    }

    /// What has been done through the gateway so far.
    pub fn activity(&self) -> Result<Activity> {
        self.runtime.block_on(self.gateway.flush());
        Activity::of_run(&self.held.folder, &self.held.name.text(), 0)
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.runtime.block_on(self.gateway.flush());
        self.held.remove();
    }
}
