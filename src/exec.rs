//! `ai-sandbox exec`

use std::ffi::OsString;
use std::io::ErrorKind;

use ai_sandbox_image::{Error, Gate};

use crate::cli::{self, Outcome, PolicyArg};

/// As in a shell.
const EXIT_NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Outcome {
    let (command, rest) = args.command.split_first().ok_or("no command given")?;
    let Err(error) =
        ai_sandbox_image::exec(&Gate::open(args.policy.file())?, command, rest, Vec::new());
    could_not_start(error)
}

pub fn could_not_start(error: Error) -> Outcome {
    if matches!(&error, Error::Command { source, .. } if source.kind() == ErrorKind::NotFound) {
        cli::fail(error);
        return Ok(EXIT_NOT_FOUND);
    }
    Err(error.into())
}
