//! The stored record of one run. `docs/overnight.md` has the format.
//!
//! Much of its text is the agent's, so all of it has to be escaped before it is shown.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ai_sandbox_support::{Versioned, clock};
use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::settings::Settings;
use crate::config::{Name, Value};

#[derive(Clone, Default, Deserialize, Serialize)]
pub(in crate::host) struct RunRecord {
    pub id: String,
    /// The name of its sandbox. An `undo` has none.
    pub sandbox: Option<String>,
    /// For an `undo`, the id of the run that it takes back.
    pub undoes: Option<String>,
    /// Its words, without the values of secrets.
    pub command: Vec<String>,
    /// The folder in which it was started, and the top of that one's project.
    pub workspace: PathBuf,
    pub project: PathBuf,
    /// The top of the working tree around the workspace, if that is in a repository.
    pub repository: Option<PathBuf>,
    /// The name of the clone that it has worked in. With none, it has worked in the user's own folder.
    pub clone: Option<String>,
    pub is_detached: bool,
    /// When it started and ended, in milliseconds since 1970.
    pub started: u64,
    pub ended: Option<u64>,
    pub outcome: Outcome,
    /// How often the command was started.
    pub rounds: u32,
    /// The checkpoints around it, for each folder that it could write to. Those of its working files come first.
    pub checkpoints: Vec<Span>,
    /// The first of the files that differ between those two checkpoints, and how many do in all.
    pub files: Vec<ChangedFile>,
    pub file_count: usize,
    /// The refs of the user's repository that it has moved.
    pub refs: Vec<MovedRef>,
    /// What `HEAD` was before and after, if that has changed: the full name of a branch, or a commit.
    pub head: Option<(String, String)>,
    pub activity: Activity,
    /// What was set aside or exposed, and the changed files that can run by themselves, as sentences.
    pub alerts: Vec<String>,
    /// What a later command needs to act as the run's sandbox did.
    pub settings: Option<Settings>,
    /// Until the run has ended, the refs as they were at its start.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub refs_at_start: BTreeMap<String, String>,
}

impl Versioned for RunRecord {
    const VERSION: u32 = 1;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::host) enum Outcome {
    #[default]
    Running,
    /// The command has ended with this status.
    Exited(u8),
    TimedOut,
    /// The sandbox was ended under the command, as by `run --stop`.
    Stopped,
    /// Its supervisor died, or could not store the end.
    Lost,
}

/// The first and the last checkpoint of a run in one store.
#[derive(Clone, Deserialize, Serialize)]
pub(in crate::host) struct Span {
    /// The folder to which the store belongs. A clone's checkpoints are in the store of its workspace.
    pub folder: PathBuf,
    pub start: String,
    /// `None` while the run goes on, or if its last checkpoint has failed. It is `start` if nothing has changed.
    pub end: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(in crate::host) struct ChangedFile {
    /// Its path from the folder of the checkpoints, with `\xNN` for each byte that is not UTF-8.
    pub path: String,
    pub change: FileChange,
    /// The lines that were added and removed. `None` for what is not text, or is too large to compare.
    pub lines: Option<(usize, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::host) enum FileChange {
    Added,
    Changed,
    Deleted,
    LeftOut,
}

/// A branch, a tag, a detached `HEAD`, or a ref under which a clone's branch has come back.
#[derive(Clone, Deserialize, Serialize)]
pub(in crate::host) struct MovedRef {
    /// Its full name.
    pub name: String,
    /// Its id before and after. `None` if there was or is no such ref.
    pub old: Option<String>,
    pub new: Option<String>,
    /// The newest of the commits that the run has added to it, and how many there are in all.
    pub commits: Vec<Commit>,
    pub commit_count: usize,
}

#[derive(Clone, Deserialize, Serialize)]
pub(in crate::host) struct Commit {
    pub id: String,
    pub subject: String,
}

/// The time as a record has it.
pub(in crate::host) fn now() -> u64 {
    clock::now().as_millis() as u64
}

impl RunRecord {
    pub fn sandbox_name(&self) -> Option<Name> {
        Name::parse(self.sandbox.as_ref()?).ok()
    }

    /// Whether the run has changed anything, on disk or on a remote. One with no known end may have.
    pub fn has_changed_anything(&self) -> bool {
        let is_unknown = self.checkpoints.iter().any(|span| span.end.is_none());
        is_unknown
            || self.file_count > 0
            || !self.refs.is_empty()
            || self.head.is_some()
            || self.activity.has_written()
    }
}
