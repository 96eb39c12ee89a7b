//! Hands a command to its tool's module, and decides on the matches.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;

use ai_sandbox_decisions::approval::Request;
use ai_sandbox_decisions::{Report, today};
use ai_sandbox_denylist::policy::{Policy, PolicyError};
use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_evaluate::{RuleSet, Verdict, decide};
use ai_sandbox_git::Repo;

use crate::call::{Call, Purpose};
use crate::enforce::{enforce, request_for};
use crate::{gh, git, own_rules, packages, passed};

/// A verdict, with what it takes to act on it.
pub(crate) struct Judgement<'a> {
    pub verdict: Verdict<'a>,
    /// Variables to set for the real tool.
    pub environment: Vec<(&'static str, OsString)>,
    /// Whether the real tool's output has to pass a filter that masks passwords.
    pub masks_output: bool,
    /// A git command's repository, with what git has told of it, so that a save need not ask again.
    pub repo: Option<Repo<'a>>,
}

/// What the gate would do about a command.
pub fn judge(call: Call, policy: &Policy) -> Result<Report, PolicyError> {
    Ok(Report::of(&judgement(call, policy)?.verdict))
}

/// Whether a command would now be refused just as it was when `earlier` was made, for the same refs, commits and files.
pub fn repeats(call: Call, policy: &Policy, earlier: &Request) -> Result<bool, PolicyError> {
    Ok(request_for(call, &judgement(call, policy)?.verdict).repeats(earlier))
}

/// Judges an agent's call of an MCP tool, and logs it as a shim would. Returns whether it may run; `tell` gets the messages.
pub fn run_mcp_tool(
    name: &str,
    input: &serde_json::Value,
    gate: Option<&Path>,
    policy: &Policy,
    tell: &dyn Fn(&dyn Display),
) -> Result<bool, PolicyError> {
    let rules = RuleSet {
        policy,
        own: Vec::new(),
    };
    let matches = gh::mcp::matches(name, input, gate, &rules);
    let call = Call {
        program: Program::Gh,
        argv0: name.as_ref(),
        args: &gh::mcp::arguments(input),
        shim: None,
        gate,
        purpose: Purpose::Run,
    };
    Ok(enforce(call, policy, decide(matches, policy, today)?, None, tell).is_ok())
}

pub(crate) fn judgement<'a>(
    call: Call<'a>,
    policy: &'a Policy,
) -> Result<Judgement<'a>, PolicyError> {
    let tool = call.program.tool();
    let rules = RuleSet {
        policy,
        own: own_rules::templates(policy, tool)?,
    };
    let (mut evaluation, repo) = match tool {
        Tool::Git => git::evaluate(call, &rules),
        Tool::Gh => (gh::evaluate(call, &rules), None),
        _ => (packages::evaluate(call, &rules), None),
    };
    if tool.manages_packages() && call.purpose == Purpose::Run && !evaluation.matches.is_empty() {
        let passed = passed::rules();
        evaluation
            .matches
            .retain(|found| passed.iter().all(|id| id != found.rule.id()));
    }
    Ok(Judgement {
        verdict: decide(evaluation.matches, policy, today)?,
        environment: evaluation.environment,
        masks_output: evaluation.masks_output,
        repo,
    })
}
