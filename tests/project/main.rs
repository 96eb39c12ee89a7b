//! The project itself: the structure of its source, and the files that its releases have stored.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod layout;
mod released;
mod shell;
