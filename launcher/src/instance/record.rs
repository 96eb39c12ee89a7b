//! What a sandbox was made with, so that a later command can tell whether it asks for the same.

use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_support::files::replace;
use serde::{Deserialize, Serialize};

use super::{Instance, state};
use crate::options::{Network, value_name};
use crate::sandbox::Sandbox;
use crate::settings::Settings;
use crate::spec::NETWORK;
use crate::{LaunchError, Result};

const FORMAT: u32 = 1;
const FILE: &str = "sandbox.json";
/// The options that are not fixed when a sandbox is made. Their values can be secrets, and are not stored.
const EACH_TIME: [&str; 7] = [
    "engine",
    "env",
    "env-file",
    "name",
    "no-checkpoints",
    "proxy-image",
    "upstream-proxy",
];

#[derive(Deserialize, Serialize)]
pub(crate) struct Record {
    version: u32,
    pub workspace: PathBuf,
    settings: Settings,
    agent: Option<String>,
    policy: String,
    /// The gateway's options for its hosts. `None` if it is not the agent's proxy.
    pub hosts: Option<Vec<String>>,
}

impl Record {
    /// Each sandbox that has one, by name.
    pub fn all() -> Vec<(String, Self)> {
        let folders = fs::read_dir(state::folder())
            .into_iter()
            .flatten()
            .flatten();
        folders
            .filter_map(|folder| {
                Some((
                    folder.file_name().into_string().ok()?,
                    Self::in_folder(&folder.path())?,
                ))
            })
            .collect()
    }

    fn in_folder(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(FILE)).ok()?).ok()
    }
}

impl Instance {
    pub(super) fn write_record(&self, sandbox: &Sandbox, settings: &Settings) -> Result<()> {
        let mut settings = settings.with_defaults();
        settings
            .0
            .retain(|key, _| !EACH_TIME.contains(&key.as_str()));
        let record = Record {
            version: FORMAT,
            workspace: sandbox.project.folder.clone(),
            settings,
            agent: sandbox.agent.map(|agent| agent.name().to_owned()),
            policy: sandbox.policy.clone(),
            hosts: sandbox.has_proxy().then(|| sandbox.gateway.arguments()),
        };
        let file = self.folder().join(FILE);
        Ok(replace(
            &file,
            serde_json::to_vec(&record).unwrap_or_default(),
            0o600,
        )?)
    }

    /// Whether it was made with `--clone`.
    pub fn is_clone(&self) -> bool {
        Record::in_folder(&self.folder()).is_some_and(|record| {
            record
                .settings
                .0
                .get("clone")
                .is_some_and(|switch| switch == &["true"])
        })
    }

    /// Fails if an option that is given now differs from what the sandbox was made with. `added` has the hosts that
    /// have been allowed since.
    pub fn check_options(
        &self,
        sandbox: &Sandbox,
        given: &Settings,
        added: &[String],
    ) -> Result<()> {
        let differs = |made_with| {
            Err(LaunchError::Differs {
                name: self.name.clone(),
                made_with,
            })
        };
        let Some(record) = Record::in_folder(&self.folder()) else {
            // Release 0.1.0 kept no record, but its containers say which network they have.
            let variables = self
                .inspect("{{range .Config.Env}}{{println .}}{{end}}")
                .unwrap_or_default();
            let has = |network: &Network| {
                variables
                    .lines()
                    .any(|line| line == format!("{NETWORK}={}", value_name(network)))
            };
            let network = [Network::None, Network::Host]
                .into_iter()
                .find(has)
                .unwrap_or(Network::Allowlist);
            return match ["secret", "registry", "clone"]
                .into_iter()
                .find(|key| given.0.contains_key(*key))
            {
                Some(key) => differs(format!("no --{key}")),
                None if given.0.contains_key("network") && network != sandbox.options.network => {
                    differs(format!("--network={}", value_name(&network)))
                }
                None => Ok(()),
            };
        };
        for (key, values) in given
            .0
            .iter()
            .filter(|(key, _)| !EACH_TIME.contains(&key.as_str()))
        {
            let made = record.settings.0.get(key).cloned().unwrap_or_default();
            match key.as_str() {
                "policy" if record.policy != sandbox.policy => {
                    return differs("another policy".to_owned());
                }
                "policy" | "agent" => {}
                _ if values.iter().all(|value| {
                    made.contains(value) || (key == "allow-host" && added.contains(value))
                }) => {}
                _ if made.is_empty() || made == ["false"] => return differs(format!("no --{key}")),
                _ => return differs(format!("--{key}={}", made.join(","))),
            }
        }
        // An image of the user's own may have any agent.
        match sandbox.agent.filter(|agent| {
            record.agent.as_deref() != Some(agent.name())
                && !record.settings.0.contains_key("image")
        }) {
            Some(agent) => Err(LaunchError::LacksAgent {
                name: self.name.clone(),
                agent: agent.name(),
            }),
            None => Ok(()),
        }
    }
}
