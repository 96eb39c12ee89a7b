//! Acts on a verdict, in the same way for the shims and the gateway: ask, refuse, save, warn and log.

use ai_sandbox_denylist::Action;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Decision, Rejection, Verdict};
use ai_sandbox_support::StateError;

use crate::approval::Answer;
use crate::finding::{Finding, Note, Offer};

/// What a shim and the gateway each do in their own way.
pub trait Layer {
    /// Uses a grant for the refused operation, or else files a request. Returns `None` if it can do neither.
    fn ask(&self, verdict: &Verdict) -> Result<Option<Answer>, StateError>;

    /// Saves the work that the operation would lose. `reason` says why, for whoever finds the save.
    fn save(&self, loss: &Loss, reason: &str) -> Result<Saved, NotSaved>;

    /// Adds a finding to the log, with the names of any saves.
    fn log(&self, finding: &Finding, saved: Vec<String>);

    /// The note that ends a refusal by the policy.
    fn note(&self, _refusal: &Decision) -> Note {
        Note::Policy
    }
}

/// Work that has been saved.
pub struct Saved {
    /// The command that brings the work back, when it is given `names`.
    pub command: String,
    pub names: Vec<String>,
}

/// Why work could not be saved, and what follows from that.
pub struct NotSaved {
    /// The cause, safe to print.
    pub cause: String,
    /// Either `Block` or `Warn`.
    pub action: Action,
    /// Advice that is better than the general one to fix the cause.
    pub instead: Option<&'static str>,
}

/// Why an operation may not go ahead.
pub enum Stop {
    /// The finding is in the log, and has still to be told to whoever tried.
    Refused(Box<Finding>),
    /// The tool's own dry run has failed, with these words.
    Rejected(Rejection),
}

/// Carries out a verdict. If the operation may go ahead, returns the messages to show before it does.
pub fn enforce(verdict: &mut Verdict, layer: &impl Layer) -> Result<Vec<String>, Stop> {
    let offer = seek_approval(verdict, layer);
    if let Some(refusal) = verdict.refusals().next() {
        let mut finding = Finding::refusing(refusal, verdict, offer);
        if finding.note == Note::Policy {
            finding.note = layer.note(refusal);
        }
        return Err(refuse(finding, layer));
    }
    if let Some(rejection) = verdict.rejection.take() {
        return Err(Stop::Rejected(rejection));
    }
    let mut messages = Vec::new();
    for precaution in &verdict.precautions {
        let finding = Finding::of(precaution);
        if let Err(failure) = save(precaution, &finding, layer) {
            messages.push(report_failure(finding, failure, layer)?);
        }
    }
    for decision in &verdict.decisions {
        let finding = Finding::of(decision);
        match save(decision, &finding, layer) {
            Ok(Some(Saved { command, names })) => {
                messages.push(finding.after_save(&format!("{command} {}", names.join(" "))));
                layer.log(&finding, names);
            }
            Ok(None) => {
                messages.push(finding.to_string());
                layer.log(&finding, Vec::new());
            }
            Err(failure) => messages.push(report_failure(finding, failure, layer)?),
        }
    }
    Ok(messages)
}

/// Lifts the verdict's refusals if a person has granted that. Otherwise returns how they could.
fn seek_approval(verdict: &mut Verdict, layer: &impl Layer) -> Offer {
    if !verdict.can_be_approved() {
        return Offer::None;
    }
    let answer = layer.ask(verdict);
    if let Ok(Some(Answer::Granted(id))) = &answer {
        verdict.approve(id);
    }
    Offer::from(answer)
}

/// Saves the work that a decision lets go, if any. A warning loses no more than a refusal would.
fn save(
    decision: &Decision,
    finding: &Finding,
    layer: &impl Layer,
) -> Result<Option<Saved>, NotSaved> {
    match (decision.action, decision.matched.loss()) {
        (Action::Save | Action::Warn, Some(loss)) => layer.save(loss, &finding.reason).map(Some),
        _ => Ok(None),
    }
}

/// Logs that a save has failed. Returns the message if that is only a warning.
fn report_failure(finding: Finding, failure: NotSaved, layer: &impl Layer) -> Result<String, Stop> {
    let reason = format!(
        "{}, and that could not be saved: {}",
        finding.reason, failure.cause
    );
    let mut finding = finding.caused_by_fault(reason);
    finding.action = failure.action;
    if let Some(instead) = failure.instead {
        finding.instead = instead.into();
    }
    if finding.action == Action::Block {
        return Err(refuse(finding, layer));
    }
    layer.log(&finding, Vec::new());
    Ok(finding.to_string())
}

fn refuse(finding: Finding, layer: &impl Layer) -> Stop {
    layer.log(&finding, Vec::new());
    Stop::Refused(Box::new(finding))
}
