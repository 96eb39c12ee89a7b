//! Where an entry was made, so that a team can collect the logs of many people.

use std::env;

use ai_sandbox_support::{clock, sys};
use serde::{Deserialize, Serialize};

use crate::places;
use crate::targets::tidy;

/// The variable in which a command behind a gate has the id of its run.
pub const RUN_VARIABLE: &str = "AI_SANDBOX_RUN";

/// The entries of earlier releases have none of these fields.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Origin {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The version of ai-sandbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

impl Origin {
    /// This process, at work for a project in a run.
    pub fn here(project: &str, run: &str) -> Self {
        let system = rustix::system::uname();
        let user = places::name_in_passwd().or_else(|| env::var("USER").ok());
        let user = user.unwrap_or_else(|| rustix::process::geteuid().as_raw().to_string());
        Self {
            user: Some(tidy(&user)),
            machine: Some(tidy(&system.nodename().to_string_lossy())),
            project: Some(tidy(project)),
            run: Some(tidy(run)),
            release: Some(env!("CARGO_PKG_VERSION").to_owned()),
        }
    }
}

/// The id of the run that this process is part of. Where no command of ours has started one, as in an image with the
/// shims installed, the process's session stands for it.
pub fn current_run() -> String {
    env::var(RUN_VARIABLE).unwrap_or_else(|_| format!("session-{}", sys::session_id()))
}

/// A new id for a run.
pub fn new_run() -> String {
    let time = clock::now().as_micros() as u64;
    format!(
        "{:012x}",
        getrandom::u64().unwrap_or(time) & 0xffff_ffff_ffff
    )
}
