//! `run` and `init`: natively, and against a real podman, the docker client talking to it, real Docker daemons and a
//! real cluster. What does not depend on the back end is tested natively.

#![allow(clippy::unwrap_used)]

#[macro_use]
mod variants;

mod approvals;
mod checkpoints;
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod compose;
mod daemon;
mod egress;
mod everyday;
mod failures;
mod foreground;
mod git_config;
mod guest;
mod hardening;
mod host_safety;
mod hosts;
mod image_policy;
mod images;
mod kept;
mod kills;
mod kubernetes;
mod main_job;
mod manual;
mod ports;
mod private_docker;
mod project;
mod rootless;
mod secrets;
mod servers;
mod settings;
mod unattended;
mod upgrade;
