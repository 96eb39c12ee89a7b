//! What each run leaves in the user's state. The summary, `review`, `undo` and `approve --run` all read it.
//!
//! A run has a folder, named by its id. That holds its `record`, and for a detached run also its output. Whoever is
//! still writing the record holds a lock on the folder, so a record with no end and no lock is of a run that was cut off.

pub(super) mod activity;
pub(super) mod conclusion;
pub(super) mod json;
pub(super) mod output;
pub(super) mod record;
pub(super) mod refs;
mod settings;
pub(super) mod summary;
pub(super) mod wording;

use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_decisions::approval::{Store, Waiting};
use ai_sandbox_decisions::places::with_requests;
use ai_sandbox_support::files::{self, if_found};
use ai_sandbox_support::{At, Lock, Sharing, StateFile, Wait};

pub(super) use self::record::{Outcome, RunRecord};
pub(super) use self::settings::Settings;
use crate::config::places::{self, SandboxFolder};
use crate::config::project::Project;
use crate::config::{Name, Value};
use crate::{LaunchError, Result, warn};

/// The folder of one run.
#[derive(Clone)]
pub(super) struct RunFolder(pub PathBuf);

/// The record of a run that this process is carrying out.
pub(super) struct Recording {
    pub record: RunRecord,
    pub folder: RunFolder,
    _lock: Lock,
}

impl RunFolder {
    /// The folder that holds those of all runs.
    pub fn parent() -> Result<PathBuf> {
        Ok(places::state()?.join("runs"))
    }

    pub fn of(id: &str) -> Result<Self> {
        Ok(Self(Self::parent()?.join(id)))
    }

    pub fn file(&self) -> StateFile<RunRecord> {
        StateFile::new(self.0.join("run.json"))
    }

    /// The file with what the supervisor has said at the end of a detached run.
    pub fn summary(&self) -> PathBuf {
        self.0.join("summary")
    }

    /// The record as of now. That of a run with no end gets what its sandbox has logged so far.
    pub fn load(&self) -> Result<Option<RunRecord>> {
        let stored = self.file().load()?;
        if stored.as_ref().is_none_or(|it| it.ended.is_some()) {
            return Ok(stored);
        }
        let lock = Lock::acquire(&self.0, Sharing::Shared, Wait::Never)?;
        // The run may have ended between the reading and the locking.
        let Some(mut record) = self.file().load()? else {
            return Ok(None);
        };
        if record.ended.is_none() {
            if lock.is_some() {
                record.outcome = Outcome::Lost;
            }
            if let Some(name) = record.sandbox_name() {
                let folder = SandboxFolder::of(&name)?;
                record.activity = activity::Activity::of_run(&folder, &record.id, 0)?;
            }
        }
        Ok(Some(record))
    }
}

impl Recording {
    /// Stores the first version of a record.
    pub fn begin(record: RunRecord) -> Result<Self> {
        files::create_private_folder(&RunFolder::of(&record.id)?.0)?;
        let recording = Self::resume(record)?;
        recording.folder.file().store(&recording.record)?;
        Ok(recording)
    }

    /// Takes over the record of a run that was cut off.
    pub fn resume(record: RunRecord) -> Result<Self> {
        let folder = RunFolder::of(&record.id)?;
        let _lock = Lock::exclusive(&folder.0, Wait::Forever)?;
        Ok(Self {
            record,
            folder,
            _lock,
        })
    }

    /// Stores the record as it is now. If that fails, the last version stays whole.
    pub fn store(&self) {
        if let Err(error) = self.folder.file().store(&self.record) {
            warn("the run's record is not up to date", error);
        }
    }
}

/// Every run of this user's, the oldest first. A record that cannot be read is named, and hides no other.
pub(super) fn all() -> Result<Vec<RunRecord>> {
    let (parent, mut records) = (RunFolder::parent()?, Vec::new());
    let entries = if_found(fs::read_dir(&parent)).at("read", &parent)?;
    for entry in entries.into_iter().flatten() {
        let folder = RunFolder(entry.at("read", &parent)?.path());
        match folder.load() {
            Ok(record) => records.extend(record),
            Err(error) => warn("a run is left out", error),
        }
    }
    records.sort_by(|a, b| (a.started, &a.id).cmp(&(b.started, &b.id)));
    Ok(records)
}

/// The runs of the project around a folder, the oldest first.
pub(super) fn of_project(folder: &Path) -> Result<Vec<RunRecord>> {
    let (project, mut records) = (Project::around(folder), all()?);
    records.retain(|record| record.project == project.top());
    Ok(records)
}

/// The last run in the sandbox called `word`, or else the run whose id starts with that. It may be of any project, but a
/// name in the current one comes first.
pub(super) fn find(word: &str) -> Result<RunRecord> {
    // A sandbox that is not kept has the id of its run for a name.
    if let Ok(id) = Name::parse(word)
        && let Some(record) = RunFolder::of(&id.text())?.load()?
    {
        return Ok(record);
    }
    let mut records = all()?;
    let is_in_it = |record: &RunRecord| record.sandbox.as_deref() == Some(word);
    let here = env::current_dir().unwrap_or_default();
    let is_here = |record: &RunRecord| is_in_it(record) && here.starts_with(&record.project);
    if let Some(position) = records
        .iter()
        .rposition(is_here)
        .or(records.iter().rposition(is_in_it))
    {
        return Ok(records.swap_remove(position));
    }
    records.retain(|record| !word.is_empty() && record.id.starts_with(word));
    match records.pop() {
        Some(_) if !records.is_empty() => Err(LaunchError::AmbiguousRun(word.to_owned())),
        found => found.ok_or_else(|| LaunchError::NoSuchRun(word.to_owned())),
    }
}

/// Each request that waits in any of the user's sandboxes or projects, the oldest first. A store that cannot be read is named.
pub(super) fn waiting_requests() -> Vec<Waiting> {
    let mut all = Vec::new();
    for folder in with_requests() {
        match Store::in_folder(&folder).waiting() {
            Ok(waiting) => all.extend(waiting),
            Err(error) => warn("some requests are left out", error),
        }
    }
    all.sort_by_key(|waiting| waiting.time);
    all
}
