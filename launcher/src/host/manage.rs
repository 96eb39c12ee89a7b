//! `run --stop` and `--remove`.

use std::time::Duration;

use ai_sandbox_support::Wait;
use rustix::process::{Signal, kill_process};

use super::folder::{Held, busy_mark, supervisor_of, tell_notes};
use super::guard::Guard;
use super::record::Record;
use super::runs::RunFolder;
use crate::config::places::{SandboxFolder, Workspace};
use crate::config::{Name, Value};
use crate::{LaunchError, Result, backends, say};

/// How long a supervisor may take to end its sandbox, and to take the last checkpoint.
const STOP_TIME: Wait = Wait::AtMost(Duration::from_secs(300));

/// Stops a sandbox's processes. The next `run` with its name starts it again.
pub fn stop(name: &Name) -> Result<()> {
    stopped(name).map(drop)
}

/// Removes a sandbox. The workspace's volumes stay, with the agent's login and any clone in them.
pub fn remove(name: &Name) -> Result<()> {
    stopped(name)?.iter().for_each(Held::remove);
    Ok(())
}

/// Stops a sandbox that another version has started, so that this one makes it again.
pub(super) fn make_way_for_this_version(name: &Name) -> Result<()> {
    let folder = SandboxFolder::of(name)?;
    let (record, is_running) = (
        Record::file(name)?.load()?,
        supervisor_of(&folder).is_some(),
    );
    let is_outdated = match &record {
        Some(record) => record.has_sidecar() || (is_running && !record.is_current()),
        None => folder.0.join("policy.toml").exists() && !folder.is_supervised(),
    };
    if !is_outdated {
        return Ok(());
    }
    if busy_mark(&folder).exists() {
        return Err(LaunchError::Outdated(name.text()));
    }
    say(format_args!(
        "another version of ai-sandbox has made the sandbox {name}, so it is made again, with its home"
    ));
    if let (Some(held), None) = (stopped(name)?, record) {
        held.remove();
    }
    Ok(())
}

/// Ends a sandbox, and returns its folder unless that has gone with it.
fn stopped(name: &Name) -> Result<Option<Held>> {
    let folder = SandboxFolder::of(name)?;
    if !folder.0.exists() {
        return Err(match RunFolder::of(&name.text())?.0.exists() {
            true => LaunchError::HasEnded(name.text()),
            false => LaunchError::NoSuchSandbox(name.text()),
        });
    }
    if let Some(supervisor) = supervisor_of(&folder) {
        let _ = kill_process(supervisor, Signal::TERM);
    }
    let Some(held) = Held::take(name, STOP_TIME)? else {
        return match folder.0.exists() {
            true => Err(LaunchError::Unusable(
                "the sandbox's supervisor does not end",
            )),
            false => Ok(None),
        };
    };
    tell_notes(&folder);
    match Record::file(name)?.load()? {
        Some(record) if !record.has_sidecar() => {}
        Some(record) => {
            // Its containers outlast an engine that is down, and only the record leads to them.
            if let Some(engine) = record.options()?.engine {
                backends::runner(engine)?.check()?;
            }
            held.remove_leftovers(&record)?;
            // A claim checks what the sandbox has written since its last command ended.
            Guard::claim(&Workspace::at(record.workspace))?;
        }
        None => {
            for engine in backends::engines() {
                backends::runner(engine)?.remove(name);
            }
        }
    }
    Ok(Some(held))
}
