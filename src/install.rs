//! `ai-sandbox install` and `uninstall`

use std::io::{self, IsTerminal};
use std::path::Path;
use std::{env, fs};

use ai_sandbox_denylist::Agent;
use ai_sandbox_image::Plan;
use ai_sandbox_support::message::word;
use ai_sandbox_support::question::{Usual, confirm};

use crate::cli::{Outcome, PolicyArg, print};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    #[arg(long, value_name = "LIST", value_parser = agents, help = agents_help())]
    agents: Option<Agents>,
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone)]
struct Agents(Vec<Agent>);

fn agents_help() -> String {
    let [others @ .., last] = Agent::ALL.map(Agent::name);
    let others = others.join(", ");
    format!(
        "Whose system configs to write: {others} and {last}, parted by commas, or none [default: all]"
    )
}

fn agents(list: &str) -> Result<Agents, String> {
    let known = Agent::ALL.map(Agent::name).join(", ");
    let mut agents = Vec::new();
    for name in list.split(',').map(str::trim) {
        let is_named = |agent: &Agent| agent.name().eq_ignore_ascii_case(name);
        match Agent::ALL.into_iter().find(is_named) {
            Some(agent) => agents.push(agent),
            None if name.eq_ignore_ascii_case("none") => {}
            None => return Err(format!("{} is not {known} or none", word(name))),
        }
    }
    Ok(Agents(agents))
}

pub fn run(args: Args) -> Outcome {
    let agents = args.agents.as_ref().map(|agents| &agents.0[..]);
    let plan = Plan::new(args.policy.file(), agents)?;
    plan.describe().iter().try_for_each(print)?;
    if args.dry_run {
        return Ok(0);
    }
    let question = "This does not look like a container. Take over this machine's own tools?";
    if io::stdin().is_terminal() && !is_in_a_container() && !confirm(question, Usual::No) {
        return Err(
            "nothing was installed; `ai-sandbox exec` gates one command and changes nothing".into(),
        );
    }
    plan.apply()?;
    print("The gate is in place. Prove it as the agent's user, with `ai-sandbox verify`.")?;
    Ok(0)
}

pub fn uninstall() -> Outcome {
    ai_sandbox_image::uninstall()?.iter().try_for_each(print)?;
    print("The gate is removed.")?;
    Ok(0)
}

fn is_in_a_container() -> bool {
    let is_overlay_root = |mount: &str| mount.split(' ').skip(1).take(2).eq(["/", "overlay"]);
    Path::new("/.dockerenv").exists()
        || Path::new("/run/.containerenv").exists()
        || env::var_os("container").is_some()
        || fs::read_to_string("/proc/mounts")
            .is_ok_and(|mounts| mounts.lines().any(is_overlay_root))
}
