//! Acts on a verdict: refuses, or saves and warns.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;

use crate::gate::BINARY;
use ai_sandbox_decisions::approval::{Answer, Request, Source, Store};
use ai_sandbox_decisions::channel::{self, Message};
use ai_sandbox_decisions::log::{Entry, USUAL_SIZE};
use ai_sandbox_decisions::{Finding, Note, places};
use ai_sandbox_denylist::Action;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::Verdict;
use ai_sandbox_support::message::line;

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
    mut verdict: Verdict,
    repo: Option<&Repo>,
    tell: &dyn Fn(&dyn Display),
) -> Result<(), u8> {
    let report = |finding: &Finding| {
        tell(finding);
        record(call.argv0, call.args, policy, finding, Vec::new());
        if finding.action == Action::Block {
            Err(EXIT_REFUSED)
        } else {
            Ok(())
        }
    };
    let answer = verdict
        .can_be_approved()
        .then(|| ask(call, &verdict))
        .flatten();
    let request = answer.and_then(|answer| answer.apply(&mut verdict));
    if let Some((mut finding, refusal)) =
        Finding::refusing(&verdict, request).zip(verdict.refusals().next())
    {
        if finding.note == Note::Policy
            && refusal.matched.yields_to_scratch()
            && repo.is_some_and(|repo| scratch::might_help(policy, repo))
        {
            finding.note = Note::PolicyInTemporaryFolder;
        }
        return report(&finding);
    }
    if let Some(rejection) = &verdict.rejection {
        tell(&rejection.said.strip_suffix('\n').unwrap_or(&rejection.said));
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
                let leave: String = finding
                    .exceptions
                    .iter()
                    .map(|exception| format!("\n  by the exception for {exception}"))
                    .collect();
                tell(&format_args!(
                    "ai-sandbox: saved: {} [{}]; get it back with: {restore} {}{leave}",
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

/// Uses a grant for a refused command, or else files a request. Without an answer, the refusal simply stands.
fn ask(call: Call, verdict: &Verdict) -> Option<Answer> {
    let rule = verdict.refusals().next()?.matched.rule.id();
    let directory = env::current_dir().unwrap_or_default();
    let exact = [directory.as_os_str()]
        .into_iter()
        .chain(call.args.iter().map(OsString::as_os_str));
    let request = Request::new(
        Source::Shim,
        verdict,
        redact::command_line(call.argv0, call.args, rule),
        exact.map(OsStr::as_encoded_bytes),
    );
    match channel::gateway() {
        Some(gateway) => channel::send_to(&gateway, &Message::Ask(request)).ok()?,
        None => Store::in_folder(&places::state()?).ask(&request, None).ok(),
    }
}

/// Refuses one of ai-sandbox's own commands that is for a person, whatever the policy says. Returns the status to exit with.
pub fn refuse_behind_gate(finding: &Finding, args: &[&str], policy: &Policy) -> u8 {
    say(finding);
    record(
        BINARY.as_ref(),
        &Vec::from_iter(args.iter().map(Into::into)),
        policy,
        finding,
        Vec::new(),
    );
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
    let entry = Entry::new(
        finding,
        argv,
        line(env::current_dir().unwrap_or_default()),
        saved,
    );
    places::own_log(policy)
        .iter()
        .for_each(|path| entry.append_to(path, USUAL_SIZE));
    let _ =
        channel::gateway().map(|gateway| channel::send_to(&gateway, &Message::Log(entry.into())));
}
