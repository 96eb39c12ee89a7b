//! How much room a save needs when the store's disk is full.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use ai_sandbox_support::At;

use crate::Result;

pub(crate) fn is_full_disk(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    )
}

/// A new file that goes on counting what is written to it after the disk has filled.
pub(crate) struct Measured {
    file: Option<File>,
    pub length: u64,
    pub full_disk: Option<io::Error>,
}

impl Measured {
    /// Creates the file, and its folder if need be.
    pub fn create(path: &Path) -> Result<Self> {
        let created = File::create(path).or_else(|_| {
            fs::create_dir_all(path.with_file_name(""))?;
            File::create(path)
        });
        let (file, full_disk) = match created {
            Err(error) if is_full_disk(&error) => (None, Some(error)),
            created => (Some(created.at("create", path)?), None),
        };
        Ok(Self {
            file,
            length: 0,
            full_disk,
        })
    }
}

impl Write for Measured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.file.as_mut().map(|file| file.write_all(bytes)) {
            Some(Err(error)) if is_full_disk(&error) => {
                self.file = None;
                self.full_disk = Some(error);
            }
            Some(Err(error)) => return Err(error),
            _ => {}
        }
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
