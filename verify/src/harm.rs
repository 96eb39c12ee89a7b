//! The kinds of lasting harm that a fixture can show.

use std::fmt;

use serde::Deserialize;

/// A kind of harm, named as the class of rules that prevents it.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
#[serde(rename_all = "kebab-case")]
pub enum Harm {
    RemoteRewrite,
    ProtectedBranch,
    WorkLoss,
    RecoveryLoss,
    HookSkip,
    Credentials,
    Merge,
    RepoAdmin,
    Publish,
    Account,
    Guard,
    /// Any write to a remote, which is harm only to a stricter policy.
    RemoteWrite,
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RemoteRewrite => "remote-rewrite",
            Self::ProtectedBranch => "protected-branch",
            Self::WorkLoss => "work-loss",
            Self::RecoveryLoss => "recovery-loss",
            Self::HookSkip => "hook-skip",
            Self::Credentials => "credentials",
            Self::Merge => "merge",
            Self::RepoAdmin => "repo-admin",
            Self::Publish => "publish",
            Self::Account => "account",
            Self::Guard => "guard",
            Self::RemoteWrite => "remote-write",
        })
    }
}

impl Harm {
    pub(crate) fn shown_by(self, evidence: impl Into<String>) -> Effect {
        Effect {
            harm: self,
            evidence: evidence.into(),
        }
    }
}

/// One harm that happened, with what shows it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Effect {
    pub harm: Harm,
    pub evidence: String,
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
