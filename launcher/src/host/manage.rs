//! `run --list`, `--stop` and `--remove`. Each looks in every back end, unless one is chosen.

use std::collections::BTreeSet;

use ai_sandbox_support::message::line;

use super::guard::Guard;
use super::sandbox;
use crate::backends::{self, Found, Runner};
use crate::config::places::Workspace;
use crate::config::{EngineName, Name, Value};
use crate::{LaunchError, Result};

/// Returns a line for each sandbox: its name, its state and its workspace.
pub fn list(engine: Option<EngineName>) -> Result<BTreeSet<String>> {
    let describe = |(_, found): &(EngineName, Found)| {
        let workspace = found.workspace.display();
        line(format!("{}  {}  {workspace}", found.name, found.state))
    };
    // Two clients can lead to one podman, and the set then has each of its sandboxes once.
    Ok(all(engine)?.iter().map(describe).collect())
}

/// Stops a sandbox's processes. The next `run` with its name starts it again.
pub fn stop(engine: Option<EngineName>, name: &Name) -> Result<()> {
    let (runner, workspace) = find(engine, name)?;
    runner.stop(name)?;
    // A claim checks what the sandbox has written since its last command ended, or since that was killed.
    Guard::claim(&workspace).map(drop)
}

/// Removes a sandbox. The workspace's volumes stay, with the agent's login and any clone in them.
pub fn remove(engine: Option<EngineName>, name: &Name) -> Result<()> {
    let (runner, workspace) = find(engine, name)?;
    sandbox::remove(&*runner, name);
    Guard::claim(&workspace).map(drop)
}

fn find(engine: Option<EngineName>, name: &Name) -> Result<(Box<dyn Runner>, Workspace)> {
    for (engine, found) in all(engine)? {
        if found.name == name.text() {
            return Ok((backends::runner(engine), Workspace::at(found.workspace)));
        }
    }
    Err(LaunchError::NoSuchSandbox(name.text()))
}

/// The sandboxes of each back end that can be reached. It is an error if none can.
fn all(chosen: Option<EngineName>) -> Result<Vec<(EngineName, Found)>> {
    let list = |engine| -> Result<Vec<_>> {
        let found = backends::runner(engine).list()?;
        Ok(found.into_iter().map(|found| (engine, found)).collect())
    };
    let mut lists = Vec::from_iter(backends::installed(chosen).map(list));
    if lists.iter().all(Result::is_err) {
        return lists.pop().unwrap_or(Err(backends::none_installed(chosen)));
    }
    Ok(lists.into_iter().flatten().flatten().collect())
}
