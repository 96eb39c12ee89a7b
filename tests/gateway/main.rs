//! The gateway as a process, between real clients and hosts on loopback.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod api;
mod fleet;
mod forges;
mod histories;
mod packs;
mod project;
mod pushes;
mod replies;
mod rig;
mod secrets;
mod services;
mod state;
mod traffic;

use std::fs;

use ai_sandbox_verify::{Fixture, Sandbox};

use crate::common::assert_holds;

/// A clone whose remote is behind a gateway with this policy.
fn behind_gateway(installations: &[&str], policy: &str) -> (Sandbox, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, policy).unwrap();
    let lab = common::lab_with(installations, &["--policy", file.path().to_str().unwrap()]);
    (lab.sandbox(Fixture::Wire).unwrap(), file)
}
