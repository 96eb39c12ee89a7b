//! npm: its tables are JavaScript values, so node loads them and prints them as a grammar.

use std::env;

use ai_sandbox_denylist::grammar::Grammar;

use crate::tool::IsolatedTool;
use crate::{Error, Result};

const SCRIPT: &str = include_str!("npm.js");

pub fn extract(npm: &IsolatedTool) -> Result<Grammar> {
    let path = npm.path.to_str().unwrap_or_default();
    let Some(package) = path.strip_suffix("/bin/npm-cli.js") else {
        return Err(Error::unexpected(npm.path.to_string_lossy(), "is not npm"));
    };
    let node = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|directory| directory.join("node"))
        .find(|path| path.is_file())
        .ok_or_else(|| Error::unexpected("node", "is not on PATH"))?;
    let json = IsolatedTool::new(&node)?.read("--no-warnings --eval", &[SCRIPT, package])?;
    Ok(serde_json::from_str(&json)?)
}
