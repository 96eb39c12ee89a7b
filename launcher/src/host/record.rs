//! What a sandbox was made with, so that a later command can tell whether it asks for the same.

use std::fs;
use std::path::PathBuf;

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_support::files::if_found;
use ai_sandbox_support::{At, StateFile, Versioned};
use serde::{Deserialize, Serialize};

use crate::config::options::Entries;
use crate::config::places::SandboxFolder;
use crate::config::{Name, Options, Spec, Value};
use crate::{LaunchError, Result};

/// The options that are not fixed when a sandbox is made. Their values can be secrets, and are not stored.
const EACH_TIME: [&str; 6] = [
    "engine",
    "env",
    "env-file",
    "name",
    "no-checkpoints",
    "upstream-proxy",
];

#[derive(Deserialize, Serialize)]
pub(super) struct Record {
    pub workspace: PathBuf,
    settings: Entries,
    agent: Option<String>,
    /// The text of the policy.
    policy: String,
    /// The gateway's options for its hosts. `None` if it is not the agent's proxy.
    pub hosts: Option<Vec<String>>,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

impl Record {
    pub fn new(spec: &Spec, given: &Options) -> Self {
        let (config, mut options) = (&spec.config, given.clone());
        options.network = Some(config.network);
        options.memory = Some(config.limits.memory);
        options.pids = Some(config.limits.pids);
        options.tmp_size = Some(config.limits.tmp);
        Self {
            workspace: spec.workspace.folder.clone(),
            settings: fixed(options),
            agent: config.agent.map(|agent| agent.name().to_owned()),
            policy: config.policy_text.clone(),
            hosts: config.has_proxy().then(|| config.gateway.arguments()),
        }
    }

    pub fn file(name: &Name) -> Result<StateFile<Self>> {
        let folder = SandboxFolder::of(name)?;
        Ok(StateFile::new(folder.0.join("sandbox.json")))
    }

    /// Each sandbox that has a record.
    pub fn all() -> Result<Vec<(Name, Self)>> {
        let (parent, mut all) = (SandboxFolder::parent()?, Vec::new());
        let entries = if_found(fs::read_dir(&parent)).at("read", &parent)?;
        for entry in entries.into_iter().flatten() {
            let name = entry.at("read", &parent)?.file_name();
            if let Ok(name) = Name::parse(&name.to_string_lossy())
                && let Some(record) = Self::file(&name)?.load()?
            {
                all.push((name, record));
            }
        }
        Ok(all)
    }

    /// The options that the sandbox was made with.
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        for (key, field) in options.fields() {
            if let Some(values) = self.settings.get(key) {
                // A value that cannot be given any more is left out, and so equals none that is given.
                let _ = field.read(values);
            }
        }
        options.starting_at(&self.workspace)
    }

    /// Fails if an option that is given now differs from what the sandbox was made with.
    pub fn check(&self, spec: &Spec, given: &Options) -> Result<()> {
        let (config, made) = (&spec.config, self.options()?.entries());
        let name = config.name.to_string();
        let decided = Store::in_folder(&SandboxFolder::of(&config.name)?.gateway()).hosts()?;
        for (key, values) in fixed(given.clone()) {
            let own = made.get(&key).cloned().unwrap_or_default();
            let is_had = |value: &String| {
                own.contains(value) || (key == "allow-host" && decided.get(value) == Some(&true))
            };
            let made_with = match key.as_str() {
                "policy" if self.policy != config.policy_text => "another policy".to_owned(),
                "policy" | "agent" => continue,
                _ if values.iter().all(is_had) => continue,
                _ if own.is_empty() => format!("no --{key}"),
                _ => format!("--{key}={}", own.join(",")),
            };
            return Err(LaunchError::Differs { name, made_with });
        }
        // An image of the user's own may have any agent.
        if let Some(agent) = config.agent.map(|agent| agent.name())
            && self.agent.as_deref() != Some(agent)
            && !made.contains_key("image")
        {
            return Err(LaunchError::LacksAgent { name, agent });
        }
        Ok(())
    }
}

/// The options that cannot change once a sandbox is made.
fn fixed(options: Options) -> Entries {
    let mut entries = options.entries();
    entries.retain(|key, _| !EACH_TIME.contains(&key.as_str()));
    entries
}
