//! `run` on the native back end. Most of these tests need only Rust, git and user namespaces.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod agents;
mod bad_input;
mod boundary;
mod chatgpt;
mod clones;
mod detached;
mod first_turn;
mod forges;
mod git_clients;
mod git_files;
mod gitea;
mod grants;
mod habits;
mod hostile;
mod kept;
mod kernel;
mod kills;
mod layouts;
mod logins;
mod manual;
mod names;
mod overnight;
mod overview;
mod planted;
mod pointers;
mod ports;
mod processes;
mod project;
mod prune;
mod requests;
mod review;
mod secrets;
mod sign_ins;
mod sockets;
mod terminal;
mod toolchains;
mod under_root;
mod undo;
mod upgrade_steps;
