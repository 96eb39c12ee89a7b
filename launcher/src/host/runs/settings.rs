//! What a later command needs to act as a run's sandbox did: its options and the names of its secrets, but no value.

use std::path::PathBuf;

use ai_sandbox_denylist::policy::Policy;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::config::project::users_options;
use crate::config::{Inputs, Options, gateway};
use crate::host::keys;
use crate::host::record::Record;

#[derive(Clone, Deserialize, Serialize)]
pub(in crate::host) struct Settings {
    pub sandbox: Record,
    /// The files of `--env-file`, which may have the secrets' values.
    pub env_files: Vec<PathBuf>,
    /// The variables that say where a secret goes, such as `GH_HOST`.
    pub destinations: ai_sandbox_gateway::access::Variables,
    pub repositories: Vec<String>,
}

impl Settings {
    /// The run's policy, which says what a checkpoint leaves out. If this version cannot read it, the default leaves out less.
    pub fn policy(&self) -> Policy {
        Policy::parse("".as_ref(), &self.sandbox.policy).unwrap_or_default()
    }

    /// The options and the inputs for a sandbox or a gateway like the run's. Each secret's value is found anew, and a
    /// secret that has none now is left out, since a later command seldom needs the agent's own key.
    pub fn revive(&self) -> Result<(Options, Inputs)> {
        let mut given = Options {
            env_file: self.env_files.clone(),
            ..Options::default()
        };
        given.env_file.retain(|file| file.is_file());
        given.access.upstream_proxy = users_options()?.access.upstream_proxy;
        let mut inputs = Inputs::read(&given)?;
        inputs.variables.extend(self.destinations.clone());
        inputs.repositories = self.repositories.clone();
        let mut options = self.sandbox.complete(given, &mut inputs)?;
        // The run itself may still have these ports.
        options.publish.clear();
        gateway::keep_secrets_with_values(&mut options, &mut inputs.variables)?;
        keys::withhold_from_env_files(&mut options, &mut inputs)?;
        Ok((options, inputs))
    }
}
