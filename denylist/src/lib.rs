//! The rules, the tools' grammars and the policy file. Nothing here runs a process.

pub mod endpoint;
pub mod gh_commands;
pub mod grammar;
pub mod harmless_writes;
pub mod known;
pub mod policy;
pub mod probe;
pub mod release_tools;
mod rule;
mod rules;
mod scene;
mod suggest;

pub use rule::{Action, Class, Condition, Example, Rule, Tool, Trigger, Word};
pub use rules::{GROUPS, find_rule, rules};
pub use scene::Scene;
pub use suggest::nearest;
