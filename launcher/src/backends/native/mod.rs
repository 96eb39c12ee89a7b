//! The native back end: Linux namespaces around the user's own tools, with no engine and no image.
//!
//! The supervisor starts a `keeper`, which makes the namespaces, builds the sandbox's root from a `plan`, and starts the
//! first process in it. The keeper then stays outside, with the privileges to `mount` a cover again.

mod cgroup;
mod keeper;
mod mounts;
mod owners;
mod plan;
mod root;
mod steps;

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fs, io};

use ai_sandbox_image::{Layer, own_binary};
use ai_sandbox_support::files::{self, if_found};
use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, Lock, Wait};

pub use self::keeper::{Keep, keep};
use self::steps::{Request, STAGE};
use super::process::Process;
use super::{Backend, Build, Document, Mounter, Runner, Started, Stored, Volume, describe_network};
use crate::config::mount::Mount;
use crate::config::places::{self, SandboxFolder};
use crate::config::values::{Network, Value};
use crate::config::{Config, Layout, Name, Spec};
use crate::link::frames;
use crate::link::messages::Reply;
use crate::{LaunchError, Result, say};

/// How long the first process has to end once its link is closed.
const END_TIME: Duration = Duration::from_secs(3);
/// How long the kernel may take to end the processes that it has been told to kill.
const KILL_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Native {
    keeper: Option<(Process, Arc<Keeper>)>,
    /// The supervisor's end of the link, until the sandbox has started.
    link: Option<UnixStream>,
    layer: Option<Layer>,
    has_cgroup: bool,
}

/// The way to a keeper.
struct Keeper {
    control: Mutex<UnixStream>,
    pid: u32,
}

impl Keeper {
    /// Sends a request, if there is one, and waits for the next reply.
    fn ask(&self, request: Option<&Request>) -> io::Result<Result<Vec<String>, String>> {
        let control = self.control.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(request) = request {
            frames::write(&*control, request)?;
        }
        frames::read::<Reply<_>>(&*control).map(|reply| reply.0)
    }

    fn carry_out(&self, request: &Request) -> Result<()> {
        let warnings = self
            .ask(Some(request))
            .at("reach the keeper of", "the sandbox")?;
        warnings.map_err(LaunchError::Native)?.iter().for_each(say);
        Ok(())
    }
}

impl Mounter for Keeper {
    fn cover(&self, covers: &[Mount]) -> Result<()> {
        self.carry_out(&Request::Cover(plan::covers(covers)?))
    }

    /// Every other process descends from the first, which has one thread.
    fn sees_processes(&self) -> bool {
        let children = |pid: &str| {
            fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default()
        };
        !children(children(&self.pid.to_string()).trim()).is_empty()
    }

    fn own_sockets(&self) -> String {
        let table = fs::read(format!("/proc/{}/net/unix", self.pid));
        String::from_utf8_lossy(&table.unwrap_or_default()).into_owned()
    }
}

impl Backend for Native {
    /// All that the sandbox would see.
    fn render(&self, spec: &Spec) -> Result<Vec<Document>> {
        let steps = plan::steps(spec)?;
        let files = Vec::from_iter(steps.iter().filter_map(steps::Step::describe));
        let mut variables = spec.variables.clone();
        variables.extend(spec.standard_variables());
        variables.retain(|name, _| !spec.config.variables.contains_key(name));
        let own = variables
            .iter()
            .map(|(name, value)| format!("{name}={}", word(value)));
        let variables = Vec::from_iter(own.chain(spec.config.variables.keys().cloned()));
        let shims = Vec::from_iter(spec.toolchains.tools.iter().map(word));
        let asked = spec.config.asked_limits;
        let limits = [
            asked.memory.map(|size| format!("--memory={}", size.text())),
            asked.cpus.map(|count| format!("--cpus={}", count.text())),
            asked.pids.map(|count| format!("--pids={count}")),
            asked.tmp.map(|size| format!("--tmp-size={}", size.text())),
        ];
        let mut limits = Vec::from_iter(limits.into_iter().flatten()).join(" ");
        if limits.is_empty() {
            limits = "none".to_owned();
        }
        Ok(vec![
            describe_network(&spec.config),
            Document::new(
                format!(
                    "The files of a native sandbox, for the user {}",
                    spec.user.text()
                ),
                files.join("\n"),
            ),
            Document::new("Its limits", limits),
            Document::new("Its shims", shims.join("\n")),
            Document::new("Its variables", variables.join("\n")),
        ])
    }
}

impl Runner for Native {
    fn layout(&self) -> Layout {
        Layout::Native
    }

    fn check(&self) -> Result<()> {
        let mut keeper = Command::new(own_binary()?);
        keeper.args(["keep", "--only-try"]).stdin(Stdio::null());
        let tried = keeper.output().at("run", keeper.get_program())?;
        let said = String::from_utf8_lossy(&tried.stdout);
        match tried.status.success() && said.is_empty() {
            true => Ok(()),
            false => Err(LaunchError::NoNamespaces(said.trim().to_owned())),
        }
    }

    fn prepare(&mut self, config: &Config) -> Result<()> {
        let stage = SandboxFolder::of(&config.name)?.0.join(STAGE);
        fs::create_dir_all(&stage).at("create", &stage)?;
        let mut command = Command::new(own_binary()?);
        command
            .env_clear()
            .current_dir("/")
            .arg("keep")
            .arg("--stage")
            .arg(stage);
        command.args(config.user.map(|user| format!("--user={}", user.text())));
        if config.network == Network::Host {
            command.arg("--hosts-network");
        }
        let (link, stdin) = UnixStream::pair().at("make", "the link")?;
        let (control, stdout) = UnixStream::pair().at("make", "the link")?;
        let process = Process::start(
            command
                .stdin(OwnedFd::from(stdin))
                .stdout(OwnedFd::from(stdout)),
        )?;
        drop(command);
        let keeper = Keeper {
            control: control.into(),
            pid: process.child.id(),
        };
        let made = keeper
            .ask(None)
            .unwrap_or_else(|error| Err(error.to_string()));
        made.map_err(LaunchError::NoNamespaces)?;
        (self.keeper, self.link) = (Some((process, keeper.into())), Some(link));
        Ok(())
    }

    fn start(&mut self, spec: &Spec, build: Build) -> Result<Started> {
        if build == Build::Again {
            let why = "a native sandbox has no image to update; update the agent on this machine";
            return Err(LaunchError::Unusable(why));
        }
        let (Some((_, keeper)), Some(link)) = (&self.keeper, self.link.take()) else {
            return Err(LaunchError::Unusable("the sandbox has no keeper"));
        };
        let config = &spec.config;
        self.has_cgroup = cgroup::is_needed(config.asked_limits);
        if self.has_cgroup {
            cgroup::confine(keeper.pid, &config.name, config.asked_limits)?;
        }
        let place = places::state()?.join("layers");
        let layer = Layer::provide(
            &place,
            &spec.toolchains.tools,
            &config.policy,
            &config.policy_text,
        )?;
        keeper.carry_out(&Request::Start(plan::prepare(spec, &layer)?))?;
        self.layer = Some(layer);
        Ok(Started {
            link,
            image: String::new(),
            mounter: Some(Arc::clone(keeper) as _),
        })
    }

    fn finish(&mut self, name: &Name) -> String {
        let Some((mut process, keeper)) = self.keeper.take() else {
            return String::new();
        };
        let mut said = None;
        if self.layer.is_some() {
            said = process.last_words(END_TIME);
        }
        if said.is_none() {
            // The keeper kills the first process when its own way to the supervisor closes.
            let control = keeper
                .control
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            let _ = control.shutdown(Shutdown::Both);
            said = process.last_words(KILL_TIME);
        }
        if self.has_cgroup {
            let _ = process.child.wait();
            cgroup::remove(name);
        }
        said.unwrap_or_default()
    }

    /// A keeper ends its sandbox by itself, and holds a lock until it has.
    fn remove(&self, name: &Name) {
        if let Ok(folder) = SandboxFolder::of(name) {
            let _ = Lock::exclusive(&folder.0.join(STAGE), Wait::AtMost(KILL_TIME));
        }
        cgroup::remove(name);
    }

    /// The folder of volumes also has the clones, whose further files have a dot in their names.
    fn stored(&self) -> Result<Vec<Stored>> {
        let (parent, mut all) = (places::volumes()?, Vec::new());
        let entries = if_found(fs::read_dir(&parent)).at("read", &parent)?;
        for entry in entries.into_iter().flatten() {
            let entry = entry.at("read", &parent)?;
            if let Ok(name) = entry.file_name().into_string()
                && !name.contains('.')
            {
                let folder = entry.path();
                all.push(Stored::Volume { name, folder });
            }
        }
        Ok(all)
    }

    fn discard(&self, stored: &Stored) -> Result<()> {
        if let Stored::Volume { folder, .. } = stored {
            files::remove_tree(folder)?;
        }
        Ok(())
    }

    fn script_in(&self, home: &Volume, script: &str) -> Result<Command> {
        let mut shell = Command::new("/bin/sh");
        shell
            .env_clear()
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
        shell
            .current_dir(plan::volume_folder(&home.name)?)
            .args(["-c", script]);
        Ok(shell)
    }
}
