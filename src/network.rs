//! `ai-sandbox network`

use ai_sandbox_decisions::rules::GateRule;
use ai_sandbox_image::Gate;
use ai_sandbox_launcher::{change_host, list_hosts};

use crate::cli::{Outcome, for_a_person, print};

#[derive(clap::Args)]
pub struct Args {
    /// The sandbox [default: the one that runs in this folder]
    #[arg(long, global = true)]
    name: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the hosts that are allowed, and those that have been denied
    List,
    /// Allow a host for as long as the sandbox exists
    Allow(Change),
    /// Deny a host, and close its connections
    Deny(Change),
}

#[derive(clap::Args)]
struct Change {
    #[arg(value_name = "HOST[:PORT]")]
    host: String,
    /// Also change .ai-sandbox/sandbox.toml, for later sandboxes
    #[arg(long)]
    save: bool,
}

pub fn run(Args { name, command }: Args) -> Outcome {
    let name = name.as_deref();
    match (command, Gate::in_force()) {
        (Command::List, _) => list_hosts(name)?.iter().try_for_each(print)?,
        (Command::Allow(change), Some(gate)) => {
            return for_a_person(
                &gate,
                GateRule::Network,
                &["network", "allow", &change.host],
            );
        }
        (Command::Allow(change), None) => change_host(name, &change.host, true, change.save)?,
        (Command::Deny(change), _) => change_host(name, &change.host, false, change.save)?,
    }
    Ok(0)
}
