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
    /// Work that only a concurrent command could lose. It is saved without a word.
    pub(crate) precautions: Vec<(String, Loss)>,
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
    /// For the operator.
    #[serde(skip)]
    pub(crate) hint: Option<&'static str>,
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
                "ai-sandbox: blocked: {reason} [{rule}]\n  instead: {instead}\n  \
                 This is the sandbox's policy, not a fault. Do not work around it; tell the user.{}",
                self.hint
                    .map(|hint| format!("\n  {hint}"))
                    .unwrap_or_default()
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
