//! The git shim with the real git: what it refuses, what it saves, and what it leaves alone.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod advice;
mod corners;
mod differential;
mod listings;
mod protection;
mod pushes;
mod saved;
mod saved_elsewhere;
mod saved_privately;
mod side_effects;
mod tools;
mod warn_mode;
