//! Appends to a log that several processes may share.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use ai_sandbox_support::{Lock, Wait, files};
use rustix::process::{Resource, getrlimit};

use super::{older, open};

/// How long a writer waits for another. One that is stuck must not stall a shim.
const LOCK_TIME: Duration = Duration::from_secs(1);

pub(super) fn append(path: &Path, mut text: String, max_size: u64) -> io::Result<()> {
    files::create_private_folder(path.parent().unwrap_or(path)).map_err(|error| error.source)?;
    let mut file = open(
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600),
        path,
    )?;
    // The lock keeps a line from going missing during a rotation. Without it, the line is only appended.
    let lock = Lock::exclusive(path, Wait::AtMost(LOCK_TIME));
    let is_locked = lock.is_ok();
    let mut size = file.metadata()?.size();
    // A write past this limit would kill the process.
    let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if size + text.len() as u64 >= limit {
        return Ok(());
    }
    if is_locked && size + text.len() as u64 > max_size {
        // Copied and emptied, not renamed: other writers have it open, and it may be a mounted file.
        // Where no copy can be made, the bound on its size comes first.
        let _ = fs::copy(path, older(path));
        file.set_len(0)?;
        size = 0;
    }
    let mut last = [b'\n'];
    if is_locked && size > 0 && file.read_exact_at(&mut last, size - 1).is_ok() && last != [b'\n'] {
        text.insert(0, '\n');
    }
    file.write_all(text.as_bytes())
}
