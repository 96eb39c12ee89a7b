//! What a sandbox was made with, so that a later command can tell whether it asks for the same.

use std::fs;
use std::path::PathBuf;

use ai_sandbox_image::{Stamp, own_binary, stamp};
use ai_sandbox_support::files::if_found;
use ai_sandbox_support::{At, StateFile, Versioned};
use serde::{Deserialize, Serialize};

use super::control::Invocation;
use super::home::Home;
use crate::backends::{self, Build};
use crate::config::options::Entries;
use crate::config::places::{SandboxFolder, Workspace};
use crate::config::values::AgentChoice;
use crate::config::{EngineName, Inputs, Layout, Lifetime, Name, Options, Spec, Value};
use crate::{LaunchError, Result};

/// The options that are not fixed when a sandbox is made. Their values can be secrets, and are not stored.
const EACH_TIME: [&str; 6] = [
    "env",
    "env-file",
    "name",
    "no-checkpoints",
    "notify",
    "upstream-proxy",
];

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Record {
    pub workspace: PathBuf,
    settings: Entries,
    agent: Option<String>,
    /// The text of the policy.
    pub policy: String,
    /// The gateway's options for its hosts. `None` if it is not the agent's proxy.
    pub hosts: Option<Vec<String>>,
    /// The build of this program that has last started the sandbox. Version 0.1 has not noted it.
    #[serde(default)]
    build: Option<Stamp>,
    #[serde(default)]
    pub lifetime: Lifetime,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

impl Record {
    pub fn new(spec: &Spec, given: &Options, engine: EngineName) -> Self {
        let (config, mut options) = (&spec.config, given.clone());
        options.engine = Some(engine);
        options.network = Some(config.network);
        if spec.layout == Layout::Container {
            options.memory = Some(config.limits.memory);
            options.pids = Some(config.limits.pids);
            options.tmp_size = Some(config.limits.tmp);
        }
        Self {
            workspace: spec.workspace.folder.clone(),
            settings: fixed(options),
            agent: config.agent.map(|agent| agent.name().to_owned()),
            policy: config.policy_text.clone(),
            hosts: config.has_proxy().then(|| config.gateway.arguments()),
            build: own_build(),
            lifetime: config.lifetime,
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

    /// Whether this very build of the program has last started the sandbox.
    pub fn is_current(&self) -> bool {
        self.build == own_build()
    }

    /// Whether version 0.1 has made the sandbox, whose containers then outlive any supervisor.
    pub fn has_sidecar(&self) -> bool {
        self.build.is_none()
    }

    pub fn has_clone(&self) -> bool {
        self.settings.contains_key("clone")
    }

    /// The options that the sandbox was made with.
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::from_entries(&self.settings);
        if options.engine.is_none() {
            let of_home = Home::file(&Workspace::at(&self.workspace))?
                .load()?
                .map(|home| home.engine);
            let of_home = of_home.filter(|engine| *engine != EngineName::Native);
            options.engine = of_home.or_else(|| backends::engines().into_iter().next());
        }
        options.starting_at(&self.workspace)
    }

    /// The options with which to start the sandbox again: its own, and of the `given` ones those that are given each time.
    pub fn complete(&self, given: Options, inputs: &mut Inputs) -> Result<Options> {
        let mut each_time = given.entries();
        each_time.retain(|key, _| EACH_TIME.contains(&key.as_str()));
        let mut options = Options::from_entries(&each_time).over(self.options()?);
        inputs.policy = Some(self.policy.clone());
        options.agent = AgentChoice::parse(self.agent.as_deref().unwrap_or("none")).ok();
        // Some hosts have followed from variables, and from what other tools said at the time.
        let values = |option: &str| {
            let all = self.hosts.iter().flatten();
            all.filter_map(|it| Some(it.strip_prefix(option)?.to_owned()))
                .collect()
        };
        options.allow_registries = false;
        options.access.secret = values("--secret=");
        options.access.registry = values("--registry=");
        options.access.allow_host = values("--allow-host=");
        Ok(options)
    }

    /// Notes that this build has started the sandbox again.
    pub fn renew(&mut self, engine: EngineName) {
        self.build = own_build();
        self.settings
            .insert("engine".to_owned(), vec![engine.text()]);
    }

    /// Fails if an invocation asks for something other than what the sandbox was made with.
    pub fn check(&self, name: &Name, invocation: &Invocation) -> Result<()> {
        if self.workspace != invocation.workspace {
            let why = "is that sandbox's workspace; go there, or choose another name";
            return Err(LaunchError::bad_path(&self.workspace, why));
        }
        // An approved request is carried out with whatever the sandbox has.
        if invocation.approved.is_some() {
            return Ok(());
        }
        if invocation.build == Build::Again {
            return Err(LaunchError::Unusable(
                "a kept sandbox keeps its image; use --remove first",
            ));
        }
        let (given, made) = (Options::from_entries(&invocation.options), self.options()?);
        let (is_native, made) = (made.engine == Some(EngineName::Native), made.entries());
        let decided = SandboxFolder::of(name)?.requests().hosts()?;
        let name = name.to_string();
        for (key, values) in fixed(given.clone()) {
            let own = made.get(&key).cloned().unwrap_or_default();
            let is_had = |value: &String| {
                own.contains(value) || (key == "allow-host" && decided.get(value) == Some(&true))
            };
            let made_with = match key.as_str() {
                "policy" if Some(&self.policy) != invocation.inputs.policy.as_ref() => {
                    "another policy".to_owned()
                }
                "policy" | "agent" => continue,
                _ if values.iter().all(is_had) => continue,
                _ if own.is_empty() => format!("no --{key}"),
                _ => format!("--{key}={}", own.join(",")),
            };
            return Err(LaunchError::Differs { name, made_with });
        }
        // The host, or an image of the user's own, may have any agent.
        if let Some(agent) = given
            .agent_for(&invocation.command)
            .map(|agent| agent.name())
            && !is_native
            && self.agent.as_deref() != Some(agent)
            && !made.contains_key("image")
        {
            return Err(LaunchError::LacksAgent { name, agent });
        }
        Ok(())
    }
}

fn own_build() -> Option<Stamp> {
    stamp(&own_binary().ok()?)
}

/// The options that cannot change once a sandbox is made.
fn fixed(options: Options) -> Entries {
    let mut entries = options.entries();
    entries.retain(|key, _| !EACH_TIME.contains(&key.as_str()));
    entries
}
