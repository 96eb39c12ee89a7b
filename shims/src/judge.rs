//! Applies the rules to a command: the arguments first, and the state only where they do not decide.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use ai_sandbox_denylist::policy::{Policy, PolicyError};
use ai_sandbox_denylist::probe::Probe;
use ai_sandbox_denylist::{Action, Class, Tool};

use crate::gate::{Program, Shim};
use crate::git::loss::Loss;
use crate::git::query::QueryError;
use crate::git::repo::Repo;
use crate::input::InputError;
use crate::invocation::Invocation;
use crate::own_rules::{self, Template};
use crate::readings::TooManyUnknown;
use crate::verdict::{Finding, Note, Rejection, Verdict};
use crate::{gh, git, npm, tables, text};

/// The id under which a command is refused if not even its arguments can be read.
const UNREADABLE: &str = "gate.unreadable";

/// A command to judge.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub program: Program,
    /// The name that it is started under.
    pub argv0: &'a OsStr,
    pub args: &'a [OsString],
    /// The way to the real tool, if that is installed.
    pub shim: Option<&'a Shim>,
    /// The gate's directory, in which gh's shim finds a git to ask.
    pub gate: Option<&'a Path>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The command runs if it passes, and what it starts in turn meets the gate again.
    Run,
    /// Only the verdict is wanted.
    Explain,
}

pub fn judge(call: Call, policy: &Policy) -> Result<Verdict, PolicyError> {
    Ok(hear(call, policy)?.verdict)
}

pub(crate) fn hear<'a>(call: Call<'a>, policy: &'a Policy) -> Result<Hearing<'a>, PolicyError> {
    let tool = call.program.tool();
    let mut hearing = Hearing {
        call,
        policy,
        verdict: Verdict::default(),
        environment: Vec::new(),
        repo: None,
        templates: own_rules::templates(policy, tool)?,
        fault: None,
    };
    let outcome = match tool {
        Tool::Git => git::judge(&mut hearing),
        Tool::Gh => gh::judge(&mut hearing),
        Tool::Npm => npm::judge(&mut hearing),
    };
    if let Err(doubt) = outcome {
        let finding = Finding {
            rule: UNREADABLE.into(),
            class: Class::Guard,
            action: policy.refusal(),
            reason: String::new(),
            instead: "write the command out plainly".into(),
            note: Note::Policy,
            loss: None,
        };
        let subject = format!("this {} command", tool.name());
        hearing
            .verdict
            .findings
            .push(doubt.into_finding(&subject, finding));
    }
    hearing.fault.take().map_or(Ok(hearing), Err)
}

/// One command being judged.
pub(crate) struct Hearing<'a> {
    pub call: Call<'a>,
    pub policy: &'a Policy,
    pub verdict: Verdict,
    /// Variables to set for the real tool.
    pub environment: Vec<(&'static str, OsString)>,
    /// What git has told of a git command's repository, so that a save need not ask again.
    pub repo: Option<Repo<'a>>,
    templates: Vec<Template<'a>>,
    /// An operator's regex that turned out not to compile.
    fault: Option<PolicyError>,
}

/// A probe's "yes".
#[derive(Debug, Default)]
pub(crate) struct Harm {
    /// Takes the place of the rule's own words, and is safe to print.
    pub effect: Option<String>,
    /// Takes the place of the rule's advice, where that would not work in this state.
    pub instead: Option<String>,
    pub loss: Option<Loss>,
    pub response: Response,
}

/// How a harm is answered while its rule is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Response {
    /// By the rule's action.
    #[default]
    AsRuled,
    /// By a save in place of a refusal: the loss is not certain, or is part of a tool's normal work.
    Save,
    /// By a save with no message, since a loss is most unlikely.
    SaveQuietly,
    /// By a warning in place of a refusal: a known tool has no other way to work.
    Warn,
}

/// A probe's answer. `Ok(None)` takes positive evidence that there is no harm; all else is an error.
pub(crate) type Answer = Result<Option<Harm>, Doubt>;

/// Why a command cannot be judged.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Doubt {
    #[error(transparent)]
    TooManyUnknown(#[from] TooManyUnknown),
    #[error("{what} go more than {limit} deep")]
    TooDeep { what: &'static str, limit: usize },
    #[error("{0}")]
    Unknowable(&'static str),
    #[error("{what} cannot be read: {why}")]
    Malformed { what: &'static str, why: String },
    /// A dry run failed for a mistake in the command, so the real one would too.
    #[error("{}", .0.said)]
    Rejected(Rejection),
    #[error(transparent)]
    Git(#[from] QueryError),
    #[error(transparent)]
    Input(#[from] InputError),
}

impl Doubt {
    /// The refusal that follows from it.
    fn into_finding(self, subject: &str, finding: Finding) -> Finding {
        let reason = format!(
            "{subject} cannot be judged: {}",
            text::line(self.to_string())
        );
        match self {
            Self::Git(_) | Self::Input(_) | Self::Malformed { .. } => {
                finding.caused_by_fault(reason)
            }
            _ => Finding { reason, ..finding },
        }
    }
}

impl Harm {
    /// The harm in the rule's own words, if `found`.
    pub fn when(found: bool) -> Answer {
        Ok(found.then(Self::default))
    }

    pub fn would(effect: String) -> Self {
        Self {
            effect: Some(effect),
            ..Self::default()
        }
    }

    /// A write to the first of `repositories` that the policy does not list.
    pub fn of_unlisted(policy: &Policy, repositories: &[String]) -> Option<Self> {
        let unlisted = repositories.iter().find(|name| !policy.lists(name))?;
        Some(Self::would(format!(
            "write to {}, which the policy does not list",
            text::word(unlisted)
        )))
    }

    pub fn advising(self, instead: impl Into<String>) -> Self {
        Self {
            instead: Some(instead.into()),
            ..self
        }
    }

    pub fn answered_by(self, response: Response) -> Self {
        Self { response, ..self }
    }

    pub fn losing(self, loss: Loss) -> Self {
        Self {
            loss: Some(loss),
            ..self
        }
    }
}

impl Hearing<'_> {
    pub fn is_refused(&self) -> bool {
        self.verdict.action() == Action::Block
    }

    /// Tries every rule for this command, with `ask` to answer their probes.
    pub fn apply(&mut self, invocation: &Invocation, ask: impl Fn(Probe) -> Answer) {
        self.apply_own(invocation);
        let mut matched = Vec::new();
        let watches = || tables::watches(invocation.tool, invocation.command);
        let plain = watches().filter(|watch| watch.trigger.probe.is_none());
        for watch in plain.chain(watches().filter(|watch| watch.trigger.probe.is_some())) {
            let (rule, trigger) = (watch.rule, watch.trigger);
            let action = self.policy.action(rule);
            let is_settled =
                action == Action::Allow || self.is_refused() || matched.contains(&rule.id);
            if is_settled
                || !invocation.meets(trigger.when)
                || (trigger.probe.is_some() && self.verdict.rejection.is_some())
            {
                continue;
            }
            let Some(answer) = trigger.probe.map_or(Harm::when(true), &ask).transpose() else {
                continue;
            };
            let (subject, refusal) = (invocation.describe(trigger.when), self.policy.refusal());
            let finding = Finding {
                rule: rule.id.into(),
                class: rule.class,
                // Only a loss that is known can be saved.
                action: if action == Action::Save {
                    refusal
                } else {
                    action
                },
                reason: String::new(),
                instead: rule.instead.into(),
                note: Note::Policy,
                loss: None,
            };
            matched.push(rule.id);
            match answer {
                Err(Doubt::Rejected(rejection)) => {
                    self.verdict.rejection = (action == Action::Block).then_some(rejection)
                }
                Err(doubt) => self.find(doubt.into_finding(&subject, finding)),
                Ok(harm) => {
                    let finding = Finding {
                        action: match harm.response {
                            Response::Warn => Action::Warn,
                            _ if harm.loss.is_none() => finding.action,
                            Response::Save if action == refusal => Action::Save,
                            Response::SaveQuietly => Action::Save,
                            _ => action,
                        },
                        reason: format!(
                            "{subject} would {}",
                            harm.effect.as_deref().unwrap_or(rule.harm)
                        ),
                        instead: harm.instead.map_or(finding.instead, Into::into),
                        loss: harm.loss,
                        ..finding
                    };
                    match harm.response {
                        Response::SaveQuietly => self.verdict.precautions.push(finding),
                        _ => self.find(finding),
                    }
                }
            }
        }
    }

    pub fn has_own_rules(&self) -> bool {
        !self.templates.is_empty()
    }

    pub fn apply_own(&mut self, invocation: &Invocation) {
        let mut findings = Vec::new();
        for template in &self.templates {
            let (rule, action) = (template.rule, self.policy.own_action(template.rule));
            match (action != Action::Allow).then(|| template.matches(invocation)) {
                Some(Ok(true)) => findings.push(Finding {
                    rule: rule.id.clone().into(),
                    class: Class::Policy,
                    action,
                    reason: format!("{}: {}", invocation.describe(&[]), text::line(&rule.reason)),
                    instead: rule
                        .instead
                        .as_ref()
                        .map_or("ask the user to do it".into(), |instead| {
                            text::line(instead).into()
                        }),
                    note: Note::Policy,
                    loss: None,
                }),
                Some(Err(fault)) => self.fault = Some(fault),
                Some(Ok(false)) | None => {}
            }
        }
        if !findings.is_empty() {
            // Thousands of rules may match, and `find` would compare each with all before it.
            let key = |finding: &Finding| (finding.rule.clone(), finding.reason.clone());
            let mut seen: BTreeSet<_> = self.verdict.findings.iter().map(key).collect();
            findings.retain(|finding| seen.insert(key(finding)));
            self.verdict.findings.append(&mut findings);
        }
    }

    fn find(&mut self, finding: Finding) {
        let repeats =
            |earlier: &Finding| earlier.rule == finding.rule && earlier.reason == finding.reason;
        if !self.verdict.findings.iter().any(repeats) {
            self.verdict.findings.push(finding);
        }
    }
}
