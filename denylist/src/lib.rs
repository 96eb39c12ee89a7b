//! The rules, the tools' grammars and the policy file. Nothing here runs a process.

pub mod endpoint;
pub mod gh_commands;
pub mod grammar;
pub mod known;
pub mod policy;
pub mod probe;
pub mod release_tools;
mod rule;
mod rules;
mod scene;

pub use rule::{Action, Class, Condition, Example, Rule, Tool, Trigger, Word};
pub use rules::{GROUPS, find_rule, rules};
pub use scene::Scene;

/// The candidate that `typo` most resembles, for "did you mean" messages.
pub fn nearest<'a>(typo: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typo = typo.to_lowercase();
    let likeness = |candidate: &str| strsim::normalized_damerau_levenshtein(&typo, candidate);
    candidates
        .into_iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
