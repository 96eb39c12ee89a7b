//! What the rules make of a command.

use std::borrow::Cow;
use std::fmt;

use ai_sandbox_denylist::{Action, Class};
use serde::Serialize;

use crate::git::loss::Loss;

#[derive(Debug, Default)]
pub struct Verdict {
    /// At most one for each rule and effect. Judging stops at the first that blocks.
    pub findings: Vec<Finding>,
    /// Saves that are made without a message.
    pub(crate) precautions: Vec<Finding>,
    pub(crate) rejection: Option<Rejection>,
}

/// How git turned down the dry run of a command. The shim repeats that, and does not run the command:
/// an error message is no proof that the real run would be harmless.
#[derive(Debug)]
pub(crate) struct Rejection {
    pub said: String,
    pub status: u8,
}

/// What ends the message of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    Policy,
    /// The same, with a hint about the policy's `scratch` key.
    PolicyInTemporaryFolder,
    /// A query or a save failed.
    Fault,
}

/// A rule that matched.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub rule: Cow<'static, str>,
    pub class: Class,
    pub action: Action,
    /// Such as "git push --force would overwrite commits on the remote". Safe to print.
    pub reason: String,
    pub instead: Cow<'static, str>,
    #[serde(skip)]
    pub(crate) note: Note,
    /// What has to be saved for the command to run.
    #[serde(skip)]
    pub(crate) loss: Option<Loss>,
}

impl Verdict {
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
    /// The same finding, as the result of a fault and not of what the command would do.
    pub(crate) fn caused_by_fault(self, reason: String) -> Self {
        Self {
            reason,
            instead: "fix that cause and run the command again".into(),
            note: Note::Fault,
            ..self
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
        match self.action {
            Action::Block => write!(
                f,
                "ai-sandbox: blocked: {reason} [{rule}]\n  instead: {instead}\n  {}",
                self.note
            ),
            Action::Save => write!(f, "ai-sandbox: would save first: {reason} [{rule}]"),
            Action::Warn => write!(
                f,
                "ai-sandbox: warning: {reason} [{rule}]\n  instead: {instead}"
            ),
            Action::Allow => write!(f, "ai-sandbox: allowed: {reason} [{rule}]"),
        }
    }
}
