//! The names of a sandbox's parts in the engine, and the commands that create its two containers.

use std::path::Path;

use ai_sandbox_gateway::state::CLIENT;
use rustix::process::{getegid, geteuid};

use super::arguments;
use super::client::Engine;
use crate::Result;
use crate::backends::container::{Container, NAME_SERVER, Wiring};
use crate::backends::subnet::Subnet;
use crate::config::mount::Mount;
use crate::config::places::SandboxFolder;
use crate::config::values::{User, Value};
use crate::config::{Name, Spec};
use crate::inside::{CLIENT_FOLDER, GATEWAY_FOLDER, PRIVATE_GIT_CONFIG};

/// The labels on an agent's container that hold the sandbox's name and its workspace.
pub(super) const NAME_LABEL: &str = "ai-sandbox.name";
pub(super) const WORKSPACE_LABEL: &str = "ai-sandbox.workspace";
/// Where the gateway is handed its secrets, on a tmpfs.
pub(super) const SECRETS_FILE: &str = "/tmp/secrets.json";
const NOBODY: User = User(65534, 65534);

/// The names of a sandbox's containers and networks.
pub(super) struct Parts {
    pub agent: String,
    pub gateway: String,
    /// The network that the two containers share.
    pub inside: String,
    /// The network through which the gateway goes out.
    pub outside: String,
}

impl Parts {
    pub fn of(name: &Name) -> Self {
        Self {
            agent: format!("ai-sandbox-{name}"),
            gateway: format!("ai-sandbox-{name}.proxy"),
            inside: format!("ai-sandbox-{name}.inside"),
            outside: format!("ai-sandbox-{name}.outside"),
        }
    }
}

/// The engine's arguments that create a container: those before the image, and those after it.
pub(super) struct Creation {
    pub options: Vec<String>,
    pub args: Vec<String>,
}

pub(super) struct Plan {
    pub wiring: Wiring,
    pub agent: Creation,
    pub gateway: Creation,
}

impl Plan {
    pub fn new(engine: Engine, spec: &Spec, subnet: Subnet) -> Result<Self> {
        let folder = SandboxFolder::of(&spec.config.name)?;
        // The gateway's folder belongs to whoever runs this, so that they can read the log, but not to root.
        let gateway_user = match geteuid().is_root() {
            true => NOBODY,
            false => User(geteuid().as_raw(), getegid().as_raw()),
        };
        let wiring = Wiring {
            files: folder.0.clone(),
            proxy: subnet.proxy(),
            state: Mount::bind(folder.gateway(), GATEWAY_FOLDER),
            client: Mount::bind(folder.gateway().join(CLIENT), CLIENT_FOLDER),
            gateway_user,
        };
        Ok(Self {
            agent: agent(engine, spec, &wiring, &folder)?,
            gateway: gateway(engine, spec, &wiring),
            wiring,
        })
    }
}

fn agent(engine: Engine, spec: &Spec, wiring: &Wiring, folder: &SandboxFolder) -> Result<Creation> {
    let (config, parts) = (&spec.config, Parts::of(&spec.config.name));
    let mut container = Container::agent(spec, wiring);
    // The config's folder is mounted, since a mount of the file would not show the one that replaces it.
    let source = folder.private_git_config().with_file_name("");
    let target = Path::new(PRIVATE_GIT_CONFIG).with_file_name("");
    (container.mounts).push(Mount::bind(source, target).read_only());
    engine.check_mounts(&container.mounts)?;

    let mut options = vec!["create".into(), "--name".into(), parts.agent];
    options.extend(["--workdir".into(), spec.working_dir().text()]);
    options.extend(arguments::container(engine, &container));
    options.push(format!("--label={NAME_LABEL}={}", config.name));
    let workspace = spec.workspace.folder.display();
    options.push(format!("--label={WORKSPACE_LABEL}={workspace}"));
    if let Some(runtime) = &config.runtime {
        options.push(format!("--runtime={runtime}"));
    }
    if config.has_proxy() {
        options.extend(["--network", &parts.inside, "--dns", NAME_SERVER].map(String::from));
    } else {
        options.extend(["--network".into(), config.network.text()]);
    }
    let args = container.args;
    Ok(Creation { options, args })
}

fn gateway(engine: Engine, spec: &Spec, wiring: &Wiring) -> Creation {
    let (config, parts) = (&spec.config, Parts::of(&spec.config.name));
    let container = Container::gateway(spec, wiring, &config.name.text());
    let network = match config.has_proxy() {
        true => parts.outside,
        false => "none".to_owned(),
    };
    let mut options = vec!["create".into(), "--name".into(), parts.gateway];
    options.extend(["--network".into(), network, "--stop-timeout=0".into()]);
    options.extend(arguments::container(engine, &container));
    let mut args = container.args;
    if !config.gateway.needs().is_empty() {
        args.push(format!("--secrets-file={SECRETS_FILE}"));
    }
    Creation { options, args }
}
