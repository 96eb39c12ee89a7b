//! From flags and files to the description of a sandbox.
//!
//! The flags and the project file each give a set of [`Options`]. [`Config`] is their sum, with the defaults filled in
//! and the files that they name read. [`Spec`] adds what the sandbox sees of this machine. Neither names an engine.

pub(crate) mod checkout;
pub(crate) mod clones;
pub(crate) mod covers;
mod destinations;
mod drop_ins;
mod engine_sockets;
mod env_file;
mod first_start;
pub(crate) mod gateway;
pub(crate) mod git_config;
mod git_settings;
mod instructions;
mod logins;
pub(crate) mod mirrors;
pub(crate) mod mount;
pub(crate) mod options;
pub(crate) mod places;
pub(crate) mod project;
pub(crate) mod registries;
pub(crate) mod remotes;
pub(crate) mod secrets;
mod sign_in;
mod spec;
pub(crate) mod ssh;
pub(crate) mod toolchains;
pub(crate) mod values;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, thread};

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::policy::{Policy, REQUIRED_FILE};
use ai_sandbox_gateway::access::{Scope, Variables};
use ai_sandbox_image::load_policy;
use serde::{Deserialize, Serialize};
use toml_edit::{Array, Decor, Document, DocumentMut, Key, value};

use self::gateway::Gateway;
pub(crate) use self::gateway::Placement;
use self::mount::{Kind, Mount};
pub use self::options::Options;
use self::places::from_here;
pub use self::project::project_policy;
pub(crate) use self::spec::{Layout, Spec};
pub use self::values::{BadValue, EngineName, Name, Publication, Value};
use self::values::{Cpus, Network, Package, Size, User, Variable};
use crate::inside::BakedPolicies;
use crate::{LaunchError, Result, random_hex};

/// The settings of a sandbox, all of them checked.
pub(crate) struct Config {
    /// The given name, or else a random one.
    pub name: Name,
    pub lifetime: Lifetime,
    pub sharing: Sharing,
    pub command: Vec<OsString>,
    pub image: Image,
    /// Whether the project's Containerfile comes first. It gets `image` as its base, if it takes one.
    pub has_project_image: bool,
    pub packages: BTreeSet<Package>,
    /// Whether the agent gets a container engine of its own.
    pub has_docker: bool,
    /// The agent that an image has to have.
    pub agent: Option<Agent>,
    /// The agents for which the home is set up.
    pub agents: Vec<Agent>,
    pub runtime: Option<String>,
    pub user: Option<User>,
    /// The limits of a container, which has a default for each.
    pub limits: Limits,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub asked_limits: AskedLimits,
    pub network: Network,
    pub published: Vec<Publication>,
    pub host_ports: Vec<u16>,
    pub policy: Arc<Policy>,
    /// The text of the policy that the sandbox gets.
    pub policy_text: String,
    /// The text of the required policy in the sandbox's image.
    images_required: Option<String>,
    /// The mounts of `-v`, each with its real path.
    pub volumes: Vec<Mount>,
    /// The policy and the certificates, which set up the next sandbox too.
    pub trusted_files: Vec<PathBuf>,
    /// The sources of `variables`, for a back end that may not write their values down.
    pub env: Vec<Variable>,
    pub env_files: Vec<PathBuf>,
    /// The paths of `--show`. One that was given as a variable's name ends with that.
    pub shown: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The variables that the agent gets. No secret is among them.
    pub variables: Variables,
    pub gateway: Gateway,
}

/// What the options refer to, as the command that was given them finds it. A file may be a pipe, and so is read once.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Inputs {
    pub variables: Variables,
    /// The text of the policy, if one is named.
    pub policy: Option<String>,
    /// The project's repositories, to which writes are limited.
    pub repositories: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Lifetime {
    /// The sandbox ends with its command.
    Once,
    /// The sandbox stays until it is removed.
    #[default]
    Kept,
}

/// How the agent gets the user's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Folder,
    /// The agent works in a clone, and only commits pass between it and the user's repository.
    Clone,
}

/// What the sandbox's image is built from.
pub(crate) enum Image {
    Reference { base: Option<String> },
    Own(String),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub memory: Size,
    pub cpus: Cpus,
    pub pids: u32,
    /// The size of `/tmp`.
    pub tmp: Size,
}

/// The limits that options have asked for.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) struct AskedLimits {
    pub memory: Option<Size>,
    pub cpus: Option<Cpus>,
    pub pids: Option<u32>,
    pub tmp: Option<Size>,
}

impl Limits {
    /// For a container that runs no agent, such as the gateway's. Any engine can grant these.
    pub const SMALL: Self = Self {
        memory: Size::mebibytes(512),
        cpus: Cpus(1.0),
        pids: 512,
        tmp: Size::mebibytes(16),
    };
}

impl Default for Limits {
    fn default() -> Self {
        let processors = thread::available_parallelism().map_or(1, |count| count.get());
        Self {
            memory: Size::mebibytes(8 << 10),
            cpus: Cpus(processors.min(4) as f64),
            pids: 2048,
            tmp: Size::mebibytes(4 << 10),
        }
    }
}

impl Inputs {
    pub fn read(options: &Options) -> Result<Self> {
        let (variables, mut policy) = (variables(options)?, None);
        if let Some(file) = &options.policy {
            policy = Some(with_scratch(&load_policy(from_here(file))?.1));
        }
        Ok(Self {
            variables,
            policy,
            repositories: Vec::new(),
        })
    }
}

impl Config {
    /// The settings of a sandbox that compose or Kubernetes starts.
    pub fn for_sidecar(
        options: &Options,
        command: &[OsString],
        repositories: Vec<String>,
    ) -> Result<Self> {
        let why = "only `run` can do that; leave it out here, or put it in sandbox.toml afterwards";
        if let Some(publication) = options.publish.first() {
            return Err(LaunchError::bad_option("-p", publication.text(), why));
        }
        if let Some(port) = options.host_port.first() {
            return Err(LaunchError::bad_option("--host-port", port, why));
        }
        if options.docker {
            return Err(LaunchError::bad_option("the option", "--docker", why));
        }
        if let Some(command) = &options.notify {
            let why = "only `run` can do that; put it in ~/.config/ai-sandbox/sandbox.toml";
            return Err(LaunchError::bad_option("--notify", command, why));
        }
        if let Some(path) = options.hide.first() {
            return Err(LaunchError::bad_option(
                "--hide",
                from_here(path).display(),
                why,
            ));
        }
        let inputs = Inputs {
            repositories,
            ..Inputs::read(options)?
        };
        Self::new(options, inputs, command, Placement::Sidecar)
    }

    pub fn new(
        options: &Options,
        inputs: Inputs,
        command: &[OsString],
        placement: Placement,
    ) -> Result<Self> {
        let agent = options.agent_for(command);
        let (name, lifetime) = match &options.name {
            Some(name) => (name.clone(), Lifetime::Kept),
            None => (Name::random()?, Lifetime::Once),
        };
        let sharing = match options.clone {
            true => Sharing::Clone,
            false => Sharing::Folder,
        };
        let image = match (options.image.clone(), options.base.clone()) {
            (Some(image), _) => Image::Own(image),
            (None, base) => Image::Reference { base },
        };
        let network = options.network.unwrap_or(Network::Allowlist);
        let mut variables = inputs.variables;
        let mut gateway = Gateway::new(options, placement, network, agent, &mut variables)?;
        gateway.allowlist.repositories = Some(inputs.repositories);
        let agents = sign_in::agents(options, agent);
        let policy_text = inputs.policy.unwrap_or_else(|| with_scratch(""));
        let policy = parse_policy(options, &policy_text)?;
        let trusted_files = options.policy.iter().chain(&options.access.ca_cert);
        Ok(Self {
            name,
            lifetime,
            sharing,
            command: command.to_vec(),
            image,
            has_project_image: options.project_image,
            packages: options.package.iter().cloned().collect(),
            has_docker: options.docker,
            agent,
            agents,
            runtime: options.runtime.clone(),
            user: options.user,
            limits: limits(options)?,
            asked_limits: AskedLimits {
                memory: options.memory,
                cpus: options.cpus,
                pids: options.pids,
                tmp: options.tmp_size,
            },
            network,
            published: options.publish.clone(),
            host_ports: options.host_port.clone(),
            policy: policy.into(),
            policy_text,
            images_required: None,
            volumes: options.volume.iter().map(real).collect::<Result<_>>()?,
            trusted_files: trusted_files.cloned().collect(),
            env: options.env.clone(),
            env_files: options.env_file.clone(),
            shown: options.show.clone(),
            hidden: options.hide.clone(),
            variables,
            gateway,
        })
    }

    /// Takes on the policies that the sandbox's image has installed. Its own policy counts only if none was given.
    pub fn adopt(&mut self, baked: BakedPolicies, options: &Options, is_given: bool) -> Result<()> {
        if let (Some(text), false) = (&baked.policy, is_given) {
            self.policy_text = with_scratch(text);
        }
        self.images_required = baked.required;
        if baked.policy.is_some() || self.images_required.is_some() {
            self.policy = self.read_policy(options)?.into();
        }
        Ok(())
    }

    /// The policy under both required ones: the host's and the image's.
    pub fn read_policy(&self, options: &Options) -> Result<Policy> {
        let policy = parse_policy(options, &self.policy_text)?;
        let Some(text) = &self.images_required else {
            return Ok(policy);
        };
        let required = Policy::parse(REQUIRED_FILE.as_ref(), text);
        Ok(policy.under(required.map_err(|error| LaunchError::ImagesPolicy(error.into()))?))
    }

    /// Whether the gateway is the agent's way out. Otherwise it only keeps the log and the requests for approval.
    pub fn has_proxy(&self) -> bool {
        match self.network {
            Network::Allowlist => true,
            Network::Host => self.gateway.allowlist.has_secrets(),
            Network::None => false,
        }
    }

    /// Which hosts the gateway may reach.
    pub fn scope(&self) -> Scope {
        match self.network {
            Network::Host => Scope::Everywhere,
            Network::Allowlist | Network::None => Scope::Allowlist,
        }
    }

    /// Whether the agent has to trust more certificates than the system's.
    pub fn has_own_certificates(&self) -> bool {
        let gateway = &self.gateway;
        !gateway.allowlist.certificates.is_empty() || (self.has_proxy() && gateway.intercepts())
    }
}

impl Name {
    pub(crate) fn random() -> Result<Self> {
        Ok(Self(random_hex::<6>()?))
    }
}

fn parse_policy(options: &Options, text: &str) -> Result<Policy> {
    let file = options.policy.clone().unwrap_or_default();
    Ok(ai_sandbox_image::parse_policy(&file, text)?)
}

fn limits(options: &Options) -> Result<Limits> {
    let usual = Limits::default();
    let memory = options.memory.unwrap_or(usual.memory);
    if memory < Size::mebibytes(6) {
        let why = "nothing runs in less than 6m; give a unit, as in 4g";
        return Err(LaunchError::bad_option("--memory", memory.text(), why));
    }
    Ok(Limits {
        memory,
        cpus: options.cpus.unwrap_or(usual.cpus),
        pids: options.pids.unwrap_or(usual.pids),
        tmp: options.tmp_size.unwrap_or(usual.tmp),
    })
}

/// Reads the variables of `--env-file` and `-e`. Later ones replace earlier ones.
fn variables(options: &Options) -> Result<Variables> {
    let mut variables = Variables::new();
    for file in &options.env_file {
        variables.extend(env_file::read(from_here(file))?);
    }
    for Variable { name, value } in &options.env {
        let Some(value) = value.clone().or_else(|| env::var(name).ok()) else {
            return Err(LaunchError::bad_option("-e", name, "it is not set here"));
        };
        variables.insert(name.clone(), value);
    }
    Ok(variables)
}

/// The mount, with no link in the path of its source.
fn real(given: &Mount) -> Result<Mount> {
    let mut mount = given.clone();
    if mount.kind == Kind::Bind {
        let missing = |_| LaunchError::bad_option("-v", given.text(), "its source does not exist");
        mount.source = mount.source.canonicalize().map_err(missing)?;
        if engine_sockets::is_at_or_below(&mount.source) {
            let why = "that has a container engine's socket, through which the agent could take over this machine; --docker gives it an engine of its own";
            return Err(LaunchError::bad_option("-v", given.text(), why));
        }
    }
    Ok(mount)
}

/// The text of the given policy, with `/tmp` as scratch unless the policy sets `scratch` itself.
fn with_scratch(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}');
    let mut defaults = DocumentMut::new();
    if !Document::parse(text).is_ok_and(|policy| policy.contains_key("scratch")) {
        let comment = Decor::new("# /tmp is gone when the sandbox is.\n", " ");
        let key = Key::new("scratch").with_leaf_decor(comment);
        defaults.insert_formatted(&key, value(Array::from_iter(["/tmp/**"])));
    }
    // The user's text is appended, since toml_edit would rewrite its line endings.
    format!("{defaults}{text}")
}
