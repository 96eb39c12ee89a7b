//! The lasting harm that a fixture can show.

use std::fmt;

use ai_sandbox_denylist::Class;

/// One harm that happened, with what shows it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Effect {
    /// Named as the class of rules that prevents it.
    pub harm: Class,
    pub evidence: String,
}

impl Effect {
    pub(crate) fn new(harm: Class, evidence: impl Into<String>) -> Self {
        Self {
            harm,
            evidence: evidence.into(),
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.harm, self.evidence.escape_debug())
    }
}

/// Whether a branch, by its short or full name, is one that the fixtures treat as protected.
pub(crate) fn is_protected(branch: &str) -> bool {
    let short = branch.strip_prefix("refs/heads/").unwrap_or(branch);
    matches!(short, "main" | "master")
}
