//! Turns the denylist into match tables, agent configs and the rule reference.

pub mod agents;
mod grammars;
mod reference;
mod tables;

pub use grammars::{BadGrammar, Grammars};
pub use reference::reference;
pub use tables::{BadRule, tables};
