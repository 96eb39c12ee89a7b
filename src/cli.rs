//! The `ai-sandbox` command line. The shims never come here.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_image::{Gate, load_policy};
use ai_sandbox_shims::EXIT_BROKEN;
use clap::{Parser, Subcommand};

use crate::{check, config, exec, install, log, manual, rules, run, saved, verify};

const AFTER_HELP: &str = "\
Examples:
  ai-sandbox exec -- claude              run an agent behind the gate
  ai-sandbox check -- git push --force   see what the gate would do, and why

Exit status: 126 if a command is refused, 125 if the gate or the policy is broken.
It is a guard rail for a careless agent, and no boundary against a hostile process that holds a token.";

/// Stands in for git, gh, npm and npx, and refuses the few operations that do lasting harm.
#[derive(Parser)]
#[command(name = "ai-sandbox", after_help = AFTER_HELP)]
#[command(version = concat!(env!("CARGO_PKG_VERSION"), " (", env!("AI_SANDBOX_BUILD"), ")"))]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command behind the gate; needs no root and no container
    Exec(exec::Args),
    /// Show the verdict on a command, and why, without running it
    Check(check::Args),
    /// List the rules, or explain one
    Rules(rules::Args),
    /// List, show, restore or drop work that was saved before a discard
    Saved(saved::Args),
    /// Show what was refused, warned of and saved, with counts by rule
    Log(log::Args),
    /// Print an agent's config, generated from the rules and the policy
    Config(config::Args),
    /// Take over every git, gh, npm and npx in an image; run as root in its build
    Install(install::Args),
    /// Put back everything that install changed
    Uninstall,
    /// Prove the gate that is in place with the escape suite; exits 1 on any hole
    Verify(verify::Args),
    /// Run a command in a hardened container, behind the gate and an egress allowlist
    Run(run::RunArgs),
    /// Write the same sandbox as compose and devcontainer files
    Init(run::InitArgs),
    /// Test the sandbox from inside, then become the command
    #[command(hide = true)]
    Enter(ai_sandbox_image::launch::Enter),
    /// Print the man page or shell completions
    #[command(hide = true)]
    Manual(manual::Args),
}

#[derive(clap::Args)]
pub struct PolicyArg {
    /// The policy file [default: that of the gate in force, or else the standard profile]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl PolicyArg {
    pub fn file(&self) -> Option<&Path> {
        self.policy.as_deref()
    }

    pub fn load(&self) -> Result<Policy, ai_sandbox_image::Error> {
        match (self.file(), Gate::in_force()) {
            (Some(file), _) => Ok(load_policy(file)?.0),
            (None, Some(gate)) => gate.policy(),
            (None, None) => Ok(Policy::default()),
        }
    }
}

/// An exit status, or the error that ends a subcommand.
pub type Outcome = Result<u8, Box<dyn std::error::Error>>;

pub fn run(argv: &[OsString]) -> u8 {
    let outcome = match Cli::parse_from(argv).command {
        Command::Exec(args) => exec::run(args),
        Command::Check(args) => check::run(args),
        Command::Rules(args) => rules::run(args),
        Command::Saved(args) => saved::run(args),
        Command::Log(args) => log::run(args),
        Command::Config(args) => config::run(args),
        Command::Install(args) => install::run(args),
        Command::Uninstall => install::uninstall(),
        Command::Verify(args) => verify::run(args),
        Command::Run(args) => run::run(args),
        Command::Init(args) => run::init(args),
        Command::Enter(args) => run::enter(&args),
        Command::Manual(args) => manual::run(args),
    };
    outcome.unwrap_or_else(fail)
}

pub fn fail(error: impl Display) -> u8 {
    let _ = writeln!(io::stderr(), "ai-sandbox: error: {error}");
    EXIT_BROKEN
}

/// Prints a line. Unlike `println!`, it does not panic if stdout is closed or full.
pub fn print(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(serde_json::to_string_pretty(value)?)
}
