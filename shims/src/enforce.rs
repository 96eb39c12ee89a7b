//! A shim's part in enforcing a verdict: where it asks, saves and logs.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;

use ai_sandbox_decisions::approval::{Answer, Request, Retry, Source, Store};
use ai_sandbox_decisions::channel::{self, Message};
use ai_sandbox_decisions::log::{Entry, Origin, USUAL_SIZE, current_run};
use ai_sandbox_decisions::{Finding, Layer, NotSaved, Note, Saved, Stop, places};
use ai_sandbox_denylist::Program;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Decision, Verdict};
use ai_sandbox_git::Repo;
use ai_sandbox_git::saved::{self, SaveError};
use ai_sandbox_support::StateError;
use ai_sandbox_support::message::line;

use crate::call::Call;
use crate::gate::BINARY;
use crate::git::loss::MOVE_REPOSITORY;
use crate::git::scratch;
use crate::output::{EXIT_REFUSED, say};
use crate::redact;

/// A command whose verdict is being enforced.
struct Judged<'a> {
    call: Call<'a>,
    policy: &'a Policy,
    repo: Option<&'a Repo<'a>>,
}

/// Enforces a verdict, and gives its messages to `tell`. Fails with the status to exit with if the command may not run.
pub(crate) fn enforce(
    call: Call,
    policy: &Policy,
    mut verdict: Verdict,
    repo: Option<&Repo>,
    tell: &dyn Fn(&dyn Display),
) -> Result<(), u8> {
    match ai_sandbox_decisions::enforce(&mut verdict, &Judged { call, policy, repo }) {
        Ok(messages) => {
            for message in messages {
                tell(&message);
            }
            Ok(())
        }
        Err(Stop::Refused(finding)) => {
            tell(&finding);
            Err(EXIT_REFUSED)
        }
        Err(Stop::Rejected(rejection)) => {
            tell(&rejection.said.strip_suffix('\n').unwrap_or(&rejection.said));
            Err(rejection.status)
        }
    }
}

/// A refused command in the current directory, as a person is asked to approve it.
pub(crate) fn request_for(call: Call, verdict: &Verdict) -> Request {
    let Call { argv0, args, .. } = call;
    let rules = verdict.refusals().map(|refusal| refusal.matched.rule.id());
    let words = redact::for_approval(argv0, args, &Vec::from_iter(rules));
    let directory = env::current_dir().unwrap_or_default().into_os_string();
    let mut retry = None;
    if let (Some((program, shown)), Some(directory)) = (words.split_first(), directory.to_str())
        && Program::named(program.as_ref()) == Some(call.program)
        && shown.iter().map(OsStr::new).eq(args)
    {
        let directory = directory.to_owned();
        retry = Some(Retry::Command { directory });
    }
    let exact = [&directory].into_iter().chain(args);
    let exact = exact.map(|part| part.as_encoded_bytes());
    Request::new(Source::Shim, verdict, words, exact, retry)
}

impl Judged<'_> {
    fn save_in_repository(&self, loss: &Loss, reason: &str) -> Result<Saved, SaveError> {
        let repo = self.repo.ok_or(SaveError::NoRepository)?;
        Ok(Saved {
            command: saved::restore_command(repo)?,
            names: saved::save(repo, loss, reason)?,
        })
    }
}

impl Layer for Judged<'_> {
    fn ask(&self, verdict: &Verdict) -> Result<Option<Answer>, StateError> {
        let request = request_for(self.call, verdict);
        if let Some(gateway) = channel::gateway() {
            // If the gateway does not answer, the refusal simply stands.
            return Ok(channel::send_to(&gateway, &Message::Ask(request)).unwrap_or_default());
        }
        match places::state() {
            Some(folder) => Store::in_folder(&folder).ask(&request, None).map(Some),
            None => Ok(None),
        }
    }

    fn save(&self, loss: &Loss, reason: &str) -> Result<Saved, NotSaved> {
        self.save_in_repository(loss, reason)
            .map_err(|cause| NotSaved {
                cause: cause.to_string(),
                action: self.policy.refusal(),
                instead: match cause {
                    SaveError::NestedRepository(_) => Some(MOVE_REPOSITORY),
                    _ => None,
                },
            })
    }

    fn log(&self, finding: &Finding, saved: Vec<String>) {
        log(self.call.argv0, self.call.args, self.policy, finding, saved);
    }

    fn note(&self, refusal: &Decision) -> Note {
        let is_temporary = |repo| scratch::might_help(self.policy, repo);
        if refusal.matched.yields_to_scratch() && self.repo.is_some_and(is_temporary) {
            Note::PolicyInTemporaryFolder
        } else {
            Note::Policy
        }
    }
}

/// Refuses one of ai-sandbox's own commands that is for a person, whatever the policy says. Returns the status to exit with.
pub fn refuse_behind_gate(finding: &Finding, args: &[&str], policy: &Policy) -> u8 {
    say(finding);
    let args: Vec<_> = args.iter().map(Into::into).collect();
    log(BINARY.as_ref(), &args, policy, finding, Vec::new());
    EXIT_REFUSED
}

/// Adds a finding about a command to the user's log, and to that of the sandbox's gateway.
pub fn log(
    program: &OsStr,
    args: &[OsString],
    policy: &Policy,
    finding: &Finding,
    saved: Vec<String>,
) {
    let argv = redact::for_log(program, args, &finding.rule);
    let directory = env::current_dir().unwrap_or_default();
    let project = directory
        .ancestors()
        .find(|folder| folder.join(".git").exists());
    let mut entry = Entry::new(finding, argv, line(&directory), saved);
    entry.origin = Origin::here(&line(project.unwrap_or(&directory)), &current_run());
    if let Some(path) = places::own_log(policy) {
        entry.append_to(&path, USUAL_SIZE);
    }
    if let Some(gateway) = channel::gateway() {
        let _ = channel::send_to(&gateway, &Message::Log(entry.into()));
    }
}
