//! `ai-sandbox status`

use std::fs;

use ai_sandbox_decisions::channel::{self, Message};
use ai_sandbox_denylist::policy::{Mode, Profile};
use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_image::{Gate, on_path};
use ai_sandbox_launcher::back_ends;
use ai_sandbox_shims::gate::POLICY;
use ai_sandbox_support::message::word;

use crate::cli::{Outcome, print};

const EXIT_UNGATED: u8 = 1;

pub fn run() -> Outcome {
    let gate = Gate::in_force();
    let mut is_gated = gate.is_some();
    for program in Program::ALL {
        let state = match on_path(program.name()).first() {
            // Most images have few of the other package managers.
            None if !matches!(program.tool(), Tool::Git | Tool::Gh | Tool::Npm) => continue,
            None => "not installed".to_owned(),
            Some(file) if gate.as_ref().is_some_and(|gate| gate.guards(file)) => {
                format!("gated      {}", word(file))
            }
            Some(file) => {
                is_gated = false;
                format!("not gated  {}", word(file))
            }
        };
        print(format_args!("{:<8} {state}", program.name()))?;
    }
    let policy = match &gate {
        Some(gate) => policy(gate)?,
        None => "none, since no gate is in force".to_owned(),
    };
    print(format_args!("{:<8} {policy}", "policy"))?;
    let gateway = match channel::gateway() {
        None => "none".to_owned(),
        Some(folder) if channel::send_to(&folder, &Message::Hello).is_ok() => {
            format!("running, with its settings in {}", word(folder))
        }
        Some(folder) => format!("does not answer in {}", word(folder)),
    };
    print(format_args!("{:<8} {gateway}", "gateway"))?;
    // Inside a sandbox, the question is for the host.
    if channel::gateway().is_none() {
        for (name, outcome) in back_ends() {
            match outcome {
                Ok(()) => print(format_args!("{name:<8} can run a sandbox"))?,
                Err(why) => print(format_args!("{name:<8} cannot run a sandbox: {why}"))?,
            }
        }
    }
    Ok(if is_gated { 0 } else { EXIT_UNGATED })
}

fn policy(gate: &Gate) -> Result<String, ai_sandbox_image::Error> {
    let (policy, file) = (gate.policy()?, gate.root().join(POLICY));
    let profile = match policy.profile {
        Profile::Standard => "standard",
        Profile::Strict => "strict",
    };
    let mode = match policy.mode {
        Mode::Enforce => "enforced",
        Mode::Warn => "only warns",
    };
    let file = word(fs::read_link(&file).unwrap_or(file));
    Ok(format!("{profile}, {mode}, from {file}"))
}
