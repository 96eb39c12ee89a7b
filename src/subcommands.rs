//! Parses the `ai-sandbox` command line and runs the subcommand. The shims never come here.

use std::error::Error;
use std::ffi::OsString;

use ai_sandbox_launcher::{self as launcher, BadValue, LaunchError, Name, Value};
use clap::error::ContextKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cli::{Outcome, fail};
use crate::{
    approve, check, checkpoint, config, exec, gateway, help, hook, install, log, manual, network,
    review, rules, run, saved, status,
};

/// Runs a coding agent in a sandbox that holds no secret, refuses lasting harm, and lets you review and undo the rest
#[derive(Parser)]
#[command(name = "ai-sandbox")]
#[command(version = concat!(env!("CARGO_PKG_VERSION"), " (", env!("AI_SANDBOX_BUILD"), ")"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command with the shims alone, and no sandbox
    Exec(exec::Args),
    /// Show the verdict on a command, and why, without running it
    Check(check::Args),
    /// List the rules, or explain one
    Rules(rules::Args),
    /// List, show, restore or drop work that was saved before a discard
    Saved(saved::Args),
    /// Save, compare or restore exact copies of this folder
    Checkpoint(checkpoint::Args),
    /// Show what was refused, warned of and saved, with counts by rule
    Log(log::Args),
    /// Allow, carry out or deny a refused operation, or list what is waiting
    Approve(approve::Args),
    /// Show which sandboxes work here, and whether each tool is gated; exits 1 if one is not
    Status,
    /// Print an agent's config, generated from the rules and the policy
    Config(config::Args),
    /// Judge an agent's call of a GitHub MCP tool; the agents' configs run this
    Hook(hook::Args),
    /// Take over every git, gh and package manager in an image; run as root in its build
    Install(install::Args),
    /// Put back everything that install changed
    Uninstall,
    /// Prove the gate that is in place with the escape suite; exits 1 on any hole
    #[cfg(target_os = "linux")]
    Verify(crate::verify::Args),
    /// Run an agent, or any command, in a sandbox
    Run(run::RunArgs),
    /// Show what runs have done, and what needs you
    Review(review::Args),
    /// Take back what a run has changed, and keep what came later
    Undo(launcher::Undo),
    /// Show what each project keeps on this machine, and remove what is stale
    Prune(launcher::Prune),
    /// Write the project's sandbox as files for compose, a dev container or Kubernetes
    Init(run::InitArgs),
    /// List or change the hosts and ports that a running sandbox has
    Network(network::Args),
    /// Run a proxy that keeps the secrets and the allowlist, and judges pushes and API calls
    Gateway(Box<gateway::Args>),
    /// Supervise a sandbox, for the `run` that is on stdin
    #[command(hide = true)]
    Supervise {
        #[arg(value_parser = Name::parse)]
        name: Name,
    },
    /// Make the namespaces and the root of a native sandbox, and keep its covers in place
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Keep(launcher::Keep),
    /// Serve the link on stdin and stdout, as the first process of a sandbox
    #[command(hide = true)]
    FirstProcess(launcher::FirstProcess),
    /// Run a command in a sandbox that is running, with no checkpoint and no summary
    #[command(hide = true)]
    Pipe {
        #[arg(long, value_parser = Name::parse)]
        name: Name,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Become a command in a sandbox
    #[command(hide = true)]
    Enter(launcher::Enter),
    /// Clone, run the command and save its work, as the first process of a pod
    #[command(hide = true)]
    Pod(launcher::Pod),
    /// Give the agent's user a name and folders, in the build of an image
    #[command(hide = true)]
    PrepareImage { user: u32, group: u32 },
    /// Print the policies that are installed in an image, for a `run` on the host
    #[command(hide = true)]
    PrintPolicies,
    /// Print the man page, shell completions or the AppArmor profile
    #[command(hide = true)]
    Manual(manual::Args),
}

impl Command {
    /// Whether a person runs this on the host, where it may be the first command after a supervisor was killed.
    fn is_for_a_person(&self) -> bool {
        match self {
            #[cfg(target_os = "linux")]
            Self::Keep(_) => false,
            // It promises to neither use nor change anything of the user's.
            #[cfg(target_os = "linux")]
            Self::Verify(_) => false,
            Self::Supervise { .. }
            | Self::FirstProcess(_)
            | Self::Pipe { .. }
            | Self::Enter(_)
            | Self::Pod(_)
            | Self::PrepareImage { .. }
            | Self::PrintPolicies
            | Self::Hook(_) => false,
            _ => true,
        }
    }
}

fn command_line() -> clap::Command {
    help::laid_out(Cli::command())
}

fn done(outcome: Result<(), LaunchError>) -> Outcome {
    Ok(outcome.map(|()| 0)?)
}

pub fn run(argv: &[OsString]) -> u8 {
    let matches = command_line().try_get_matches_from(argv);
    let command = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli.command,
        Err(error) => return reject(error, argv),
    };
    if command.is_for_a_person() {
        launcher::recover();
    }
    let outcome = match command {
        Command::Exec(_)
        | Command::Check(_)
        | Command::Saved(_)
        | Command::Install(_)
        | Command::Uninstall
            if !cfg!(target_os = "linux") =>
        {
            return fail(
                "this command needs Linux; start it in a container, with `ai-sandbox run -- ai-sandbox ...`",
            );
        }
        Command::Exec(args) => exec::run(args),
        Command::Check(args) => check::run(args),
        Command::Rules(args) => rules::run(args),
        Command::Saved(args) => saved::run(args),
        Command::Checkpoint(args) => checkpoint::run(args),
        Command::Log(args) => log::run(args),
        Command::Approve(args) => approve::run(args),
        Command::Status => status::run(),
        Command::Config(args) => config::run(args),
        Command::Hook(args) => hook::run(args),
        Command::Install(args) => install::run(args),
        Command::Uninstall => install::uninstall(),
        #[cfg(target_os = "linux")]
        Command::Verify(args) => crate::verify::run(args),
        Command::Run(args) => run::run(args),
        Command::Review(args) => review::review(args),
        Command::Undo(args) => review::undo(&args),
        Command::Prune(args) => review::prune(&args),
        Command::Init(args) => run::init(args),
        Command::Network(args) => network::run(args),
        Command::PrepareImage { user, group } => done(launcher::prepare_image(user, group)),
        Command::PrintPolicies => done(launcher::print_policies()),
        Command::Gateway(args) => gateway::run(*args),
        Command::Supervise { name } => done(launcher::supervise(&name)),
        #[cfg(target_os = "linux")]
        Command::Keep(args) => done(launcher::keep(&args)),
        Command::FirstProcess(args) => done(launcher::first_process(&args)),
        Command::Pipe { name, command } => launcher::pipe(&name, command).map_err(Into::into),
        Command::Enter(args) => run::enter(&args),
        Command::Pod(args) => run::pod(&args),
        Command::Manual(args) => manual::run(args, command_line()),
    };
    outcome.unwrap_or_else(fail)
}

/// Ends with clap's own message, or help. A bad value for a sandbox is our error instead, as it is in the project file:
/// clap would repeat the whole value, which may hold a secret, and its exit status could pass for the command's.
fn reject(mut error: clap::Error, argv: &[OsString]) -> u8 {
    if let Some(bad) = error
        .source()
        .and_then(|own| own.downcast_ref::<BadValue>())
        && let Some(option) = error.get(ContextKind::InvalidArg)
    {
        return fail(format_args!("{option}: {bad}"));
    }
    help::advise(&mut error, argv);
    error.exit()
}
