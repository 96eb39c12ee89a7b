//! The commands that run on the user's machine, and what keeps that machine safe from a sandbox.

pub(crate) mod checkpoints;
mod clone;
mod guard;
mod home;
pub(crate) mod hosts;
pub(crate) mod init;
pub(crate) mod manage;
mod periodic;
mod record;
mod report;
pub(crate) mod run;
mod sandbox;
