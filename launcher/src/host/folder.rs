//! The life of a sandbox's folder. Its supervisor holds a lock on it, so a folder that names a supervisor and is not
//! locked is that of one which was killed. The next command then does what that one could not.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process;
use std::time::Duration;

use ai_sandbox_decisions::log::older;
use ai_sandbox_decisions::places::{LOG, PAST_LOGS};
use ai_sandbox_support::files::{self, if_found};
use ai_sandbox_support::{At, Lock, Sharing, Wait, clock};
use rustix::process::Pid;

use super::guard::{Alerts, Guard, copies};
use super::record::Record;
use super::runs::conclusion;
use crate::config::places::{SandboxFolder, Workspace};
use crate::config::{Lifetime, Name, Value};
use crate::{Result, backends, warn};

/// How long the log of a sandbox is kept after its removal.
const LOG_AGE: Duration = Duration::from_secs(90 * 24 * 60 * 60);
/// How long another command may hold the lock for a look.
const GLANCE: Wait = Wait::AtMost(Duration::from_millis(50));

/// The folder of a sandbox that no other process is running or changing.
pub(super) struct Held {
    pub name: Name,
    pub folder: SandboxFolder,
    _lock: Lock,
}

/// Clears up after each supervisor that was killed, and checks what its agent has written.
pub fn recover() {
    for name in names().unwrap_or_default() {
        let Ok(folder) = SandboxFolder::of(&name) else {
            continue;
        };
        let is_empty = || fs::read_dir(&folder.0).is_ok_and(|mut entries| entries.next().is_none());
        if folder.is_supervised() || is_empty() {
            recover_one(&name, Wait::Never);
        }
    }
}

/// Like [`recover`], for a sandbox that has just ended under its client.
pub(super) fn recover_after_loss(name: &Name) {
    recover_one(name, Wait::AtMost(Duration::from_secs(2)));
}

fn recover_one(name: &Name, wait: Wait) {
    match Held::take(name, wait) {
        Ok(Some(held)) => _ = fs::remove_dir(&held.folder.0),
        Ok(None) => {}
        Err(error) => warn(&format!("cannot clear up after the sandbox {name}"), error),
    }
}

/// The name of each sandbox that has a folder.
pub(super) fn names() -> Result<Vec<Name>> {
    let parent = SandboxFolder::parent()?;
    let entries = if_found(fs::read_dir(&parent)).at("read", &parent)?;
    let entries = entries.into_iter().flatten().flatten();
    Ok(entries
        .filter_map(|entry| Name::parse(entry.file_name().to_str()?).ok())
        .collect())
}

/// The supervisor of a sandbox, if one is running.
pub(super) fn supervisor_of(folder: &SandboxFolder) -> Option<Pid> {
    if !matches!(
        Lock::acquire(&folder.0, Sharing::Shared, Wait::Never),
        Ok(None)
    ) {
        return None;
    }
    let pid: i32 = fs::read_to_string(folder.supervisor()).ok()?.parse().ok()?;
    Pid::from_raw(pid.max(0)).filter(|pid| !pid.is_init())
}

/// The file that exists while a process of the agent's may be running.
pub(super) fn busy_mark(folder: &SandboxFolder) -> PathBuf {
    folder.0.join("busy")
}

/// Opens the file with what the supervisor has said while no command was there to hear it.
pub(super) fn notes(folder: &SandboxFolder) -> io::Result<File> {
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(folder.0.join("notes"))
}

/// Passes those notes on to stderr, once.
pub(super) fn tell_notes(folder: &SandboxFolder) {
    if let Ok(file) = notes(folder)
        && let Ok(text) = io::read_to_string(&file)
        && !text.is_empty()
    {
        let _ = io::stderr().write_all(text.as_bytes());
        let _ = file.set_len(0);
    }
}

impl Held {
    /// Makes the folder if need be, and takes it. `None` if another process has it, or has just removed it.
    pub fn create(name: &Name) -> Result<Option<Self>> {
        files::create_private_folder(&SandboxFolder::of(name)?.0)?;
        Self::take(name, GLANCE)
    }

    /// Takes the folder, and first clears up if its last supervisor was killed. `None` if the wait runs out, or if there is no
    /// such sandbox any more.
    pub fn take(name: &Name, wait: Wait) -> Result<Option<Self>> {
        let folder = SandboxFolder::of(name)?;
        let lock = match Lock::acquire(&folder.0, Sharing::Exclusive, wait) {
            Err(error) if error.is_not_found() => None,
            outcome => outcome?,
        };
        let Some(_lock) = lock else { return Ok(None) };
        let held = Self {
            name: name.clone(),
            folder,
            _lock,
        };
        if !held.folder.is_supervised() {
            return Ok(Some(held));
        }
        // The record is stored before anything starts.
        let record = Record::file(name)?.load()?;
        if let Some(record) = &record {
            held.remove_leftovers(record)?;
            tell_notes(&held.folder);
            let alerts = Alerts::default();
            copies::bring_back(&held.folder, &alerts);
            let guard = Guard::claim(&Workspace::at(&record.workspace))?;
            let alerts = [alerts.take(), guard.alerts.take()].concat();
            if let Err(error) = conclusion::of_lost(name, &alerts, guard.standing()) {
                warn(
                    "the record of a run that was cut off is not complete",
                    error,
                );
            }
        }
        if record.is_some_and(|record| record.lifetime == Lifetime::Kept) {
            held.end_supervision();
            return Ok(Some(held));
        }
        held.remove();
        Ok(None)
    }

    /// Ends whatever the back end still has of the sandbox.
    pub fn remove_leftovers(&self, record: &Record) -> Result<()> {
        if let Some(engine) = record.options()?.engine {
            backends::runner(engine)?.remove(&self.name);
        }
        Ok(())
    }

    /// Notes that this process is the supervisor.
    pub fn begin_supervision(&self) -> Result<()> {
        let file = self.folder.supervisor();
        Ok(fs::write(&file, process::id().to_string()).at("write", &file)?)
    }

    /// Removes what lasts only while the sandbox runs.
    pub fn end_supervision(&self) {
        let folder = &self.folder;
        for path in ["changes", "copies.json", "socket"].map(|name| folder.0.join(name)) {
            let _ = files::remove_tree(&path);
        }
        for path in [
            folder.configs(),
            folder.hooks(),
            busy_mark(folder),
            folder.supervisor(),
        ] {
            let _ = files::remove_tree(&path);
        }
    }

    /// Moves the requests that still wait to the workspace's own state.
    fn keep_requests(&self) -> Result<()> {
        if let Some(record) = Record::file(&self.name)?.load()? {
            let heir = Workspace::at(record.workspace).requests()?;
            self.folder.requests().hand_over(&heir)?;
        }
        Ok(())
    }

    /// Removes the folder. The log and the requests move to where `log` and `approve` still find them.
    pub fn remove(&self) {
        if let Err(error) = self.keep_requests() {
            warn("the sandbox's requests end with it", error);
        }
        let (folder, log) = (&self.folder.0, self.folder.gateway().join(LOG));
        if let (Ok(parent), true) = (SandboxFolder::parent(), log.exists()) {
            let past = parent.with_file_name(PAST_LOGS);
            let _ = files::create_private_folder(&past);
            remove_old_logs(&past);
            let kept = past.join(format!("{}-{}.jsonl", clock::now().as_millis(), self.name));
            let _ = fs::rename(older(&log), older(&kept));
            let _ = fs::rename(log, kept);
        }
        // The supervisor's mark goes last, so that the next command finishes a removal that is cut short.
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.path() != self.folder.supervisor() {
                let _ = files::remove_tree(&entry.path());
            }
        }
        let _ = files::remove_tree(folder);
    }
}

fn remove_old_logs(folder: &Path) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        if let Ok(written) = file.metadata().and_then(|about| about.modified())
            && written.elapsed().is_ok_and(|age| age > LOG_AGE)
        {
            let _ = fs::remove_file(file.path());
        }
    }
}
