//! Puts the gate in place.

mod binary;
mod discover;
mod error;
mod exec;
mod health;
mod install;
mod layout;
mod node;
mod recipe;
mod shells;
mod tools;
mod unused;

pub use binary::{Stamp, note_started_as, own_binary, stamp};
pub use error::Error;
pub use exec::{Gate, exec, load_policy, parse_policy, standard_policy};
pub use health::{Check, Installation, bare_exec_path};
pub use install::{Layer, POLICY_FILE, Plan, uninstall};
pub use tools::on_path;
