//! Tells the user, every two seconds, how far a long save or restore has come.

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Progress {
    /// What is being done, or `None` to say nothing.
    action: Option<&'static str>,
    last_said: Instant,
    files: u64,
    bytes: u64,
}

impl Progress {
    pub fn new(action: Option<&'static str>) -> Self {
        Self {
            action,
            last_said: Instant::now(),
            files: 0,
            bytes: 0,
        }
    }

    pub fn add(&mut self, files: u64, bytes: u64) {
        self.files += files;
        self.bytes += bytes;
        if let Some(action) = self.action
            && self.last_said.elapsed() > PAUSE
        {
            let so_far = format!("{} files and {} MiB so far", self.files, self.bytes >> 20);
            let _ = writeln!(io::stderr(), "ai-sandbox: {action}: {so_far}");
            self.last_said = Instant::now();
        }
    }
}

/// A file whose reads and writes count as progress.
pub(crate) struct Counted<'a>(pub &'a File, pub &'a mut Progress);

impl Read for Counted<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(bytes)?;
        self.1.add(0, length as u64);
        Ok(length)
    }
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.0.write(bytes)?;
        self.1.add(0, length as u64);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
