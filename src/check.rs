//! `ai-sandbox check`

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use ai_sandbox_decisions::Finding;
use ai_sandbox_denylist::{Action, Program};
use ai_sandbox_image::{Gate, on_path};
use ai_sandbox_shims::{Call, EXIT_REFUSED, Purpose, judge};
use ai_sandbox_support::message::word;
use serde::Serialize;

use crate::cli::{Outcome, PolicyArg, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
    /// A command of git, gh or a package manager, as separate arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Report<'a> {
    verdict: Action,
    /// The id of the rule that decides.
    rule: Option<&'a str>,
    /// The file that gives that rule its action, unless that is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    set_by: Option<String>,
    findings: &'a [Finding],
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} is not git, gh or a package manager that the gate knows; give the command as separate arguments, as in `ai-sandbox check -- git push -f`"
)]
struct NotATool(String);

pub fn run(args: Args) -> Outcome {
    let (argv0, rest) = args.command.split_first().ok_or("no command given")?;
    let program = Path::new(argv0)
        .file_name()
        .and_then(Program::named)
        .ok_or_else(|| NotATool(word(argv0)))?;
    if let Some(gate) = Gate::in_force()
        && let Some(file) = on_path(program.name()).first()
        && !gate.guards(file)
    {
        let name = program.name();
        writeln!(
            io::stderr(),
            "ai-sandbox: warning: {name} on this PATH is {}, which is not gated, so this verdict would not be applied",
            word(file)
        )?;
    }
    let gate = Gate::open(None)?;
    let shim = gate.shim(program);
    let call = Call {
        program,
        argv0,
        args: rest,
        shim: shim.as_ref(),
        gate: Some(gate.root()),
        purpose: Purpose::Explain,
    };
    let policy = args.policy.load_in_project()?;
    let verdict = judge(call, &policy)?;
    let set_by = verdict
        .deciding()
        .and_then(|finding| policy.set_by(&finding.rule, finding.class))
        .map(word);
    match verdict.deciding() {
        deciding if args.json => print_json(&Report {
            verdict: verdict.action(),
            rule: deciding.map(|finding| finding.rule.as_str()),
            set_by,
            findings: &verdict.findings,
        })?,
        Some(finding) if let Some(file) = set_by => {
            print(format_args!("{finding}\n  set by: {file}"))?
        }
        Some(finding) => print(finding)?,
        None => print(
            "ai-sandbox: allowed: no rule matches. Commands that it starts are judged when they run.",
        )?,
    }
    let is_refused = verdict.action() == Action::Block;
    Ok(if is_refused { EXIT_REFUSED } else { 0 })
}
