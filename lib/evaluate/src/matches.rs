//! A rule that matches an operation, before the policy has had its say.

use ai_sandbox_denylist::policy::{OwnRule, PolicyError};
use ai_sandbox_denylist::{Class, Rule, Target, Tool};

use crate::act::Act;
use crate::facts::Extent;
use crate::harm::Harm;
use crate::invocation::Description;
use crate::loss::Loss;
use crate::unknown::Unknown;

/// One rule that matches, or that cannot be ruled out.
#[derive(Debug)]
pub struct Match<'p> {
    pub rule: MatchedRule<'p>,
    /// The tool, if the operation is a command.
    pub tool: Option<Tool>,
    pub subject: Description,
    /// The kinds of write that the operation sends.
    pub acts: Vec<Act>,
    pub evidence: Evidence,
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug)]
pub enum MatchedRule<'p> {
    BuiltIn(&'static Rule),
    /// A `[[deny]]` table of the policy.
    Own(&'p OwnRule),
    /// Stands in for any rule when not even the arguments can be read.
    Unreadable,
}

/// Why a rule counts as matching.
#[derive(Debug)]
pub enum Evidence {
    Harm(Harm),
    Unknown(Unknown),
    /// The rule's regex does not compile. That shows only here, since it is compiled on first need.
    InvalidRule(PolicyError),
}

impl Match<'_> {
    /// The match for a command of `tool` whose arguments cannot be read.
    pub fn unreadable(tool: Tool, why: Unknown) -> Self {
        Self {
            tool: Some(tool),
            ..Self::unreadable_request(format!("this {} command", tool.name()), why)
        }
    }

    /// The match for a request that cannot be read. `subject` is what messages call it.
    pub fn unreadable_request(subject: impl Into<String>, why: Unknown) -> Self {
        Self {
            rule: MatchedRule::Unreadable,
            tool: None,
            subject: Description::of(subject),
            acts: Vec::new(),
            evidence: Evidence::Unknown(why),
            extent: Extent::Unbounded,
        }
    }

    pub fn harm(&self) -> Option<&Harm> {
        match &self.evidence {
            Evidence::Harm(harm) => Some(harm),
            Evidence::Unknown(_) | Evidence::InvalidRule(_) => None,
        }
    }

    pub fn targets(&self) -> &[Target] {
        self.harm().map_or(&[], |harm| &harm.targets)
    }

    pub fn loss(&self) -> Option<&Loss> {
        self.harm()?.loss.as_ref()
    }

    /// Whether the policy's `scratch` could exempt it.
    pub fn yields_to_scratch(&self) -> bool {
        matches!((self.rule, self.tool), (MatchedRule::BuiltIn(rule), Some(tool)) if rule.yields_to_scratch(tool))
    }
}

impl<'p> MatchedRule<'p> {
    pub fn id(self) -> &'p str {
        match self {
            Self::BuiltIn(rule) => rule.id,
            Self::Own(rule) => &rule.id,
            Self::Unreadable => "gate.unreadable",
        }
    }

    pub fn class(self) -> Class {
        match self {
            Self::BuiltIn(rule) => rule.class,
            Self::Own(_) => Class::Policy,
            Self::Unreadable => Class::Guard,
        }
    }
}
