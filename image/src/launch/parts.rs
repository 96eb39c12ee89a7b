//! What the engine holds for one sandbox: its networks and its containers.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ai_sandbox_shims::log;

use super::Result;
use super::container::ENTRYPOINT;
use super::engine::{Engine, NO_HOST_ADDRESS};
use super::foreground::{Interruptions, has_terminal};
use super::image::{self, Recipe};
use super::options::name;
use super::sandbox::{Sandbox, WORKSPACE};
use super::subnet::Subnet;
use crate::error::At;

/// On an agent's container: the sandbox's name, and its workspace.
pub(super) const NAME_LABEL: &str = "ai-sandbox.name";
pub(super) const FOLDER_LABEL: &str = "ai-sandbox.workspace";

/// Unless it is kept, dropping it removes it all.
pub(super) struct Parts {
    pub engine: Engine,
    pub name: String,
    pub is_kept: bool,
}

impl Parts {
    pub fn agent(&self) -> String {
        format!("ai-sandbox-{}", self.name)
    }

    pub fn proxy(&self) -> String {
        format!("ai-sandbox-{}.proxy", self.name)
    }

    /// The internal one, and the proxy's way out.
    fn networks(&self) -> [String; 2] {
        ["inside", "outside"].map(|side| format!("ai-sandbox-{}.{side}", self.name))
    }

    /// Holds the files that the containers mount.
    fn folder(&self) -> PathBuf {
        state_folder().join(&self.name)
    }

    /// `None` if there is no such sandbox.
    pub fn workspace(&self) -> Option<String> {
        let format = format!("{{{{index .Config.Labels \"{FOLDER_LABEL}\"}}}}");
        self.engine
            .ask(
                "",
                ["container", "inspect", "--format", &format, &self.agent()],
            )
            .ok()
    }

    pub fn proxy_log(&self) -> String {
        self.engine
            .ask("", ["logs", &self.proxy()])
            .unwrap_or_default()
    }

    /// An engine's client ends with the same statuses for its own failures as for the command's.
    pub fn never_started(&self) -> bool {
        let inspect = [
            "container",
            "inspect",
            "--format",
            "{{.State.Status}}",
            &self.agent(),
        ];
        self.engine
            .ask("", inspect)
            .is_ok_and(|state| matches!(&*state, "created" | "configured" | "initialized"))
    }

    /// Runs the self-test in a kept sandbox. Its first process does so too, and may end before this can.
    pub fn test(&self) -> Result<()> {
        let agent = self.agent();
        let test = [
            "exec",
            &agent,
            ENTRYPOINT,
            "enter",
            "--",
            ENTRYPOINT,
            "--version",
        ];
        self.engine
            .ask("start the sandbox", test)
            .map(drop)
            .map_err(|error| {
                let log = self.engine.command().args(["logs", &agent]).output();
                let log = String::from_utf8_lossy(&log.map(|log| log.stderr).unwrap_or_default())
                    .into_owned();
                match log.split_once("ai-sandbox: error: ") {
                    Some((_, said)) => self
                        .engine
                        .failed("start the sandbox", said.trim().to_owned()),
                    None => error,
                }
            })
    }

    /// With no `command`, the agent's container idles until it is entered.
    pub fn create(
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
        engine.check_mounts(&container.mounts)?;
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
        let is_served_by_podman = engine.is_served_by_podman();
        let attempt = |number: u8| {
            let subnet = Subnet::from_seed(&format!("{}{number}", self.name));
            let (key, value) = NO_HOST_ADDRESS;
            let isolation = if engine.is_podman() {
                // podman gives the host no address on an internal network that has no DNS.
                "--disable-dns".to_owned()
            } else if is_served_by_podman {
                format!("--gateway={}", subnet.unreachable())
            } else {
                format!("--opt={key}={value}")
            };
            let mut client = engine.command();
            client
                .args([
                    "network",
                    "create",
                    "--internal",
                    "--subnet",
                    &subnet.cidr(),
                ])
                .arg(isolation)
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
            .args([
                "create",
                "--name",
                &proxy,
                "--network",
                &outside,
                "--stop-timeout=0",
            ])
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

fn state_folder() -> PathBuf {
    let state = log::location(&Default::default()).and_then(|log| log.parent().map(Path::to_owned));
    state.unwrap_or_else(env::temp_dir).join("sandboxes")
}

/// Of two commands that both find a name free, the one that fails would remove the other's sandbox.
pub(super) fn lock_names() -> Result<File> {
    let folder = state_folder();
    let file = fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
    Ok(file
        .and_then(|file| file.lock().map(|()| file))
        .at("lock", &folder)?)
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
                ["rm", "--force", "--volumes"]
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
pub(super) fn pass_variables(
    sandbox: &Sandbox,
    client: &mut Command,
) -> Result<tempfile::NamedTempFile> {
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
