//! `run`: makes a sandbox's networks and containers, runs one command, and takes them away again.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ai_sandbox_shims::log;
use ai_sandbox_shims::text::word;

use super::describe::{ENTRYPOINT, Sandbox, Subnet, WORKSPACE};
use super::engine::{Engine, EngineName};
use super::image::{self, Recipe};
use super::options::{Options, name};
use super::session::{Interruptions, has_terminal};
use super::{LaunchError, Result, squid};
use crate::error::At;

/// On an agent's container: the sandbox's name, and its workspace.
const NAME_LABEL: &str = "ai-sandbox.name";
const FOLDER_LABEL: &str = "ai-sandbox.workspace";
/// Keeps Docker from giving the host an address on the internal network.
pub(super) const NO_HOST_ADDRESS: (&str, &str) = ("com.docker.network.bridge.inhibit_ipv4", "true");

/// What the engine holds for one sandbox. Unless it is kept, dropping it removes it all.
struct Parts {
    engine: Engine,
    name: String,
    is_kept: bool,
}

/// With `kept_as` the sandbox stays, and a later call with that name enters it.
pub fn run(options: &Options, kept_as: Option<&str>, command: &[OsString]) -> Result<u8> {
    let engine = Engine::find(options.engine)?;
    let sandbox = Sandbox::new(
        options,
        command.first().and_then(|program| program.to_str()),
    )?;
    let mut interruptions = Interruptions::hold()?;
    let token = format!("{:012x}", RandomState::new().hash_one(0) >> 16);
    let name = kept_as.map_or(Ok(token.as_str()), checked)?;
    let mut parts = Parts {
        engine,
        name: name.to_owned(),
        is_kept: true,
    };
    match kept_as.and_then(|_| parts.workspace()) {
        Some(folder) if Path::new(&folder) != sandbox.workspace => {
            return Err(LaunchError::Workspace {
                folder: folder.into(),
                why: "is that sandbox's workspace; go there, or choose another name",
            });
        }
        Some(_) => {}
        None => {
            parts.is_kept = false;
            parts.create(
                &sandbox,
                kept_as.is_none().then_some(command),
                &mut interruptions,
            )?;
        }
    }

    let (agent, mut client) = (parts.agent(), engine.command());
    let refused_before = kept_as.map(|_| parts.proxy_log()).unwrap_or_default();
    let status = if kept_as.is_none() {
        client.args(["start", "--attach", "--interactive", &agent]);
        interruptions.attend(&mut client, true, |signal| {
            engine
                .ask("", ["kill", "--signal", &signal.to_string(), &agent])
                .is_ok()
        })
    } else {
        // A kept sandbox is stopped when its machine restarts. One without a proxy has none to start.
        let _ = engine.ask("", ["start", &parts.proxy()]);
        interruptions.after(engine.ask("start the sandbox", ["start", &agent]))?;
        parts.is_kept = true;
        client
            .args(["exec", "--interactive"])
            .args(has_terminal().then_some("--tty"));
        let _file = pass_variables(&sandbox, &mut client)?;
        client
            .args([&agent, ENTRYPOINT, "enter", "--token", &token, "--"])
            .args(command);
        let signal_it = |signal: i32| {
            engine
                .ask(
                    "",
                    [
                        "exec",
                        &agent,
                        ENTRYPOINT,
                        "enter",
                        "--token",
                        &token,
                        "--signal",
                        &signal.to_string(),
                    ],
                )
                .is_ok()
        };
        interruptions.attend(&mut client, false, signal_it)
    };
    if sandbox.has_proxy() {
        report_denials(
            parts
                .proxy_log()
                .get(refused_before.len()..)
                .unwrap_or_default(),
        );
    }
    status
}

/// A line for each sandbox: its name, its state and its workspace.
pub fn list(engine: Option<EngineName>) -> Result<Vec<String>> {
    let engine = Engine::find(engine)?;
    let ids = engine.ask(
        "list containers",
        [
            "ps",
            "--all",
            "--quiet",
            "--filter",
            &format!("label={NAME_LABEL}"),
        ],
    )?;
    let format = format!(
        "{{{{index .Config.Labels \"{NAME_LABEL}\"}}}}  {{{{.State.Status}}}}  {{{{index .Config.Labels \"{FOLDER_LABEL}\"}}}}"
    );
    Ok(ids
        .lines()
        .filter_map(|id| {
            engine
                .ask("", ["container", "inspect", "--format", &format, id])
                .ok()
        })
        .map(ai_sandbox_shims::text::line)
        .collect())
}

/// The project's volume stays, with the agent's login in it.
pub fn remove(engine: Option<EngineName>, name: &str) -> Result<()> {
    let parts = Parts {
        engine: Engine::find(engine)?,
        name: checked(name)?.to_owned(),
        is_kept: false,
    };
    parts
        .workspace()
        .map(drop)
        .ok_or_else(|| LaunchError::NoSuchSandbox(name.to_owned()))
}

fn checked(name: &str) -> Result<&str> {
    let is_fit = (1..=40).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    is_fit
        .then_some(name)
        .ok_or_else(|| LaunchError::BadOption {
            option: "the name",
            value: name.to_owned(),
            why: "use up to 40 letters, digits, _ and -",
        })
}

impl Parts {
    fn agent(&self) -> String {
        format!("ai-sandbox-{}", self.name)
    }

    fn proxy(&self) -> String {
        format!("ai-sandbox-{}.proxy", self.name)
    }

    /// The internal one, and the proxy's way out.
    fn networks(&self) -> [String; 2] {
        ["inside", "outside"].map(|side| format!("ai-sandbox-{}.{side}", self.name))
    }

    /// Holds the files that the containers mount.
    fn folder(&self) -> PathBuf {
        let state =
            log::location(&Default::default()).and_then(|log| log.parent().map(Path::to_owned));
        state
            .unwrap_or_else(env::temp_dir)
            .join("sandboxes")
            .join(&self.name)
    }

    /// `None` if there is no such sandbox.
    fn workspace(&self) -> Option<String> {
        let format = format!("{{{{index .Config.Labels \"{FOLDER_LABEL}\"}}}}");
        self.engine
            .ask(
                "",
                ["container", "inspect", "--format", &format, &self.agent()],
            )
            .ok()
    }

    fn proxy_log(&self) -> String {
        self.engine
            .ask("", ["logs", &self.proxy()])
            .unwrap_or_default()
    }

    /// With no `command`, the agent's container idles until it is entered.
    fn create(
        &self,
        sandbox: &Sandbox,
        command: Option<&[OsString]>,
        interruptions: &mut Interruptions,
    ) -> Result<()> {
        let (engine, folder) = (self.engine, self.folder());
        let image = interruptions
            .after(Recipe::for_agent(sandbox).and_then(|recipe| recipe.provide(engine)))?;
        let subnet = if sandbox.has_proxy() {
            interruptions.after(self.create_networks())?
        } else {
            Subnet::from_seed("")
        };
        sandbox
            .files(subnet)
            .iter()
            .try_for_each(|(name, text)| image::write(&folder.join(name), text.as_bytes()))?;
        if sandbox.has_proxy() {
            interruptions.after(self.start_proxy(sandbox, &image, subnet))?;
        }

        let container = sandbox.agent_container(&folder, subnet)?;
        let mut client = engine.command();
        client
            .args(["create", "--name", &self.agent(), "--workdir", WORKSPACE])
            .args(engine.options(&container));
        client
            .arg(format!("--label={NAME_LABEL}={}", self.name))
            .arg(format!(
                "--label={FOLDER_LABEL}={}",
                sandbox.workspace.display()
            ));
        client.args(engine.needs_keep_id().then_some("--userns=keep-id"));
        client.args(
            sandbox
                .options
                .runtime
                .iter()
                .map(|runtime| format!("--runtime={runtime}")),
        );
        if sandbox.has_proxy() {
            // With its own loopback as the name server, an engine's resolver has nowhere to forward to.
            client.args(["--network", &self.networks()[0], "--dns", "127.0.0.1"]);
        } else {
            client.args(["--network", &name(&sandbox.options.network)]);
        }
        let _file = command
            .map(|_| pass_variables(sandbox, &mut client))
            .transpose()?;
        client
            .args(command.map(|_| "--interactive"))
            .args(command.filter(|_| has_terminal()).map(|_| "--tty"));
        client
            .arg(image)
            .args(&container.args)
            .args(command.unwrap_or_default());
        interruptions
            .after(engine.finish("create the container", &mut client))
            .map(drop)
    }

    fn create_networks(&self) -> Result<Subnet> {
        let (engine, [inside, outside]) = (self.engine, self.networks());
        engine.ask("create a network", ["network", "create", &outside])?;
        // podman gives the host no address on an internal network that has no DNS.
        let (key, value) = NO_HOST_ADDRESS;
        let isolation = if engine.is_podman() {
            Some("--disable-dns".to_owned())
        } else {
            (!engine.is_served_by_podman()).then(|| format!("--opt={key}={value}"))
        };
        let attempt = |number: u8| {
            let subnet = Subnet::from_seed(&format!("{}{number}", self.name));
            let mut client = engine.command();
            client
                .args([
                    "network",
                    "create",
                    "--internal",
                    "--subnet",
                    &subnet.cidr(),
                ])
                .args(&isolation)
                .arg(&inside);
            engine
                .finish("create a network", &mut client)
                .map(|_| subnet)
        };
        // The first choice of addresses may be taken.
        attempt(0).or_else(|_| attempt(1)).or_else(|_| attempt(2))
    }

    fn start_proxy(&self, sandbox: &Sandbox, own_image: &str, subnet: Subnet) -> Result<()> {
        let (engine, proxy, [inside, outside]) = (self.engine, self.proxy(), self.networks());
        let has_squid = || {
            engine
                .ask(
                    "",
                    [
                        "run",
                        "--rm",
                        "--network=none",
                        "--cap-drop=ALL",
                        "--entrypoint=squid",
                        own_image,
                        "-v",
                    ],
                )
                .is_ok()
        };
        let image = match &sandbox.options.proxy_image {
            Some(image) => engine.pull(image)?,
            None if sandbox.options.image.is_none() || has_squid() => own_image.to_owned(),
            None => Recipe::for_proxy(sandbox)?.provide(engine)?,
        };
        let container = sandbox.proxy_container(&self.folder())?;
        let mut client = engine.command();
        client
            .args(["create", "--name", &proxy, "--network", &outside])
            .args(engine.options(&container))
            .arg(image)
            .args(&container.args);
        engine.finish("create the proxy", &mut client)?;
        engine.ask(
            "connect the proxy",
            [
                "network",
                "connect",
                "--ip",
                &subnet.proxy().to_string(),
                &inside,
                &proxy,
            ],
        )?;
        engine.ask("start the proxy", ["start", &proxy]).map(drop)
    }
}

impl Drop for Parts {
    /// Some of the parts may never have been made, so failures here mean nothing.
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        let at_once = self.engine.is_podman().then_some("--time=0");
        for container in [self.agent(), self.proxy()] {
            let _ = self.engine.ask(
                "",
                ["rm", "--force"]
                    .into_iter()
                    .chain(at_once)
                    .chain([container.as_str()]),
            );
        }
        for network in self.networks() {
            let _ = self.engine.ask("", ["network", "rm", &network]);
        }
        let _ = fs::remove_dir_all(self.folder());
    }
}

/// Values go in a private file, which has to outlive the client's start. Only one that a file cannot
/// hold goes through the client's own environment.
fn pass_variables(sandbox: &Sandbox, client: &mut Command) -> Result<tempfile::NamedTempFile> {
    let place = env::var_os("XDG_RUNTIME_DIR").map_or_else(env::temp_dir, PathBuf::from);
    let mut file = tempfile::NamedTempFile::new_in(&place)
        .or_else(|_| tempfile::NamedTempFile::new())
        .at("write in", &place)?;
    let terminal = env::var("TERM")
        .ok()
        .filter(|_| has_terminal() && !sandbox.variables.contains_key("TERM"));
    for (name, value) in sandbox
        .variables
        .iter()
        .map(|(name, value)| (name.as_str(), value))
        .chain(terminal.iter().map(|value| ("TERM", value)))
    {
        if value.contains(['\n', '\r']) || value.trim() != value {
            client.env(name, value).args(["--env", name]);
        } else {
            writeln!(file, "{name}={value}").at("write in", &place)?;
        }
    }
    client.arg("--env-file").arg(file.path());
    Ok(file)
}

fn report_denials(proxy_log: &str) {
    for (host, count) in squid::denials(proxy_log) {
        let reason = format!("the proxy refused {} ({count} times)", word(host));
        let _ = writeln!(
            io::stderr(),
            "ai-sandbox: {reason}; --allow-host would let it through"
        );
        log::record_denied_host(host, reason);
    }
}
