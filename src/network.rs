//! `ai-sandbox network`

use ai_sandbox_decisions::approval::Decision;
use ai_sandbox_decisions::rules::GateRule;
use ai_sandbox_image::Gate;
use ai_sandbox_launcher::{
    Name, Publication, Reach, Value, change_host, forward_host_port, list_hosts, publish,
};

use crate::cli::{Outcome, for_a_person, print};

#[derive(clap::Args)]
pub struct Args {
    /// The sandbox [default: the one that runs in this folder or project]
    #[arg(long, global = true, value_parser = Name::parse)]
    name: Option<Name>,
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
    /// Make a port of the sandbox's appear on this machine's loopback, until the sandbox stops
    Publish {
        #[arg(value_name = "[HOST_PORT:]PORT", value_parser = Publication::parse)]
        ports: Publication,
    },
    /// Make a port of this machine's loopback appear on the sandbox's, until the sandbox stops
    HostPort {
        #[arg(value_parser = u16::parse)]
        port: u16,
    },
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
    let (decision, change) = match (command, Gate::in_force()) {
        (Command::List, _) => {
            list_hosts(name.as_ref())?.iter().try_for_each(print)?;
            return Ok(0);
        }
        (Command::Allow(change), Some(gate)) => {
            let words = ["network", "allow", &change.host];
            return for_a_person(&gate, GateRule::Network, &words);
        }
        (Command::Publish { ports }, Some(gate)) => {
            return for_a_person(
                &gate,
                GateRule::Network,
                &["network", "publish", &ports.text()],
            );
        }
        (Command::HostPort { port }, Some(gate)) => {
            return for_a_person(
                &gate,
                GateRule::Network,
                &["network", "host-port", &port.text()],
            );
        }
        (Command::Publish { ports }, None) => return Ok(publish(name.as_ref(), ports).map(|()| 0)?),
        (Command::HostPort { port }, None) => {
            return Ok(forward_host_port(name.as_ref(), port).map(|()| 0)?);
        }
        (Command::Allow(change), None) => (Decision::Allow, change),
        (Command::Deny(change), _) => (Decision::Deny, change),
    };
    let reach = if change.save {
        Reach::Project
    } else {
        Reach::Sandbox
    };
    change_host(name.as_ref(), &change.host, decision, reach)?;
    Ok(0)
}
