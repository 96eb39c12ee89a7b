//! Puts the gate in place.

mod binary;
mod discover;
mod error;
mod exec;
mod health;
mod install;
pub mod launch;
mod layout;
mod tools;

pub use binary::{note_started_as, own_binary};
pub use error::Error;
pub use exec::{Gate, exec, load_policy};
pub use health::{Check, Installation, bare_exec_path};
pub use install::agents::Agent;
pub use install::{Plan, uninstall};
