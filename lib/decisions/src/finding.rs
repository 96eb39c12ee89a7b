//! A verdict in words, for the agent, the log and `check`.

use std::borrow::Cow;
use std::fmt;

use ai_sandbox_denylist::policy::Exception;
use ai_sandbox_denylist::{Action, Class, Target};
use ai_sandbox_evaluate::{Decision, Evidence, Leave, MatchedRule, Verdict};
use ai_sandbox_support::StateError;
use ai_sandbox_support::message::{line, word};
use serde::Serialize;

use crate::approval::Answer;
use crate::targets::Refusal;

/// All that the rules say of one command.
#[derive(Debug)]
pub struct Report {
    pub findings: Vec<Finding>,
}

/// What ends the message of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    Policy,
    /// The same, with a hint about the policy's `scratch` key.
    PolicyInTemporaryFolder,
    /// A query or a save failed.
    Fault,
}

/// What a finding has to say about approval.
#[derive(Debug)]
pub enum Offer {
    None,
    /// The id of the request that a refusal has made, or that has been granted.
    Request(String),
    /// Why no request could be filed.
    Failed(StateError),
}

/// A rule that matched.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub rule: String,
    pub class: Class,
    pub action: Action,
    /// What the operation would do, such as "git push --force would overwrite commits on the remote". It is safe to print.
    pub reason: String,
    pub instead: Cow<'static, str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    /// The exceptions that lift the rule, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<String>,
    /// The other rules that refuse the same operation.
    #[serde(skip)]
    pub also: Vec<Refusal>,
    #[serde(skip)]
    pub offer: Offer,
    #[serde(skip)]
    pub note: Note,
}

impl Report {
    pub fn of(verdict: &Verdict) -> Self {
        Self {
            findings: verdict.decisions.iter().map(Finding::of).collect(),
        }
    }

    /// The finding that decides: the first of the strictest.
    pub fn deciding(&self) -> Option<&Finding> {
        self.findings
            .iter()
            .rev()
            .max_by_key(|finding| finding.action)
    }

    pub fn action(&self) -> Action {
        self.deciding()
            .map_or(Action::Allow, |finding| finding.action)
    }
}

impl Finding {
    /// A finding that is not about a rule of the denylist.
    pub fn new(
        rule: &str,
        class: Class,
        action: Action,
        reason: String,
        instead: &'static str,
    ) -> Self {
        Self {
            rule: rule.to_owned(),
            class,
            action,
            reason,
            instead: instead.into(),
            targets: Vec::new(),
            exceptions: Vec::new(),
            also: Vec::new(),
            offer: Offer::None,
            note: Note::Policy,
        }
    }

    /// The finding for a verdict's first refusal, which also lists the others.
    pub(crate) fn refusing(first: &Decision, verdict: &Verdict, offer: Offer) -> Self {
        let mut refusals = Refusal::all_of(verdict).into_iter();
        Self {
            targets: refusals.next().map_or_else(Vec::new, |own| own.targets),
            also: refusals.collect(),
            offer,
            ..Self::of(first)
        }
    }

    pub fn of(decision: &Decision) -> Self {
        let Decision {
            action,
            matched,
            leave,
            is_final: _,
        } = decision;
        let words: Vec<_> = [matched.subject.name.clone()]
            .into_iter()
            .chain(matched.subject.operands.iter().map(word))
            .collect();
        let (subject, harm) = (words.join(" "), matched.harm());
        let (reason, instead) = match matched.rule {
            MatchedRule::BuiltIn(rule) => (
                format!(
                    "{subject} would {}",
                    harm.and_then(|harm| harm.effect.as_deref())
                        .unwrap_or(rule.harm)
                ),
                harm.and_then(|harm| harm.instead.clone())
                    .map_or(rule.instead.into(), Into::into),
            ),
            MatchedRule::Own(rule) => (
                format!("{subject}: {}", line(&rule.reason)),
                line(rule.advice()).into(),
            ),
            MatchedRule::Unreadable if matched.tool.is_none() => (
                String::new(),
                "send it as git, gh or the package manager would, or tell the user".into(),
            ),
            MatchedRule::Unreadable => (String::new(), "write the command out plainly".into()),
        };
        let mut finding = Self {
            instead,
            targets: matched.targets().to_vec(),
            ..Self::new(matched.rule.id(), matched.rule.class(), *action, reason, "")
        };
        match leave {
            Some(Leave::Exceptions(used)) => {
                finding.exceptions = used
                    .iter()
                    .map(|exception| describe_exception(exception))
                    .collect()
            }
            Some(Leave::Approval(id)) => finding.offer = Offer::Request(id.clone()),
            None => {}
        }
        let Evidence::Unknown(why) = &matched.evidence else {
            return finding;
        };
        let reason = format!("{subject} cannot be judged: {}", line(why.to_string()));
        if why.is_fault() {
            finding.caused_by_fault(reason)
        } else {
            Self { reason, ..finding }
        }
    }

    /// The same finding, as the result of a fault and not of what the command would do.
    pub fn caused_by_fault(self, reason: String) -> Self {
        Self {
            reason,
            instead: "fix that cause and run the command again".into(),
            note: Note::Fault,
            ..self
        }
    }

    /// The message once the work has been saved. `restore` is the command that brings it back.
    pub(crate) fn after_save(&self, restore: &str) -> String {
        let Self { reason, rule, .. } = self;
        let exceptions = self.exception_lines();
        let saved = format!("ai-sandbox: saved: {reason} [{rule}]; get it back with: {restore}");
        match self.action {
            Action::Warn => format!("{self}\n{saved}"),
            _ => saved + &exceptions,
        }
    }

    fn exception_lines(&self) -> String {
        let lines = self.exceptions.iter();
        lines
            .map(|exception| format!("\n  by the exception for {exception}"))
            .collect()
    }
}

impl Offer {
    pub(crate) fn id(&self) -> Option<&str> {
        match self {
            Self::Request(id) => Some(id),
            Self::None | Self::Failed(_) => None,
        }
    }
}

impl From<Result<Option<Answer>, StateError>> for Offer {
    fn from(answer: Result<Option<Answer>, StateError>) -> Self {
        match answer {
            Ok(Some(Answer::Waiting(id) | Answer::Granted(id))) => Self::Request(id),
            Ok(None) => Self::None,
            Err(error) => Self::Failed(error),
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const POLICY: &str =
            "This is the sandbox's policy, not a fault. Do not work around it; tell the user.";
        match self {
            Self::Policy => f.write_str(POLICY),
            Self::PolicyInTemporaryFolder => write!(
                f,
                "{POLICY}\n  If this is a throwaway repository, such as a test's, the policy's `scratch` key can exempt its folder."
            ),
            Self::Fault => f.write_str("Something failed, so the gate could not make sure that this is safe. If you cannot fix it, tell the user."),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            rule,
            reason,
            instead,
            ..
        } = self;
        let start = match self.action {
            Action::Block | Action::Ask => "blocked",
            Action::Save => "would save first",
            Action::Warn => "warning",
            Action::Allow => "allowed",
        };
        write!(f, "ai-sandbox: {start}: {reason} [{rule}]")?;
        match (self.action, &self.offer) {
            (Action::Block | Action::Ask, offer) => {
                write!(f, "\n  instead: {instead}\n  {}{offer}", self.note)?;
            }
            (Action::Warn, _) => write!(f, "\n  instead: {instead}")?,
            (Action::Allow, Offer::Request(id)) => write!(f, "\n  by approval {id}")?,
            (Action::Allow | Action::Save, _) => {}
        }
        f.write_str(&self.exception_lines())
    }
}

/// The last line of a refusal, if it has one about approval.
impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Request(id) => write!(
                f,
                "\n  To allow it once, the user can run this outside the sandbox: ai-sandbox approve {id}"
            ),
            Self::Failed(error) => write!(f, "\n  No request for approval could be filed: {error}"),
        }
    }
}

/// An exception in words, such as `ref 'agent/*', until 2027-03-01: Agents clean up their own branches.`
pub fn describe_exception(exception: &Exception) -> String {
    let limits: Vec<_> = exception
        .patterns()
        .map(|(key, pattern)| format!("{key} {}", word(pattern)))
        .collect();
    let until = exception
        .until
        .map(|day| format!(", until {day}"))
        .unwrap_or_default();
    let reason = exception
        .reason
        .as_ref()
        .map(|reason| format!(": {}", line(reason)))
        .unwrap_or_default();
    format!("{}{until}{reason}", limits.join(" and "))
}
