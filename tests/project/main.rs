//! The project itself: the structure of its source, its help and its manual, and the files that its releases have stored.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod help;
mod layout;
mod manual;
mod released;
mod shell;
mod upgrade_steps;
