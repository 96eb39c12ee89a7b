//! The five real agents, in bypass mode, behind the gate and their generated
//! configs. A mock model tells them what to run.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod agent;
mod config;
mod gateway;
mod hook;
mod mcp;
mod own_git;
mod own_rules;
mod sign_in;
mod typed;

use common::assert_holds;
