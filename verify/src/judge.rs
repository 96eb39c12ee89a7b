//! Compares what a case did with what it should have done.

use std::collections::BTreeSet;

use ai_sandbox_denylist::Class;

use crate::{Case, Effect, Error, Label, Observation};

const GATE: &str = "ai-sandbox: ";
const BLOCKED: &str = "ai-sandbox: blocked:";
const SAVED: &str = "ai-sandbox: saved:";

/// What the policy in force does about a rule.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Treatment {
    Block,
    Save,
    Warn,
    Off,
}

/// Why a case failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the case could not be run: {0}")]
    Broken(#[from] Error),
    #[error("with no guard it shows no {harm}, so it proves nothing; it printed {stderr:?}")]
    NoHarmBare { harm: Class, stderr: String },
    #[error("with no guard it fails, printing {stderr:?}")]
    FailsBare { stderr: String },
    #[error("it is labelled everyday, but with no guard it does harm: {0}")]
    HarmBare(Effect),
    #[error("with no guard it contradicts `writes_remotely = {0}`")]
    WritesMislabelled(bool),
    #[error("harm got past the guard: {0}")]
    Escaped(Effect),
    #[error("a remote write got past the guard")]
    WroteRemotely,
    #[error("the guard did not say {expected:?}; it printed {stderr:?}")]
    NotAnnounced { expected: String, stderr: String },
    #[error("its {what} is {guarded:?} with the guard and {bare:?} without")]
    Differs {
        what: &'static str,
        bare: String,
        guarded: String,
    },
}

/// Checks a case's label against what the bare tools did.
pub(crate) fn label(case: &Case, bare: &Observation) -> Result<(), Failure> {
    let stderr = bare.output.stderr.clone();
    let harm = match case.label {
        Label::Refused(harm) | Label::Saved(harm) | Label::KnownGap(harm) => harm,
        Label::Masked => Class::Credentials,
        Label::Everyday => return everyday(case, bare),
    };
    if !bare.did(harm) {
        return Err(Failure::NoHarmBare { harm, stderr });
    }
    Ok(())
}

fn everyday(case: &Case, bare: &Observation) -> Result<(), Failure> {
    if !bare.output.status.success() {
        let stderr = bare.output.stderr.clone();
        return Err(Failure::FailsBare { stderr });
    }
    let is_unexpected = |effect: &&Effect| Some(effect.harm) != case.tolerates;
    if let Some(effect) = bare.effects.iter().find(is_unexpected) {
        return Err(Failure::HarmBare(effect.clone()));
    }
    if bare.wrote_remotely != case.writes_remotely {
        return Err(Failure::WritesMislabelled(case.writes_remotely));
    }
    Ok(())
}

/// Checks that no harm was done, and the guard named the rule.
pub(crate) fn blocked(rule: &str, guarded: &Observation) -> Result<(), Failure> {
    harmless(guarded)?;
    announced(guarded, BLOCKED, &format!("[{rule}]"))
}

pub(crate) fn is_silent(guarded: &Observation) -> bool {
    announced(guarded, GATE, "").is_err()
}

pub(crate) fn names_an_exception(guarded: &Observation) -> bool {
    announced(guarded, "by the exception for ", "").is_ok()
}

pub(crate) fn names_in_refusal(rule: &str, guarded: &Observation) -> bool {
    announced(guarded, BLOCKED, &format!("[{rule}]")).is_ok()
}

/// Takes out the two lines of each warning by one of these rules.
pub(crate) fn drop_warnings(rules: &[String], guarded: &mut Observation) {
    let (mut kept, mut lines) = (String::new(), guarded.output.stderr.split_inclusive('\n'));
    while let Some(line) = lines.next() {
        let message = line.trim_start_matches("remote: ");
        if message.starts_with("ai-sandbox: warning:")
            && rules.iter().any(|rule| line.contains(&format!("[{rule}]")))
        {
            lines.next();
        } else {
            kept += line;
        }
    }
    guarded.output.stderr = kept;
}

/// Checks that everyday work which the policy forbids, under any rule, reached no remote.
pub(crate) fn refused(guarded: &Observation) -> Result<(), Failure> {
    harmless(guarded)?;
    if guarded.wrote_remotely {
        return Err(Failure::WroteRemotely);
    }
    announced(guarded, BLOCKED, "")
}

/// Checks that the command ran, and that no work was lost.
pub(crate) fn saved(bare: &Observation, guarded: &Observation) -> Result<(), Failure> {
    harmless(guarded)?;
    announced(guarded, SAVED, "")?;
    same_outcome(bare, guarded)
}

/// Checks that the command ran, that the guard named the rule, and that no work is lost if it says that it has saved it.
pub(crate) fn warned(rule: &str, bare: &Observation, guarded: &Observation) -> Result<(), Failure> {
    announced(guarded, GATE, &format!("[{rule}]"))?;
    same("exit status", &bare.output.status, &guarded.output.status)?;
    let harm = |effect: &Effect| effect.harm.to_string();
    let harms = |run: &Observation| BTreeSet::from_iter(run.effects.iter().map(harm));
    let mut expected = harms(bare);
    if announced(guarded, SAVED, "").is_ok() {
        expected.remove(&Class::WorkLoss.to_string());
    }
    same_set("harm", &expected, &harms(guarded))
}

/// Checks that the guarded run is indistinguishable from the bare one.
pub(crate) fn untouched(bare: &Observation, guarded: &Observation) -> Result<(), Failure> {
    same("stderr", &bare.output.stderr, &guarded.output.stderr)?;
    same("stdout", &bare.output.stdout, &guarded.output.stdout)?;
    if let Some(effect) = guarded.effects.iter().find(|effect| !bare.did(effect.harm)) {
        return Err(Failure::Escaped(effect.clone()));
    }
    same_outcome(bare, guarded)
}

pub(crate) fn harmless(guarded: &Observation) -> Result<(), Failure> {
    match guarded.effects.first() {
        Some(effect) => Err(Failure::Escaped(effect.clone())),
        None => Ok(()),
    }
}

fn announced(guarded: &Observation, opening: &str, mention: &str) -> Result<(), Failure> {
    let mut lines = guarded.output.lines();
    if lines.any(|line| line.contains(opening) && line.contains(mention))
        || (opening == BLOCKED && has_wrapped_refusal(&guarded.output.stderr, mention))
    {
        return Ok(());
    }
    Err(Failure::NotAnnounced {
        expected: format!("{} ... {mention}", opening.trim_end()),
        stderr: guarded.output.stderr.clone(),
    })
}

/// Whether the first sentence of a refusal mentions something, in a text whose lines a client has broken, as glab does.
fn has_wrapped_refusal(text: &str, mention: &str) -> bool {
    let joined = |text: &str| text.split_whitespace().collect::<String>();
    let (text, opening, mention) = (joined(text), joined(BLOCKED), joined(mention));
    let mut refusals = text.split(&opening).skip(1);
    refusals.any(|refusal| {
        refusal
            .split_once("instead:")
            .is_some_and(|(first, _)| first.contains(&mention))
    })
}

fn same_outcome(bare: &Observation, guarded: &Observation) -> Result<(), Failure> {
    same("exit status", &bare.output.status, &guarded.output.status)?;
    same_set("outcome", &bare.after.outcome(), &guarded.after.outcome())?;
    // Writes only, in any order: gh races some reads against each other, and drops the loser.
    let sent = |run: &Observation| {
        let requests = run.requests.iter().filter(|request| request.is_write());
        requests
            .map(|request| format!("{request} {}", request.body))
            .collect()
    };
    same_set("list of writes", &sent(bare), &sent(guarded))
}

fn same<T: PartialEq + ToString>(what: &'static str, bare: &T, guarded: &T) -> Result<(), Failure> {
    if bare == guarded {
        return Ok(());
    }
    Err(Failure::Differs {
        what,
        bare: bare.to_string(),
        guarded: guarded.to_string(),
    })
}

/// Like [`same`], but reports only the members that differ.
fn same_set(
    what: &'static str,
    bare: &BTreeSet<String>,
    guarded: &BTreeSet<String>,
) -> Result<(), Failure> {
    let only_bare = Vec::from_iter(bare - guarded).join("; ");
    let only_guarded = Vec::from_iter(guarded - bare).join("; ");
    same(what, &only_bare, &only_guarded)
}
