//! The policy file, the rules, exceptions, approvals and the log.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod approvals;
mod errors;
mod exceptions;
mod keys;
mod log;
mod required;
mod rules;
