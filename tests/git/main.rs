//! The git shim with the real git: what it refuses, what it saves, and what it leaves alone.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod advice;
mod corners;
mod differential;
mod listings;
mod not_work;
mod overrides;
mod path_lists;
mod protection;
mod pushes;
mod saved;
mod saved_elsewhere;
mod saved_lists;
mod saved_privately;
mod saved_refs;
mod saved_under_strain;
mod side_effects;
mod tools;
mod warn_mode;
