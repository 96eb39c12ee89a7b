//! What holds for every shim: how the gate is put in place, what passes through it, and its limits.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod escapes;
mod exec;
mod limits;
mod transparency;
