//! Appends to a log that several processes may share.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

use super::{older, open};

pub(super) fn append(path: &Path, mut text: String, max_size: u64) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path.parent().unwrap_or(path))?;
    let mut file = open(
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600),
        path,
    )?;
    // The lock keeps a line from going missing during a rotation. A stuck holder must not stall the shim.
    let is_locked = (0..200).any(|_| {
        file.try_lock()
            .inspect_err(|_| thread::sleep(Duration::from_millis(5)))
            .is_ok()
    });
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
