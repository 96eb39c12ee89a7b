//! `run`: creates or enters a sandbox, runs one command in it, and leaves the host safe.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_support::message::word;
use rustix::process::geteuid;

use crate::checkout::Shared;
use crate::checkpoints::{Checkpoints, Recorder};
use crate::engine::Engine;
use crate::foreground::{SignalGuard, has_terminal};
use crate::gateway::recommend_secrets;
use crate::guard::Guard;
use crate::instance::{Instance, state, validate_name};
use crate::project::Project;
use crate::report::Report;
use crate::sandbox::Sandbox;
use crate::settings::Settings;
use crate::spec::ENTRYPOINT;
use crate::{LaunchError, Result, clone, ownership, say, variables};

/// The options of `run` that are about this one call, and so are not for the project file.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Run {
    /// Trust .ai-sandbox/sandbox.toml as it is now, without asking
    #[arg(long)]
    trust: bool,
    /// Print what would be started, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Build the image again, with the newest version of the agent
    #[arg(long)]
    update: bool,
}

/// One call of `run`, once its inputs are checked.
struct Call<'a> {
    sandbox: Sandbox<'a>,
    settings: &'a Settings,
    instance: Instance,
    is_update: bool,
    command: &'a [OsString],
    signals: SignalGuard,
}

/// Runs a command in a sandbox and returns its exit status. With a name the sandbox persists, and a later call with
/// that name enters it.
pub fn run(flags: &Settings, run: &Run, command: &[OsString]) -> Result<u8> {
    let project = Project::here()?;
    let settings = project.trusted_settings(run.trust)?.under(flags);
    let mut options = settings.checked()?;
    let token = format!("{:012x}", RandomState::new().hash_one(0) >> 16);
    let name = options
        .name
        .as_deref()
        .map_or(Ok(token.as_str()), validate_name)?
        .to_owned();
    let engine = Engine::find(options.engine).or_else(|error| {
        if run.dry_run {
            Ok(options.engine.unwrap_or(Engine::Podman))
        } else {
            Err(error)
        }
    })?;
    // It is not removed until this call has made it.
    let instance = Instance {
        engine,
        name,
        is_persistent: true,
    };
    options.clone |= instance.is_clone();

    let mut guard = Guard::claim(&project)?;
    if guard.is_alone() {
        ownership::take_back(&project)?;
    }
    let sandbox = Sandbox::new(
        project.clone(),
        &options,
        command.first().and_then(|program| program.to_str()),
    )?;
    if run.dry_run {
        let lines = instance
            .plan(&sandbox, command)?
            .map(|words| words.iter().map(word).collect::<Vec<_>>().join(" "));
        let _ = writeln!(
            io::stdout(),
            "# The gateway\n{}\n# The agent\n{}",
            lines[0],
            lines[1]
        );
        return Ok(0);
    }
    if sandbox.has_proxy() {
        recommend_secrets(&sandbox.variables);
    }
    let recorders = sandbox.start_checkpoints(command, guard.is_alone());
    let mut call = Call {
        sandbox,
        settings: &settings,
        instance,
        is_update: run.update,
        command,
        signals: SignalGuard::install()?,
    };
    let outcome = call.share_workspace(&mut guard).and_then(|()| {
        if options.name.is_some() {
            call.enter_kept(&token)
        } else {
            call.run_once()
        }
    });
    let goes_on =
        outcome.is_ok() && options.name.is_some() && !options.clone && call.instance.is_busy();
    // Whatever the agent has left running in a sandbox that is not kept ends here, before the last check.
    drop(call.instance);
    let is_last = guard.release(goes_on)?;
    if is_last {
        if goes_on {
            say(
                "warning: a process goes on in the sandbox, and what it writes is checked only at the next `run`; end it with `run --stop NAME` before you use git here",
            );
        }
        ownership::take_back(&project)?;
    }
    recorders
        .into_iter()
        .for_each(|recorder| recorder.finish(is_last && !goes_on));
    outcome
}

impl Sandbox<'_> {
    /// One for each folder that the agent can write to.
    fn start_checkpoints(&self, command: &[OsString], is_checked: bool) -> Vec<Recorder> {
        let message = command.first().map(word).unwrap_or_default();
        let start = |folder: &Shared| {
            Recorder::start(
                Checkpoints::of(
                    folder.host.clone(),
                    self.parsed_policy.clone(),
                    folder.host == self.project.folder,
                ),
                message.clone(),
                is_checked,
                true,
            )
        };
        self.shared
            .iter()
            .filter(|folder| folder.is_writable && !self.options.no_checkpoints)
            .map(start)
            .collect()
    }
}

impl Call<'_> {
    fn share_workspace(&self, guard: &mut Guard) -> Result<()> {
        let Sandbox {
            shared,
            checkout,
            project,
            user,
            is_roots,
            ..
        } = &self.sandbox;
        if shared.is_empty() {
            return guard.share();
        }
        let config = checkout
            .as_ref()
            .map_or(project.folder.join(".git"), |checkout| {
                checkout.common.clone()
            })
            .join("config");
        guard.watch(shared, config, self.instance.inside_config())?;
        if *is_roots && geteuid().is_root() {
            ownership::lend(
                project,
                shared
                    .iter()
                    .filter(|folder| folder.is_writable)
                    .map(|folder| folder.host.clone())
                    .collect(),
                *user,
            )?;
        }
        Ok(())
    }

    fn create(&mut self, command: Option<&[OsString]>) -> Result<()> {
        self.instance.is_persistent = false;
        self.instance.create(
            &self.sandbox,
            self.settings,
            self.is_update,
            command,
            &mut self.signals,
        )
    }

    fn run_once(&mut self) -> Result<u8> {
        self.create(Some(self.command))?;
        let (engine, agent, report) = (
            self.instance.engine,
            self.instance.agent(),
            Report::from_now(self.instance.gateway_folder()),
        );
        let mut client = engine.command();
        client.args(["start", "--attach", "--interactive", &agent]);
        let status = self.signals.run_client(&mut client, true, |signal| {
            engine
                .run("", ["kill", "--signal", &signal.to_string(), &agent])
                .is_ok()
        })?;
        if status != 0 && self.instance.never_started() {
            return Err(engine.error("start the sandbox", "see its output above".to_owned()));
        }
        self.finish(report, status)
    }

    /// Runs the command in a named sandbox, which is created if needed. `token` identifies the command for signals.
    fn enter_kept(&mut self, token: &str) -> Result<u8> {
        let lock = state::lock()?;
        match self.instance.workspace() {
            Some(folder) if Path::new(&folder) != self.sandbox.project.folder => {
                return Err(LaunchError::bad_path(
                    folder,
                    "is that sandbox's workspace; go there, or choose another name",
                ));
            }
            Some(_) if self.is_update => {
                return Err(LaunchError::Unusable(
                    "a kept sandbox keeps its image; use --remove first",
                ));
            }
            Some(_) => {
                let hosts = Store::in_folder(&self.instance.gateway_folder()).hosts()?;
                let added: Vec<_> = hosts
                    .into_iter()
                    .filter_map(|(host, is_allowed)| is_allowed.then_some(host))
                    .collect();
                self.instance
                    .check_options(&self.sandbox, self.settings, &added)?;
            }
            None => self.create(None)?,
        }
        // A reboot stops a persistent sandbox.
        let Self {
            instance,
            signals,
            sandbox,
            ..
        } = self;
        let (engine, agent) = (instance.engine, instance.agent());
        signals.check(instance.start_gateway(sandbox))?;
        signals.check(engine.run("start the sandbox", ["start", &agent]))?;
        if !instance.is_persistent {
            signals.check(instance.self_test())?;
            instance.is_persistent = true;
        }
        drop(lock);

        let (report, mut client) = (
            Report::from_now(instance.gateway_folder()),
            engine.command(),
        );
        let enter = [&agent, ENTRYPOINT, "enter", "--token", token];
        client
            .args(["exec", "--interactive"])
            .args(has_terminal().then_some("--tty"));
        let _env_file = variables::pass(&sandbox.variables, &mut client)?;
        client.args(enter).arg("--").args(self.command);
        let status = signals.run_client(&mut client, false, |signal| {
            engine
                .run(
                    "",
                    [&["exec"][..], &enter, &[&format!("--signal={signal}")]].concat(),
                )
                .is_ok()
        })?;
        self.finish(report, status)
    }

    fn finish(&self, report: Report, status: u8) -> Result<u8> {
        report.print(self.instance.is_persistent);
        if let Some(checkout) = self
            .sandbox
            .checkout
            .as_ref()
            .filter(|_| self.sandbox.options.clone)
        {
            clone::bring_back(checkout, &self.instance.upload_pack(&self.sandbox)?)?;
        }
        Ok(status)
    }
}
