//! Acts on a verdict: refuses, or saves and warns.

use std::env;
use std::ffi::{OsStr, OsString};

use ai_sandbox_audit::log::{self, Entry};
use ai_sandbox_audit::{Finding, Note};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_engine::Verdict;
use ai_sandbox_gate::BINARY;
use ai_sandbox_gate::text::line;

use crate::call::Call;
use crate::git::loss::MOVE_REPOSITORY;
use crate::git::repo::Repo;
use crate::git::scratch;
use crate::output::{EXIT_REFUSED, say};
use crate::redact;
use crate::saved::{self, SaveError};

/// `Ok` if the command may run, and else the status to exit with.
pub(crate) fn enforce(
    call: Call,
    policy: &Policy,
    verdict: &Verdict,
    repo: Option<&Repo>,
) -> Result<(), u8> {
    let report = |finding: &Finding| {
        say(finding);
        record(call.argv0, call.args, policy, finding, Vec::new());
        if finding.action == Action::Block {
            Err(EXIT_REFUSED)
        } else {
            Ok(())
        }
    };
    if let Some(refusal) = verdict.refusal() {
        let mut finding = Finding::of(refusal);
        if finding.note == Note::Policy
            && refusal.matched.yields_to_scratch()
            && repo.is_some_and(|repo| scratch::might_help(policy, repo))
        {
            finding.note = Note::PolicyInTemporaryFolder;
        }
        return report(&finding);
    }
    if let Some(rejection) = &verdict.rejection {
        say(rejection.said.strip_suffix('\n').unwrap_or(&rejection.said));
        return Err(rejection.status);
    }
    let quiet = verdict.precautions.iter().map(|decision| (decision, true));
    for (decision, is_quiet) in
        quiet.chain(verdict.decisions.iter().map(|decision| (decision, false)))
    {
        let finding = Finding::of(decision);
        let Some(loss) = decision
            .matched
            .loss()
            .filter(|_| finding.action == Action::Save)
        else {
            report(&finding)?;
            continue;
        };
        let save = |repo| {
            Ok::<_, SaveError>((
                saved::restore_command(repo)?,
                saved::save(repo, loss, &finding.reason)?,
            ))
        };
        match repo.ok_or(SaveError::NoRepository).and_then(save) {
            Ok(_) if is_quiet => {}
            Ok((restore, ids)) => {
                say(format_args!(
                    "ai-sandbox: saved: {} [{}]; get it back with: {restore} {}",
                    finding.reason,
                    finding.rule,
                    ids.join(" ")
                ));
                record(call.argv0, call.args, policy, &finding, ids);
            }
            Err(cause) => {
                let reason = format!("{}, and that could not be saved: {cause}", finding.reason);
                let mut refusal = Finding {
                    action: policy.refusal(),
                    ..finding.caused_by_fault(reason)
                };
                if matches!(cause, SaveError::NestedRepository(_)) {
                    refusal.instead = MOVE_REPOSITORY.into();
                }
                report(&refusal)?;
            }
        }
    }
    Ok(())
}

/// Refuses `ai-sandbox saved drop` behind a gate, whatever the policy says. Returns the status to exit with.
pub fn refuse_to_drop_saves(ids: &[String], policy: &Policy) -> u8 {
    let finding = Finding {
        rule: "git.saved.delete".into(),
        class: Class::RecoveryLoss,
        action: Action::Block,
        reason: "ai-sandbox saved drop would delete work that was saved before a discard"
            .to_owned(),
        instead: "leave it, or ask the user to drop it from outside the gate".into(),
        note: Note::Policy,
    };
    let args: Vec<_> = ["saved", "drop"]
        .into_iter()
        .chain(ids.iter().map(String::as_str))
        .map(Into::into)
        .collect();
    say(&finding);
    record(BINARY.as_ref(), &args, policy, &finding, Vec::new());
    EXIT_REFUSED
}

fn record(
    program: &OsStr,
    args: &[OsString],
    policy: &Policy,
    finding: &Finding,
    saved: Vec<String>,
) {
    let argv = redact::command_line(program, args, &finding.rule);
    let entry = Entry::new(finding, argv, line(env::current_dir().unwrap_or_default()));
    if let Some(path) = log::location(policy) {
        Entry { saved, ..entry }.append_to(&path);
    }
}
