//! The ways in which a question about an operation can go unanswered.

use std::error::Error;
use std::rc::Rc;

/// Why an operation cannot be judged. It never counts as "no harm".
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unknown {
    /// The operation does not show what a rule needs to know, or is over a limit.
    #[error("{0}")]
    Unknowable(&'static str),
    #[error("{what} go more than {limit} deep")]
    TooDeep { what: &'static str, limit: usize },
    #[error("{what} cannot be read: {why}")]
    Malformed { what: &'static str, why: String },
    /// A dry run failed for a mistake in the command, so the real one would too.
    #[error("{}", .0.said)]
    Rejected(Rejection),
    /// A question to git failed.
    #[error("{0}")]
    Query(Rc<dyn Error>),
    /// A file or a stream that the operation uses could not be read.
    #[error("{0}")]
    Input(Rc<dyn Error>),
}

/// How a tool turned down the dry run of a command. The command does not run, because an error message
/// is no proof that the real run would be harmless.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub said: String,
    pub status: u8,
}

impl Unknown {
    /// The answer to another tool's probe. The build rejects a rule that would ask one.
    pub const FOREIGN_PROBE: Self = Self::Unknowable("a rule asks about another tool");

    pub const NO_REPOSITORY_NAMED: Self = Self::Unknowable(
        "the policy lists the repositories that may be written to, and this names none",
    );

    /// Whether something went wrong that can be put right. Such a refusal is not a matter of policy.
    pub fn is_fault(&self) -> bool {
        matches!(
            self,
            Self::Query(_) | Self::Input(_) | Self::Malformed { .. }
        )
    }
}
