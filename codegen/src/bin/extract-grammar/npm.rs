//! npm: its tables are JavaScript values, so node loads them and prints them as a grammar.

use std::env;
use std::path::Path;

use ai_sandbox_denylist::grammar::Grammar;

use crate::tool::IsolatedTool;
use crate::{Error, Result};

const SCRIPT: &str = include_str!("npm.js");

pub fn extract(npm: &IsolatedTool) -> Result<Grammar> {
    let package = npm
        .path
        .ends_with("bin/npm-cli.js")
        .then(|| npm.path.ancestors().nth(2).and_then(Path::to_str))
        .flatten()
        .ok_or_else(|| Error::unexpected(npm.path.display().to_string(), "is not npm"))?;
    let node = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|directory| directory.join("node"))
        .find(|path| path.is_file())
        .ok_or_else(|| Error::unexpected("node", "is not on PATH"))?;
    let json = IsolatedTool::new(&node)?.read("--no-warnings --eval", &[SCRIPT, package])?;
    Ok(serde_json::from_str(&json)?)
}
