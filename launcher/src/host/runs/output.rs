//! The output of a detached run, in numbered files in its folder. Only the last two are kept.
//!
//! A file is a series of pieces. Each has a byte for its kind, its length in four bytes with the highest first, and then
//! its bytes. Every file but the first starts with the terminal's modes, for a reader that has missed what came before.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use ai_sandbox_support::files::if_found;

use super::RunFolder;
use crate::link::messages::{Channel, PIECE};

/// The size at which a file is full, in bytes.
const FILE_SIZE: u64 = 8 << 20;
const HEADER: usize = 5;
/// The kinds of piece.
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const MODES: u8 = 3;

pub(in crate::host) struct Writer {
    folder: RunFolder,
    number: u64,
    file: File,
    size: u64,
}

/// A reader that can go on when more has been written.
pub(in crate::host) struct Reader {
    folder: RunFolder,
    /// The number of the open file, and how far it has been read.
    open: Option<(u64, File)>,
    offset: u64,
    /// Whether the file before the open one was not read.
    has_skipped: bool,
}

pub(in crate::host) enum Piece {
    Bytes(Channel, Vec<u8>),
    /// Some output is no longer kept. These bytes put a terminal into the modes that it had set.
    Gap(Vec<u8>),
}

fn path(folder: &RunFolder, number: u64) -> PathBuf {
    folder.0.join(format!("output.{number}"))
}

fn create(folder: &RunFolder, number: u64) -> io::Result<File> {
    let mut options = File::options();
    options.append(true).create(true).mode(0o600);
    options.open(path(folder, number))
}

impl Writer {
    pub fn create(folder: &RunFolder) -> io::Result<Self> {
        Ok(Self {
            file: create(folder, 0)?,
            folder: folder.clone(),
            number: 0,
            size: 0,
        })
    }

    /// Adds a piece. `modes` is asked for the terminal's modes if that takes a new file.
    pub fn append(
        &mut self,
        channel: Channel,
        bytes: &[u8],
        modes: impl FnOnce() -> Vec<u8>,
    ) -> io::Result<()> {
        if self.size >= FILE_SIZE {
            if let Some(oldest) = self.number.checked_sub(1) {
                let _ = fs::remove_file(path(&self.folder, oldest));
            }
            self.file = create(&self.folder, self.number + 1)?;
            (self.number, self.size) = (self.number + 1, 0);
            self.write(MODES, &modes())?;
        }
        match channel {
            Channel::Stdout => self.write(STDOUT, bytes),
            Channel::Stderr => self.write(STDERR, bytes),
        }
    }

    /// Writes a piece whole or not at all, so that a full disk leaves the file readable.
    fn write(&mut self, kind: u8, bytes: &[u8]) -> io::Result<()> {
        let piece = [&[kind][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat();
        if let Err(error) = self.file.write_all(&piece) {
            let _ = self.file.set_len(self.size);
            return Err(error);
        }
        self.size += piece.len() as u64;
        Ok(())
    }
}

impl Reader {
    pub fn new(folder: &RunFolder) -> Self {
        Self {
            folder: folder.clone(),
            open: None,
            offset: 0,
            has_skipped: false,
        }
    }

    /// The next piece, or `None` if no more has been written so far.
    pub fn next(&mut self) -> io::Result<Option<Piece>> {
        loop {
            let mut piece = self.read()?;
            if piece.is_none() {
                let Some(later) = self.later_file()? else {
                    return Ok(None);
                };
                // The open file may have grown between the reading and the listing.
                piece = self.read()?;
                if piece.is_none() {
                    self.open_file(later)?;
                }
            }
            match piece {
                Some((STDOUT, bytes)) => return Ok(Some(Piece::Bytes(Channel::Stdout, bytes))),
                Some((STDERR, bytes)) => return Ok(Some(Piece::Bytes(Channel::Stderr, bytes))),
                Some((MODES, bytes)) if self.has_skipped => return Ok(Some(Piece::Gap(bytes))),
                _ => {}
            }
        }
    }

    fn expected(&self) -> u64 {
        self.open
            .as_ref()
            .map_or(0, |(number, _)| number.saturating_add(1))
    }

    /// The number of the first file after the open one.
    fn later_file(&self) -> io::Result<Option<u64>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.folder.0)? {
            let name = entry?.file_name();
            numbers.extend(
                name.to_str()
                    .and_then(|it| it.strip_prefix("output.")?.parse::<u32>().ok()),
            );
        }
        Ok(numbers
            .into_iter()
            .map(u64::from)
            .filter(|it| *it >= self.expected())
            .min())
    }

    /// Goes on in a later file, unless that has just been deleted.
    fn open_file(&mut self, number: u64) -> io::Result<()> {
        if let Some(file) = if_found(File::open(path(&self.folder, number)))? {
            self.has_skipped = number != self.expected();
            (self.open, self.offset) = (Some((number, file)), 0);
        }
        Ok(())
    }

    /// The kind and the bytes of the next piece in the open file, if all of it is there.
    fn read(&mut self) -> io::Result<Option<(u8, Vec<u8>)>> {
        let Some((_, file)) = &self.open else {
            return Ok(None);
        };
        let fill = |buffer: &mut [u8], offset| match file.read_exact_at(buffer, offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            outcome => outcome.map(|()| true),
        };
        let mut header = [0; HEADER];
        if !fill(&mut header, self.offset)? {
            return Ok(None);
        }
        let [kind, length @ ..] = header;
        let length = u32::from_be_bytes(length) as usize;
        if length > 2 * PIECE {
            return Err(io::Error::other("it is damaged"));
        }
        let mut bytes = vec![0; length];
        if !fill(&mut bytes, self.offset + HEADER as u64)? {
            return Ok(None);
        }
        self.offset += (HEADER + length) as u64;
        Ok(Some((kind, bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of gaps and of bytes that a reader has still to get.
    fn rest(reader: &mut Reader) -> (usize, u64) {
        let (mut gaps, mut size) = (0, 0);
        while let Some(piece) = reader.next().unwrap() {
            match piece {
                Piece::Gap(modes) => gaps += usize::from(modes == b"modes"),
                Piece::Bytes(_, bytes) => size += bytes.len() as u64,
            }
        }
        (gaps, size)
    }

    #[test]
    fn a_reader_that_keeps_up_gets_all_and_a_late_one_learns_of_the_gap() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = RunFolder(scratch.path().to_owned());
        let (mut writer, mut early) = (Writer::create(&folder).unwrap(), Reader::new(&folder));
        for _ in 0..3 * FILE_SIZE / PIECE as u64 {
            writer
                .append(Channel::Stdout, &[b'x'; PIECE], || b"modes".into())
                .unwrap();
            assert_eq!(rest(&mut early), (0, PIECE as u64));
        }
        assert_eq!(rest(&mut Reader::new(&folder)), (1, 2 * FILE_SIZE));
        assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 2);
    }
}
