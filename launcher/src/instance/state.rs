//! The folder on the host that holds each sandbox's files.

use std::fs::File;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use ai_sandbox_decisions::log::older;
use ai_sandbox_decisions::places::{self, LOG, PAST_LOGS, SANDBOXES};
use ai_sandbox_support::At;

use crate::Result;

const LOG_AGE: Duration = Duration::from_secs(90 * 24 * 60 * 60);

pub(crate) fn folder() -> PathBuf {
    places::state()
        .unwrap_or_else(env::temp_dir)
        .join(SANDBOXES)
}

/// Locks the folder. Otherwise two commands could both find a name free, and the one that fails to
/// create the sandbox would remove the other's.
pub(crate) fn lock() -> Result<File> {
    let folder = folder();
    let file = fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
    let locked = file.and_then(|file| file.lock().map(|()| file));
    Ok(locked.at("lock", &folder)?)
}

/// Moves the log of a sandbox that is being removed to where the user's `log` still finds it, and deletes old ones.
pub(super) fn keep_log(gateway: &Path, name: &str) {
    let past = folder().with_file_name(PAST_LOGS);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let (log, kept) = (
        gateway.join(LOG),
        past.join(format!("{}-{name}.jsonl", now.as_millis())),
    );
    let _ = fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&past);
    for file in fs::read_dir(&past).into_iter().flatten().flatten() {
        let age = file
            .metadata()
            .and_then(|about| about.modified())
            .map(|time| time.elapsed());
        if age.is_ok_and(|age| age.is_ok_and(|age| age > LOG_AGE)) {
            let _ = fs::remove_file(file.path());
        }
    }
    let _ = fs::rename(older(&log), older(&kept));
    let _ = fs::rename(log, kept);
}
