//! Puts the gate in place.

mod error;
mod exec;
mod layout;
mod tools;

pub use error::Error;
pub use exec::{Gate, exec, load_policy};
