//! `ai-sandbox run` and `init`, and the `enter` and `pod` that they start inside a sandbox

use std::ffi::OsString;

use ai_sandbox_launcher::{
    self as launcher, Enter, Existing, Fleet, LaunchError, Name, Options, Pod, Run, Target, Value,
};
use ai_sandbox_support::message::word;

use crate::cli::{self, Outcome, print, print_json};
use crate::exec;

/// The exit status with which a shell reports an end by SIGINT.
const EXIT_INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct RunArgs {
    /// List the sandboxes, and the detached runs of the last week
    #[arg(long, group = "manage", conflicts_with_all = ["name", "command"])]
    list: bool,
    /// With --list, print JSON
    #[arg(long, requires = "list")]
    json: bool,
    /// Show a detached run's terminal or its output so far, and exit with its status; Ctrl-\ detaches
    #[arg(long, value_name = "NAME", group = "manage", conflicts_with_all = ["name", "command", "detach"])]
    attach: Option<String>,
    /// Stop a sandbox's processes; the next command in a kept one starts it again
    #[arg(long, value_name = "NAME", value_parser = Name::parse, group = "manage", conflicts_with_all = ["name", "command"])]
    stop: Option<Name>,
    /// Remove a sandbox; the project's home stays
    #[arg(long, value_name = "NAME", value_parser = Name::parse, group = "manage", conflicts_with_all = ["name", "command"])]
    remove: Option<Name>,
    /// The command and its arguments [default: your shell]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    run: Run,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct InitArgs {
    /// Also write .devcontainer/devcontainer.json
    #[arg(long)]
    devcontainer: bool,
    /// Write a kustomize base instead: a Job of agents, their gateway, and NetworkPolicies
    #[arg(long, requires_all = ["repository", "image", "command"], conflicts_with_all = ["devcontainer", "engine"])]
    kubernetes: bool,
    /// The HTTPS URL of the repository that each pod clones
    #[arg(long, value_name = "URL", requires = "kubernetes")]
    repository: Option<String>,
    /// The number of pods, each with its own JOB_COMPLETION_INDEX
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000), requires = "kubernetes")]
    count: u32,
    /// Start the agents even on a cluster that does not enforce NetworkPolicies
    #[arg(long, requires = "kubernetes")]
    allow_open_network: bool,
    /// The command that each pod runs
    #[arg(last = true, value_name = "COMMAND", requires = "kubernetes")]
    command: Vec<String>,
    /// Replace files that are already there
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: RunArgs) -> Outcome {
    let engine = args.options.engine;
    if let Some(name) = &args.stop {
        launcher::stop(name)?;
    } else if let Some(name) = &args.remove {
        launcher::remove(name)?;
    } else if let Some(name) = &args.attach {
        return Ok(launcher::attach(name)?);
    } else if args.list && args.json {
        print_json(&launcher::list(engine)?.as_json())?;
    } else if args.list {
        launcher::list(engine)?.lines().iter().try_for_each(print)?;
    } else {
        return match launcher::run(args.options, &args.run, &args.command) {
            Err(error @ LaunchError::Interrupted) => {
                cli::fail(error);
                Ok(EXIT_INTERRUPTED)
            }
            status => Ok(status?),
        };
    }
    Ok(0)
}

pub fn init(args: InitArgs) -> Outcome {
    let target = match args.repository {
        Some(repository) => Target::Kubernetes(Fleet {
            repository,
            count: args.count,
            allows_open_network: args.allow_open_network,
            command: args.command,
        }),
        None if args.devcontainer => Target::DevContainer,
        None => Target::Compose,
    };
    let existing = if args.force {
        Existing::Replace
    } else {
        Existing::Keep
    };
    for file in launcher::init(args.options, &target, existing)? {
        print(format_args!("wrote {}", word(file)))?;
    }
    print(match target {
        Target::Kubernetes(_) => {
            "Create the Secret that gateway.yaml refers to, and start the agents with: kubectl apply -k .ai-sandbox/kubernetes"
        }
        Target::Compose | Target::DevContainer => {
            "Start it with `ai-sandbox run -- COMMAND`, or with: docker compose -f .ai-sandbox/compose.yaml run --rm --build agent COMMAND"
        }
    })?;
    Ok(0)
}

pub fn pod(args: &Pod) -> Outcome {
    Ok(launcher::pod(args)?)
}

pub fn enter(args: &Enter) -> Outcome {
    match launcher::enter(args) {
        Err(LaunchError::Other(error)) => exec::could_not_start(error),
        outcome => Ok(outcome?),
    }
}
