//! `ai-sandbox run` and `init`, and the `enter` that they start inside a container

use std::ffi::OsString;

use ai_sandbox_gate::text::word;
use ai_sandbox_launcher::{self as launcher, Enter, LaunchError, Run, Settings};

use crate::cli::{self, Outcome, print};
use crate::exec;

/// As a shell reports an end by SIGINT.
const EXIT_INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct RunArgs {
    /// List the sandboxes
    #[arg(long, group = "manage", conflicts_with_all = ["name", "command"])]
    list: bool,
    /// Stop a kept sandbox's processes; the next command in it starts it again
    #[arg(long, value_name = "NAME", group = "manage", conflicts_with_all = ["name", "command"])]
    stop: Option<String>,
    /// Remove a sandbox; the project's volume stays
    #[arg(long, value_name = "NAME", group = "manage", conflicts_with_all = ["name", "command"])]
    remove: Option<String>,
    /// The command and its arguments
    #[arg(
        required_unless_present = "manage",
        trailing_var_arg = true,
        value_name = "COMMAND"
    )]
    command: Vec<OsString>,
    #[command(flatten)]
    run: Run,
    #[command(flatten)]
    settings: Settings,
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
    settings: Settings,
}

pub fn run(args: RunArgs) -> Outcome {
    let engine = args.settings.engine();
    match (&args.stop, &args.remove) {
        (Some(name), _) => launcher::stop(engine, name)?,
        (_, Some(name)) => launcher::remove(engine, name)?,
        _ if args.list => launcher::list(engine)?.iter().try_for_each(print)?,
        _ => {
            return match launcher::run(&args.settings, &args.run, &args.command) {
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
    launcher::init(&args.settings, args.devcontainer, args.force)?
        .iter()
        .try_for_each(|file| print(format_args!("wrote {}", word(file))))?;
    print(
        "Start it with `ai-sandbox run -- COMMAND`, or with: docker compose -f .ai-sandbox/compose.yaml run --rm --build agent COMMAND",
    )?;
    Ok(0)
}

pub fn enter(args: &Enter) -> Outcome {
    match launcher::enter(args) {
        Err(LaunchError::Other(error)) => exec::could_not_start(error),
        outcome => Ok(outcome.map(|()| 0)?),
    }
}

pub fn prepare_image(user: u32, group: u32) -> Outcome {
    launcher::prepare_image(user, group)?;
    Ok(0)
}
