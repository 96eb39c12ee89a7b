//! `enter`: becomes a command in a sandbox. The first process starts each command this way, and under compose and
//! Kubernetes it is the entrypoint, which then also tests the sandbox.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::{env, thread};

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_image::Gate;
use ai_sandbox_support::At;
use rustix::fs::{Mode, RawMode};
use rustix::process::{ioctl_tiocsctty, setsid, umask};

use super::self_test::{Expected, missing_limits, self_test};
use super::{approved, boundary, client, clone, hooks, sign_in, tools, watched, worktrees};
use crate::inside::LIMITS_VARIABLE;
use crate::{LaunchError, Result, say};

#[derive(Debug, clap::Args)]
pub struct Enter {
    /// The first process has started this, and has tested the sandbox; the value is the user's umask
    #[arg(long, value_name = "UMASK")]
    linked: Option<RawMode>,
    /// Stay as the container's first process, and run the command only while the gateway's container watches
    #[arg(long, conflicts_with = "linked")]
    watched: bool,
    /// Name the programs that the hooks in this folder need, and that are missing
    #[arg(long)]
    hooks: Option<PathBuf>,
    /// Run no command, but keep the work in each worktree that is not in one of these folders
    #[arg(long, value_name = "FOLDER")]
    keep_worktrees_outside: Vec<PathBuf>,
    #[command(flatten)]
    clone: clone::Start,
    /// Run no command, but print the state of the clone
    #[arg(long)]
    describe_clone: bool,
    /// The folder in a clone to start in, if it has that
    #[arg(long)]
    subfolder: Option<PathBuf>,
    /// The request that the command carries out, as JSON
    #[arg(long, value_name = "JSON")]
    approved: Option<String>,
    /// The command; with none, a shell if this is linked, and otherwise the container idles
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Returns the exit status, unless this process becomes the command.
pub fn enter(args: &Enter) -> Result<u8> {
    match args.watched {
        true => watched::run(&args.command),
        false => become_command(args).map(|()| 0),
    }
}

/// Execs the command. It returns only for an error, or if it was to run none.
fn become_command(args: &Enter) -> Result<()> {
    if !args.keep_worktrees_outside.is_empty() {
        return worktrees::keep(&args.keep_worktrees_outside);
    }
    if args.describe_clone {
        return clone::describe();
    }
    let mut variables = match args.linked {
        Some(mask) => start_session(mask).map(|()| Variables::new())?,
        None => join_sidecar()?,
    };
    if let Some(commit) = &args.clone.clone_at {
        return clone::prepare(commit, &args.clone);
    }
    let shell = tools::shell();
    let (program, arguments) = match args.command.split_first() {
        Some(command) => command,
        None if args.linked.is_some() => (&shell, &[][..]),
        None => loop {
            thread::park();
        },
    };
    warn_of_missing_limits();
    if let Some(subfolder) = &args.subfolder {
        // The user's subfolder may be one that no commit has. The command then starts at the top.
        let _ = env::set_current_dir(subfolder);
    }
    if let Some(folder) = &args.hooks {
        hooks::name_missing_programs(folder);
    }
    tools::adapt(&mut variables);
    sign_in::add_variables(&mut variables);
    let variables = (variables.iter()).map(|(name, value)| (name.as_str(), value.into()));
    let gate = Gate::open(None)?;
    let program = match &args.approved {
        Some(request) => approved::program(request, &gate, program, arguments)?,
        None => program.clone(),
    };
    let Err(error) = ai_sandbox_image::exec(&gate, &program, arguments, variables.collect());
    Err(error.into())
}

/// Makes this process the leader of a session, with its terminal if it has one.
fn start_session(mask: RawMode) -> Result<()> {
    umask(Mode::from_raw_mode(mask));
    setsid().at("start a session for", "the command")?;
    if io::stdin().is_terminal() {
        ioctl_tiocsctty(io::stdin()).at("take", "the terminal")?;
    }
    Ok(())
}

/// Waits for the gateway in the other container, and tests the sandbox. Returns the variables for the gateway's clients.
fn join_sidecar() -> Result<Variables> {
    let expected = Expected::from_variables().map_err(LaunchError::SelfTest)?;
    let mut variables = client::variables()?;
    if let Expected::None | Expected::Host = expected {
        // The gateway is not the proxy here.
        variables.clear();
    }
    if let Some(fault) = boundary::privileges().into_iter().next() {
        return Err(LaunchError::SelfTest(fault));
    }
    self_test(expected, &variables).map_err(LaunchError::SelfTest)?;
    client::write_bundle()?;
    Ok(variables)
}

fn warn_of_missing_limits() {
    if env::var_os(LIMITS_VARIABLE).is_none_or(|checks| checks.is_empty()) {
        return;
    }
    let missing = missing_limits();
    if !missing.is_empty() {
        say(format_args!(
            "warning: the engine has not applied {}; without root it needs cgroups v2, with those controllers delegated",
            missing.join(", ")
        ));
    }
}
