//! `ai-sandbox run` and `init`, and the `enter` and `pod` that they start inside a container

use std::ffi::OsString;

use ai_sandbox_launcher::{self as launcher, Enter, Fleet, LaunchError, Pod, Run, Settings};
use ai_sandbox_support::message::word;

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
    /// Write a kustomize base instead: a Job of agents, their gateway, and NetworkPolicies
    #[arg(long, requires_all = ["repository", "image", "command"], conflicts_with_all = ["devcontainer", "engine"], help_heading = "Kubernetes")]
    kubernetes: bool,
    /// The HTTPS URL of the repository that each pod clones
    #[arg(
        long,
        value_name = "URL",
        requires = "kubernetes",
        help_heading = "Kubernetes"
    )]
    repository: Option<String>,
    /// The number of pods, each with its own JOB_COMPLETION_INDEX
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000), requires = "kubernetes", help_heading = "Kubernetes")]
    count: u32,
    /// Start the agents even on a cluster that does not enforce NetworkPolicies
    #[arg(long, requires = "kubernetes", help_heading = "Kubernetes")]
    allow_open_network: bool,
    /// The command that each pod runs
    #[arg(last = true, value_name = "COMMAND", requires = "kubernetes")]
    command: Vec<String>,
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
    let (written, next) = match args.repository {
        Some(repository) => {
            let fleet = Fleet {
                repository,
                count: args.count,
                allows_open_network: args.allow_open_network,
                command: args.command,
            };
            let next = "Create the Secret that gateway.yaml refers to, and start the agents with: kubectl apply -k .ai-sandbox/kubernetes";
            (
                launcher::init_kubernetes(&args.settings, &fleet, args.force)?,
                next,
            )
        }
        None => {
            let next = "Start it with `ai-sandbox run -- COMMAND`, or with: docker compose -f .ai-sandbox/compose.yaml run --rm --build agent COMMAND";
            (
                launcher::init(&args.settings, args.devcontainer, args.force)?,
                next,
            )
        }
    };
    written
        .iter()
        .try_for_each(|file| print(format_args!("wrote {}", word(file))))?;
    print(next)?;
    Ok(0)
}

pub fn pod(args: &Pod) -> Outcome {
    Ok(launcher::pod(args)?)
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
