//! The shims of gh and the package managers.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod advice;
mod everyday;
mod gh_api;
mod gh_differential;
mod manager_differential;
mod manager_verdicts;
mod npm_differential;
mod npm_verdicts;
mod version_managers;
