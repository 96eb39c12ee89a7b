//! `ai-sandbox hook`: what an agent runs before it calls a tool.

use std::cell::RefCell;
use std::error::Error;
use std::io::{self, Write};

use ai_sandbox_codegen::agents::{Configs, OWN_SIGN_IN};
use ai_sandbox_decisions::Finding;
use ai_sandbox_denylist::known::SIGN_INS;
use ai_sandbox_denylist::mcp::tool_named;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Action, Agent};
use ai_sandbox_evaluate::grammars;
use ai_sandbox_image::Gate;
use ai_sandbox_shims::{log, run_mcp_tool, shell_commands};
use clap::builder::PossibleValuesParser;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::{Outcome, PolicyArg, print};

/// Agents go on after any other status.
const EXIT_DENY: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = PossibleValuesParser::new(Agent::ALL.map(Agent::name)))]
    agent: String,
    #[command(flatten)]
    policy: PolicyArg,
}

/// What the agent writes to stdin.
#[derive(Deserialize)]
struct Event {
    hook_event_name: Option<String>,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
}

pub fn run(args: Args) -> Outcome {
    let is_copilot = args.agent == Agent::Copilot.name();
    let refusal = refusal(&args).unwrap_or_else(|error| {
        Some(format!(
            "ai-sandbox: error: the hook cannot judge this call: {error}"
        ))
    });
    match refusal {
        None => Ok(0),
        // Copilot shows the model no reason after an exit status.
        Some(reason) if is_copilot => {
            let decision = json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason });
            Ok(print(json!({ "hookSpecificOutput": decision })).map_or(EXIT_DENY, |()| 0))
        }
        Some(reason) => {
            let _ = writeln!(io::stderr(), "{reason}");
            Ok(EXIT_DENY)
        }
    }
}

/// Copilot's config has only hooks, so these also give it the instructions and the commands to refuse.
fn refusal(args: &Args) -> Result<Option<String>, Box<dyn Error>> {
    let is_copilot = args.agent == Agent::Copilot.name();
    let event: Event = serde_json::from_reader(io::stdin().lock())?;
    let policy = || args.policy.load();
    match (event.hook_event_name.as_deref(), event.tool_name.as_str()) {
        (Some("SessionStart"), _) if is_copilot => {
            let instructions = Configs::new(&policy()?, grammars).instructions();
            print(json!({ "additionalContext": instructions }))?;
            Ok(None)
        }
        (_, "") => Err("its input names no tool".into()),
        (_, "Bash" | "Grep" | "Read")
            if is_copilot && names_copilots_sign_in(&event.tool_input) =>
        {
            Ok(Some(OWN_SIGN_IN.to_owned()))
        }
        (_, "Bash") if is_copilot => Ok(refused_prefix(
            event.tool_input["command"].as_str().unwrap_or_default(),
            &policy()?,
        )),
        (_, name) if tool_named(name).is_none() => Ok(None),
        _ if !event.tool_input.is_object() => Err("its `tool_input` is not an object".into()),
        (_, name) => {
            let (gate, said) = (Gate::in_force(), RefCell::new(Vec::new()));
            let tell =
                |message: &dyn std::fmt::Display| said.borrow_mut().push(message.to_string());
            let root = gate.as_ref().map(Gate::root);
            let may_run = run_mcp_tool(name, &event.tool_input, root, &policy()?, &tell)?;
            Ok((!may_run).then(|| said.take().join("\n")))
        }
    }
}

fn names_copilots_sign_in(input: &Value) -> bool {
    let text = input.to_string();
    text.contains(&format!("/{}", Agent::Copilot.sign_in().file)) || text.contains(SIGN_INS)
}

/// Why a line of shell is refused by its first words, which is logged too.
///
/// Text that cannot be split with certainty is left to the shims, as is a here-document, whose lines are no commands.
fn refused_prefix(text: &str, policy: &Policy) -> Option<String> {
    if text.contains("<<") || text.contains('#') {
        return None;
    }
    let commands = shell_commands(text).ok()?;
    let prefixes = Configs::new(policy, grammars).prefixes;
    let (prefix, words) = prefixes.into_iter().find_map(|prefix| {
        let words = commands
            .iter()
            .find(|words| words.starts_with(&prefix.words))?;
        Some((prefix, words))
    })?;
    let ((rule, class), (program, args)) = (prefix.rule, words.split_first()?);
    let finding = Finding::new(&rule, class, Action::Block, prefix.reason, "");
    let args: Vec<_> = args.iter().map(Into::into).collect();
    log(program.as_ref(), &args, policy, &finding, Vec::new());
    Some(finding.reason)
}
