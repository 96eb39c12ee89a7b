//! `ai-sandbox run` and `init`, and the `enter` that they start inside a container

use std::ffi::OsString;

use ai_sandbox_gate::text::word;
use ai_sandbox_launcher::{self as launcher, Enter, LaunchError, Options};

use crate::cli::{self, Outcome, print};
use crate::exec;

/// As a shell reports an end by SIGINT.
const EXIT_INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct RunArgs {
    /// Keep the sandbox under this name, or enter the one that has it
    #[arg(long)]
    name: Option<String>,
    /// List the sandboxes
    #[arg(long, conflicts_with_all = ["name", "remove", "command"])]
    list: bool,
    /// Remove a sandbox; the project's volume stays
    #[arg(long, value_name = "NAME", conflicts_with_all = ["name", "command"])]
    remove: Option<String>,
    /// The command and its arguments
    #[arg(required_unless_present_any = ["list", "remove"], trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct InitArgs {
    /// Also write .devcontainer/devcontainer.json
    #[arg(long)]
    devcontainer: bool,
    /// Replace files that are already there
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: RunArgs) -> Outcome {
    match &args.remove {
        Some(name) => launcher::remove(args.options.engine, name)?,
        None if args.list => launcher::list(args.options.engine)?
            .iter()
            .try_for_each(print)?,
        None => {
            return match launcher::run(&args.options, args.name.as_deref(), &args.command) {
                Err(error @ LaunchError::Interrupted) => {
                    cli::fail(error);
                    Ok(EXIT_INTERRUPTED)
                }
                status => Ok(status?),
            };
        }
    }
    Ok(0)
}

pub fn init(args: InitArgs) -> Outcome {
    launcher::init(&args.options, args.devcontainer, args.force)?
        .iter()
        .try_for_each(|file| print(format_args!("wrote {}", word(file))))?;
    print(
        "Start it with: docker compose -f .ai-sandbox/compose.yaml run --rm --build agent COMMAND",
    )?;
    Ok(0)
}

pub fn enter(args: &Enter) -> Outcome {
    match launcher::enter(args) {
        Err(LaunchError::Other(error)) => exec::could_not_start(error),
        outcome => Ok(outcome.map(|()| 0)?),
    }
}
