//! The stored record of one run. `docs/formats.md` has the format.
//!
//! Much of its text is the agent's, so all of it has to be escaped before it is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ai_sandbox_checkpoints::Change;
use ai_sandbox_decisions::approval::Waiting;
use ai_sandbox_support::mask::mask_values;
use ai_sandbox_support::quote::decode;
use ai_sandbox_support::{Versioned, clock};
use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::settings::Settings;
use crate::Result;
use crate::config::{Name, Value};
use crate::host::checkpoints::notices::Counts;
use crate::host::checkpoints::{Checkpoints, Span};

/// The most changed files that are listed for a folder or a branch.
pub(super) const MAX_FILES: usize = 500;

#[derive(Clone, Default, Deserialize, Serialize)]
pub(in crate::host) struct RunRecord {
    pub id: String,
    /// The name of its sandbox. An `undo` has none.
    pub sandbox: Option<String>,
    /// For an `undo`, the id of the run that it takes back.
    pub undoes: Option<String>,
    /// Whether that `undo` was for some paths alone.
    pub is_partial: bool,
    /// For an `approve --run`, the id of the request that it carries out.
    pub carries_out: Option<String>,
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
    pub has_terminal: bool,
    /// When it started and ended, in milliseconds since 1970.
    pub started: u64,
    pub ended: Option<u64>,
    pub outcome: Outcome,
    /// The exit status, if the command has ended.
    pub status: Option<u8>,
    /// What has gone wrong on our side at its end.
    pub error: Option<String>,
    /// How often the command was started.
    pub rounds: u32,
    /// The checkpoints around it, for each folder that it could write to. Those of its working files come first.
    pub checkpoints: Vec<Span>,
    /// The first of the files that differ between those two checkpoints, and how many do in all.
    pub files: Vec<ChangedFile>,
    pub file_counts: Counts,
    /// The refs of the user's repository that it has moved.
    pub refs: Vec<MovedRef>,
    /// The user's stashes that it has popped or dropped, the newest first.
    pub dropped_stashes: Vec<Commit>,
    /// For a run in the user's own repository, `HEAD` before and after.
    pub head: Option<(Head, Head)>,
    pub activity: Activity,
    /// What was set aside, exposed or lost, and the changed files that can run by themselves, as sentences.
    pub alerts: Vec<String>,
    /// What a later command needs to act as the run's sandbox did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    /// Until the run has ended, the refs as they were at its start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refs_at_start: Option<Refs>,
}

impl Versioned for RunRecord {
    const VERSION: u32 = 1;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::host) enum Outcome {
    #[default]
    Running,
    Exited,
    TimedOut,
    /// The sandbox was ended under the command, as by `run --stop`.
    Stopped,
    /// Its supervisor died, or could not store the end.
    Lost,
}

#[derive(Clone, Deserialize, Serialize)]
pub(in crate::host) struct ChangedFile {
    /// Its path from the folder of the checkpoints, with `\xNN` for each byte that is not UTF-8.
    pub path: String,
    pub change: Change,
    /// The lines that were added and removed. `None` for what is not text, or is too large to compare.
    pub lines: Option<(usize, usize)>,
}

/// The branches, tags and remote branches of a repository.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(in crate::host) struct Refs {
    /// The id of each, by its full name.
    pub ids: BTreeMap<String, String>,
    pub head: Head,
    /// The branches that are checked out in a working tree outside this one.
    pub elsewhere: BTreeSet<String>,
    /// Those that are checked out in a further working tree within this one.
    pub within: BTreeSet<String>,
    /// The newest comes first.
    pub stashes: Vec<Commit>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(in crate::host) struct Head {
    /// The full name of its branch. `None` if it is detached.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
}

/// A branch, a tag, a detached `HEAD`, or a ref under which a clone's branch has come back.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(in crate::host) struct MovedRef {
    /// Its full name.
    pub name: String,
    /// Its id before and after. `None` if there was or is no such ref.
    pub old: Option<String>,
    pub new: Option<String>,
    /// Whether the run has left it checked out in a further working tree within the project.
    pub is_in_worktree: bool,
    /// The newest of the commits that the run has added to it, and how many there are in all.
    pub commits: Vec<Commit>,
    pub commit_count: usize,
    /// The commit before those, if the run's own files do not show what they change, and the first of the files that they do.
    pub base: Option<String>,
    pub files: Vec<ChangedFile>,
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
    /// The record of a command that starts now, with the id `id`.
    pub fn new(id: &str, command: &[impl AsRef<OsStr>]) -> Self {
        Self {
            id: id.to_owned(),
            command: command.iter().map(|it| mask_values(it.as_ref())).collect(),
            started: now(),
            ..Self::default()
        }
    }

    /// The record of a command with no sandbox, which acts on what this run has left.
    pub fn sequel(&self, id: &str, command: &[impl AsRef<OsStr>]) -> Self {
        Self {
            workspace: self.workspace.clone(),
            project: self.project.clone(),
            repository: self.repository.clone(),
            clone: self.clone.clone(),
            settings: self.settings.clone(),
            ..Self::new(id, command)
        }
    }

    pub fn sandbox_name(&self) -> Option<Name> {
        Name::parse(self.sandbox.as_ref()?).ok()
    }

    /// The checkpoints of which a span of this run's names two.
    pub fn checkpoints_of(&self, span: &Span) -> Result<Checkpoints> {
        let policy = self.settings.as_ref().map(Settings::policy);
        Checkpoints::of(&span.folder, policy.unwrap_or_default().into())
            .for_clone(self.clone.as_deref())
    }

    /// Whether the run has changed anything, on disk or on a remote. One with no known end may have.
    pub fn has_changed_anything(&self) -> bool {
        self.has_changed_the_disk() || self.activity.has_written()
    }

    pub fn has_changed_the_disk(&self) -> bool {
        let may_differ = |span: &Span| span.end.is_none() || span.deleted > 0;
        self.checkpoints.iter().any(may_differ)
            || self.file_counts.total() > 0
            || !self.refs.is_empty()
            || !self.dropped_stashes.is_empty()
            || self.head.as_ref().is_some_and(|(old, new)| old != new)
    }

    /// Whether the run has ended in any way but with status 0.
    pub fn has_failed(&self) -> bool {
        match self.outcome {
            Outcome::Running => false,
            Outcome::Exited => self.status != Some(0) || self.error.is_some(),
            Outcome::TimedOut | Outcome::Stopped | Outcome::Lost => true,
        }
    }

    /// Whether the run has made a request. An agent can put any id in its own sandbox's log, but not in another's.
    pub fn has_made(&self, waiting: &Waiting) -> bool {
        self.sandbox.is_some()
            && self.sandbox == waiting.sandbox
            && self.activity.requests.contains(&waiting.id)
    }
}

impl ChangedFile {
    pub fn new(path: &Path, change: Change, lines: Option<(usize, usize)>) -> Self {
        let path = decode(path.as_os_str());
        Self {
            path,
            change,
            lines,
        }
    }
}
