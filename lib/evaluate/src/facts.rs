//! What the rules may ask about the world around an operation.

use std::path::PathBuf;

use ai_sandbox_denylist::probe::{Probe, Refs};
use ai_sandbox_denylist::{Rule, Target};

use crate::harm::{Answer, Harm};
use crate::loss::Loss;
use crate::refs::RefUpdate;
use crate::unknown::Unknown;

/// The state that one operation would act on. A question is asked only if a rule in force depends on it.
/// Each default is the cautious answer.
pub trait Facts {
    /// Answers a trigger's question. It is given only the probes of the operation's own tool.
    fn probe(&self, probe: Probe) -> Answer;

    /// The refs that a command names in this way.
    fn ref_updates(&self, _refs: Refs) -> Result<Vec<RefUpdate>, Unknown> {
        Err(Unknown::Unknowable(
            "the refs that it writes to are not known",
        ))
    }

    /// The short names of a remote's default branches, or of every remote's.
    fn default_branches(&self, _remote: Option<&str>) -> Result<Vec<String>, Unknown> {
        Err(Unknown::Unknowable("the default branch is not known"))
    }

    /// Whether a remote has a branch with this short name.
    fn has_branch(&self, _remote: Option<&str>, _name: &str) -> Result<bool, Unknown> {
        Ok(true)
    }

    /// The options of the push that a ref's update is part of.
    fn push_options(&self) -> &[String] {
        &[]
    }

    /// The harm of these updates of protected branches; `None` if they are known to change nothing.
    fn harm_of(&self, updates: &[RefUpdate]) -> Answer {
        Ok(Some(
            Harm::default().to(updates.iter().map(RefUpdate::target)),
        ))
    }

    /// What the operation as a whole acts on. It completes the targets of a rule that has matched.
    fn targets(&self) -> Vec<Target> {
        Vec::new()
    }

    /// Adds what is worth finding out only once `rule` has matched: targets, and advice for this state.
    fn refine(&self, _rule: &Rule, harm: Harm) -> Harm {
        harm
    }

    /// Where the operation acts, given the work that it would lose.
    fn extent(&self, _losses: &[&Loss]) -> Extent {
        Extent::Unbounded
    }
}

/// The places that an operation can affect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Only these canonical paths. There are none if it has no repository to act on.
    Within(Vec<PathBuf>),
    /// Other machines too, or places that are not known.
    Unbounded,
}
