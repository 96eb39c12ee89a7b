//! Where the user's logs, requests and sandboxes are kept.

use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_support::host::folder;

/// The name of the log, in the user's state folder and in a gateway's.
pub const LOG: &str = "log.jsonl";
/// In the state folder: a folder for each sandbox that exists, and the logs of those that are gone.
pub const SANDBOXES: &str = "sandboxes";
pub const PAST_LOGS: &str = "logs";
/// In the state folder: a folder for each workspace, which also has the requests of its sandboxes that are gone.
pub const PROJECTS: &str = "projects";
/// The gateway's folder, in a sandbox's.
pub const GATEWAY: &str = "gateway";

/// The user's state folder, or `None` if they have no home.
pub fn state() -> Option<PathBuf> {
    let home = || Some(folder("HOME").or_else(home_in_passwd)?.join(".local/state"));
    Some(folder("XDG_STATE_HOME").or_else(home)?.join("ai-sandbox"))
}

/// The log that this user's shims write.
pub fn own_log(policy: &Policy) -> Option<PathBuf> {
    policy.log.clone().or_else(|| Some(state()?.join(LOG)))
}

/// The folder of each gateway that `run` has made for this user.
pub fn gateways() -> Vec<PathBuf> {
    in_state(SANDBOXES)
        .iter()
        .map(|sandbox| sandbox.join(GATEWAY))
        .collect()
}

/// Each folder in which this user can have requests for approval.
pub fn with_requests() -> Vec<PathBuf> {
    let own = state().into_iter();
    own.chain(gateways()).chain(projects()).collect()
}

/// The folder of each workspace in this user's state.
pub fn projects() -> Vec<PathBuf> {
    in_state(PROJECTS)
}

/// The log of each gateway that `run` has made for this user, past and present.
pub fn gateway_logs() -> Vec<PathBuf> {
    let past = in_state(PAST_LOGS)
        .into_iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "jsonl"));
    past.chain(gateways().iter().map(|folder| folder.join(LOG)))
        .collect()
}

fn in_state(name: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = state().and_then(|state| fs::read_dir(state.join(name)).ok());
    let mut paths: Vec<_> = entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// The user's home according to `/etc/passwd`.
pub fn home_in_passwd() -> Option<PathBuf> {
    let home = PathBuf::from(field_in_passwd(5)?);
    home.is_dir().then_some(home)
}

/// The user's name according to `/etc/passwd`.
pub fn name_in_passwd() -> Option<String> {
    field_in_passwd(0)
}

/// One field of the user's line in `/etc/passwd`. A static binary cannot use the C library's look-up.
fn field_in_passwd(position: usize) -> Option<String> {
    let user = rustix::process::geteuid().as_raw().to_string();
    let passwd = fs::read_to_string("/etc/passwd").ok()?;
    let mut accounts = passwd.lines();
    let own = accounts.find(|account| account.split(':').nth(2) == Some(&user))?;
    own.split(':').nth(position).map(str::to_owned)
}
