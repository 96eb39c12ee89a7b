//! `ai-sandbox exec`

use std::ffi::OsString;
use std::process::Command;

use ai_sandbox_image::{Error, Gate, own_binary};
use ai_sandbox_launcher::{Checkpoints, with_checkpoints};
use ai_sandbox_support::message::word;

use crate::cli::{self, Outcome, PolicyArg};

/// The exit status with which a shell reports a command that does not exist.
const EXIT_NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// Take checkpoints of this folder before, during and after the command
    #[arg(long)]
    checkpoints: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Outcome {
    let (command, rest) = args.command.split_first().ok_or("no command given")?;
    let gate = Gate::open(args.policy.file())?;
    if args.checkpoints {
        // This process has to outlive the command, so a second one becomes that.
        let mut second = Command::new(own_binary()?);
        second.arg("exec");
        if let Some(file) = args.policy.file() {
            second.arg("--policy").arg(file);
        }
        second.arg("--").args(&args.command);
        let checkpoints = Checkpoints::here(args.policy.load_in_project()?)?;
        return Ok(with_checkpoints(checkpoints, word(command), &mut second)?);
    }
    let Err(error) = ai_sandbox_image::exec(&gate, command, rest, Vec::new());
    could_not_start(error)
}

pub fn could_not_start(error: Error) -> Outcome {
    if matches!(&error, Error::Command(cause) if cause.is_not_found()) {
        cli::fail(error);
        return Ok(EXIT_NOT_FOUND);
    }
    Err(error.into())
}
