//! Reads several logs as one, in the order of time, and can go on from where it stopped.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_support::files::if_found;
use ai_sandbox_support::{At, PathError};

use super::{Entry, older, open};

/// The longest line that is read, in bytes. A longer one is no entry of ours, and is skipped without being held in memory.
const MAX_LINE: u64 = 1 << 20;
/// The bytes that are read from a file at a time. It is closed in between, since there may be thousands.
const BATCH: u64 = 8 << 10;

/// A reader of logs, which remembers how far it has come in each.
#[derive(Default)]
pub struct Reader {
    /// How far each file has been read, by device and inode, since a sandbox's log moves when it ends.
    offsets: BTreeMap<(u64, u64), u64>,
    has_read: bool,
    /// The lines that a full disk cut short, or that something else wrote.
    pub unreadable: usize,
}

/// The part of one file that is still to be read.
struct Cursor {
    path: PathBuf,
    id: (u64, u64),
    offset: u64,
    /// Reading stops at the size that it had at first, since a device may have no end.
    end: u64,
    entries: VecDeque<Entry>,
}

impl Reader {
    /// Passes each entry that it has not passed before to `visit`.
    pub fn read<E: From<PathError>>(
        &mut self,
        logs: &[PathBuf],
        mut visit: impl FnMut(Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut paths = logs.to_vec();
        // What is rotated away after the first call has been read already.
        if !self.has_read {
            paths.splice(0..0, logs.iter().map(|log| older(log)));
        }
        let mut cursors = Vec::from_iter(paths.into_iter().filter_map(|path| self.cursor(path)));
        let mut queue = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            queue.extend(self.next_time(cursor)?.map(|time| Reverse((time, index))));
        }
        while let Some(Reverse((_, index))) = queue.pop() {
            let cursor = &mut cursors[index];
            if let Some(entry) = cursor.entries.pop_front() {
                visit(entry)?;
            }
            queue.extend(self.next_time(cursor)?.map(|time| Reverse((time, index))));
        }
        self.offsets
            .extend(cursors.iter().map(|cursor| (cursor.id, cursor.offset)));
        self.has_read = true;
        Ok(())
    }

    /// A reader that takes the first `offset` bytes of `log` as read.
    pub fn starting_at(log: &Path, offset: u64) -> Self {
        let mut reader = Self::default();
        if let (Some(cursor), 1..) = (reader.cursor(log.to_owned()), offset) {
            reader.offsets.insert(cursor.id, offset);
            reader.has_read = true;
        }
        reader
    }

    fn cursor(&self, path: PathBuf) -> Option<Cursor> {
        let file = fs::metadata(&path).ok()?;
        let (id, end) = ((file.dev(), file.ino()), file.size());
        let offset = self
            .offsets
            .get(&id)
            .copied()
            .filter(|offset| *offset <= end)
            .unwrap_or(0);
        Some(Cursor {
            path,
            id,
            offset,
            end,
            entries: VecDeque::new(),
        })
    }

    fn next_time(&mut self, cursor: &mut Cursor) -> Result<Option<String>, PathError> {
        while cursor.entries.is_empty() && cursor.offset < cursor.end {
            if if_found(self.fill(cursor))
                .at("read", &cursor.path)?
                .is_none()
            {
                break;
            }
        }
        Ok(cursor
            .entries
            .front()
            .map(|entry| entry.time.chars().take(30).collect()))
    }

    fn fill(&mut self, cursor: &mut Cursor) -> io::Result<()> {
        let mut file = open(File::options().read(true), &cursor.path)?;
        file.seek(SeekFrom::Start(cursor.offset))?;
        let mut reader = BufReader::new(file.take(cursor.end - cursor.offset));
        let stop = cursor.offset + BATCH;
        let mut text = Vec::new();
        while cursor.offset < stop.min(cursor.end) {
            text.clear();
            let mut length = (&mut reader).take(MAX_LINE).read_until(b'\n', &mut text)?;
            if length as u64 == MAX_LINE && !text.ends_with(b"\n") {
                text.clear();
                length += reader.skip_until(b'\n')?;
            }
            if length == 0 {
                cursor.end = cursor.offset;
                break;
            }
            cursor.offset += length as u64;
            match serde_json::from_slice(&text) {
                Ok(entry) => cursor.entries.push_back(entry),
                Err(_) => self.unreadable += 1,
            }
        }
        Ok(())
    }
}
