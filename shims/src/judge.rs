//! Hands a command to its tool's module, and the matches to the engine.

use std::ffi::OsString;

use ai_sandbox_audit::{Report, today};
use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::policy::{Policy, PolicyError};
use ai_sandbox_engine::{RuleSet, Verdict, decide};

use crate::call::Call;
use crate::git::repo::Repo;
use crate::{gh, git, npm, own_rules};

/// A verdict, with what it takes to act on it.
pub(crate) struct Judgement<'a> {
    pub verdict: Verdict<'a>,
    /// Variables to set for the real tool.
    pub environment: Vec<(&'static str, OsString)>,
    /// A git command's repository, with what git has told of it, so that a save need not ask again.
    pub repo: Option<Repo<'a>>,
}

/// What the gate would do about a command.
pub fn judge(call: Call, policy: &Policy) -> Result<Report, PolicyError> {
    Ok(Report::of(&judgement(call, policy)?.verdict))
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
    let (evaluation, repo) = match tool {
        Tool::Git => git::evaluate(call, &rules),
        Tool::Gh => (gh::evaluate(call, &rules), None),
        Tool::Npm => (npm::evaluate(call, &rules), None),
    };
    Ok(Judgement {
        verdict: decide(evaluation.matches, policy, today)?,
        environment: evaluation.environment,
        repo,
    })
}
