//! Tells the user, each second, how far a long save or restore has come.

use std::io::{self, Read, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use ai_sandbox_support::clock;

const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Progress {
    files: AtomicU64,
    bytes: AtomicU64,
}

impl Progress {
    /// Does `work`, and meanwhile reports it as `action`. With no action, nothing is said.
    ///
    /// A thread of its own reports, so a single slow step, such as a flush, is no silence.
    pub fn during<T>(action: Option<&str>, work: impl FnOnce(&Self) -> T) -> T {
        let progress = &Self::default();
        let Some(action) = action else {
            return work(progress);
        };
        thread::scope(|scope| {
            let (_working, finished) = channel::<()>();
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                while finished.recv_timeout(clock::pause(PAUSE)) == Err(RecvTimeoutError::Timeout) {
                    progress.report(action);
                }
            });
            work(progress)
        })
    }

    pub fn add(&self, files: u64, bytes: u64) {
        self.files.fetch_add(files, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }

    fn report(&self, action: &str) {
        let (files, size) = (self.files.load(Relaxed), self.bytes.load(Relaxed) >> 20);
        let line = format!("ai-sandbox: {action}: {files} files and {size} MiB so far\n");
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

/// A stream whose reads and writes count as progress.
pub(crate) struct Counted<'a, T>(pub T, pub &'a Progress);

impl<T: Read> Read for Counted<'_, T> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(bytes)?;
        self.1.add(0, length as u64);
        Ok(length)
    }
}

impl<T: Write> Write for Counted<'_, T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.0.write(bytes)?;
        self.1.add(0, length as u64);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
