//! Compiles the denylist and the grammars into static tables, or fails on a rule that does not fit them.

#![allow(
    clippy::disallowed_methods,
    reason = "this runs at build time, and is no part of the library"
)]

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use ai_sandbox_codegen::{Grammars, tables};

fn main() {
    // The inputs are build dependencies, which cargo tracks by itself.
    println!("cargo::rerun-if-changed=build.rs");
    if let Err(error) = generate() {
        println!("cargo::error={}", error.to_string().replace('\n', " "));
    }
}

fn generate() -> Result<(), Box<dyn Error>> {
    let source = tables(ai_sandbox_denylist::GROUPS, &Grammars::load()?)?;
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("tables.rs"),
        source,
    )?)
}
