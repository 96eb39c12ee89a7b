//! Evaluation: an operation, facts about the world and a policy go in, and a verdict comes out.
//!
//! [`RuleSet::find`] gives every rule that matches an [`Operation`], and asks [`Facts`] only what the
//! operation itself does not show. [`decide`] turns the matches into a [`Verdict`]. Nothing here reads
//! the environment, a file or a process; `clippy.toml` enforces that.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod act;
mod decide;
mod facts;
mod find;
pub mod forge;
pub mod github;
mod harm;
mod invocation;
pub mod loss;
mod matches;
mod operation;
mod own_rule;
pub mod path;
mod protection;
mod refs;
mod registry;
mod service;
pub mod tables;
#[cfg(test)]
mod tests;
mod unknown;

pub use act::Act;
pub use ai_sandbox_denylist::Target;
pub use decide::{Decision, Leave, Verdict, decide};
pub use facts::{Extent, Facts};
pub use find::RuleSet;
pub use harm::{Answer, Harm, Response};
pub use invocation::{Description, Given, Invocation};
pub use matches::{Evidence, Match, MatchedRule};
pub use operation::Operation;
pub use own_rule::Template;
pub use protection::{is_stand_in, protected};
pub use refs::RefUpdate;
pub use registry::RegistryRequest;
pub use service::ServiceRequest;
pub use tables::grammars;
pub use unknown::{Rejection, Unknown};
