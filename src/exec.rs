//! `ai-sandbox exec`

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::{self, Command};

use ai_sandbox_decisions::log::{RUN_VARIABLE, new_run};
use ai_sandbox_denylist::Agent;
use ai_sandbox_image::{Error, Gate, own_binary};
use ai_sandbox_launcher::{Checkpoints, with_checkpoints};
use ai_sandbox_shims::gate::POLICY;
use ai_sandbox_support::message::word;

use crate::cli::{self, Outcome, PolicyArg};

/// The exit status with which a shell reports a command that does not exist.
const EXIT_NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// Take checkpoints of this folder before, during and after the command [default for a known agent]
    #[arg(long, overrides_with = "no_checkpoints")]
    checkpoints: bool,
    /// Take no checkpoints, even for a known agent
    #[arg(long)]
    no_checkpoints: bool,
    /// The process that takes this command's checkpoints, and that the command may not outlive
    #[arg(long, hide = true, value_name = "PID")]
    child_of: Option<i32>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Outcome {
    let (command, rest) = args.command.split_first().ok_or("no command given")?;
    let gate = Gate::open(args.policy.file())?;
    if let Some(parent) = args.child_of {
        end_with(parent)?;
    } else if args.checkpoints || (!args.no_checkpoints && is_due_checkpoints(command)) {
        // This process has to outlive the command, so a second one becomes that.
        let mut second = Command::new(own_binary()?);
        second.args(["exec", "--child-of", &process::id().to_string()]);
        // The file may be a pipe, which has been read, so the gate's copy stands in for it.
        let policy = if args.policy.file().is_some() {
            second.arg("--policy").arg(gate.root().join(POLICY));
            gate.policy()?
        } else {
            args.policy.load_in_project()?
        };
        second.arg("--").args(&args.command);
        return Ok(with_checkpoints(policy, word(command), &mut second)?);
    }
    let run = env::var_os(RUN_VARIABLE).unwrap_or_else(|| new_run().into());
    let Err(error) = ai_sandbox_image::exec(&gate, command, rest, vec![(RUN_VARIABLE, run)]);
    could_not_start(error)
}

/// Whether a command gets checkpoints without being asked to. An agent that gets none is warned of.
fn is_due_checkpoints(command: &OsStr) -> bool {
    let name = Path::new(command).file_name().unwrap_or_default();
    if Agent::ALL.iter().all(|agent| name != agent.name()) {
        return false;
    }
    let is_in_project = Checkpoints::is_in_project();
    if !is_in_project {
        let warning = "no checkpoints are taken of the home folder or of one above it; start the agent in a project's folder";
        let _ = writeln!(io::stderr(), "ai-sandbox: warning: {warning}");
    }
    is_in_project
}

/// Has the kernel kill this process when its parent dies, since a parent cannot pass on the signal that kills it.
#[cfg(target_os = "linux")]
fn end_with(parent: i32) -> io::Result<()> {
    use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if Pid::as_raw(getppid()) != parent {
        return Err(io::Error::other(
            "the process that takes the checkpoints has ended",
        ));
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn end_with(_: i32) -> io::Result<()> {
    Ok(())
}

pub fn could_not_start(error: Error) -> Outcome {
    if matches!(&error, Error::Command(cause) if cause.is_not_found()) {
        cli::fail(error);
        return Ok(EXIT_NOT_FOUND);
    }
    Err(error.into())
}
