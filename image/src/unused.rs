//! Removes the gates of `exec`, and the layers of `run`, that nothing uses any more.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use ai_sandbox_support::{Lock, Wait};

/// How long a gate stays after its last use.
///
/// A command may have dropped the gate from its variables, or run where `/proc` does not show it.
const GRACE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Notes that a command starts behind this gate now.
pub(crate) fn note_use(gate: &Path) {
    let _ = File::open(gate).and_then(|folder| folder.set_modified(SystemTime::now()));
}

/// Removes the old gates in a folder. A failure only leaves a gate for the next time.
pub(crate) fn remove_in(place: &Path) -> io::Result<()> {
    let mut unused = Vec::new();
    for entry in fs::read_dir(place)?.flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let name = entry.file_name().into_encoded_bytes();
        let is_gate = name.starts_with(b"gate-") || name.starts_with(b"draft-");
        if is_gate && age().is_some_and(|age| age > GRACE) {
            unused.push(entry.path());
        }
    }
    if unused.is_empty() {
        return Ok(());
    }
    // Without `/proc`, nothing is known to be unused.
    fs::metadata("/proc/self/environ")?;
    for process in fs::read_dir("/proc")? {
        let variables = fs::read(process?.path().join("environ")).unwrap_or_default();
        let variables = String::from_utf8_lossy(&variables);
        unused.retain(|gate| !variables.contains(&*gate.to_string_lossy()));
    }
    // A sandbox holds a lock on its layer.
    unused.retain(|gate| Lock::exclusive(gate, Wait::Never).is_ok());
    unused.iter().try_for_each(fs::remove_dir_all)
}
