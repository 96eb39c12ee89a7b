//! The rules, the tools' grammars and the policy file. Nothing here runs a process.

mod agent;
mod coverage;
pub mod deletions;
pub mod endpoint;
pub mod forge;
pub mod forge_api;
pub mod gh_commands;
pub mod grammar;
pub mod harmless_writes;
pub mod known;
pub mod mcp;
pub mod policy;
pub mod probe;
pub mod release_tools;
mod rule;
mod rules;
mod scene;
mod suggest;
mod target;
mod tool;

pub use agent::{Agent, OTHERS_ASK_FIRST, OTHERS_RUN_UNASKED, SharedBy, SignIn};
pub use rule::{Action, Class, Condition, Rule, Subject, Trigger, Word};
pub use rules::{GROUPS, extends_to, find_rule, rules};
pub use scene::{Example, Scene};
pub use suggest::nearest;
pub use target::Target;
pub use tool::{Program, Tool};
