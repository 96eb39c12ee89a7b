//! Writes and copies files without turning their holes into data.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use ai_sandbox_git::object::BLOCK;
use rustix::io::Errno;

static ZEROS: [u8; BLOCK as usize] = [0; BLOCK as usize];

/// Writes to an empty file, and leaves a hole for each block of zeros. It has to be flushed at the end.
pub(crate) struct SparseWriter<'a> {
    file: &'a File,
    length: u64,
    /// The end of the last data that has been written.
    data_end: u64,
}

impl<'a> SparseWriter<'a> {
    pub fn new(file: &'a File) -> Self {
        Self {
            file,
            length: 0,
            data_end: 0,
        }
    }
}

impl Write for SparseWriter<'_> {
    /// Takes the first run of blocks that are all zeros, or of which none is.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_zero = |block: &[u8]| *block == ZEROS[..block.len()];
        let to_boundary = (BLOCK - self.length % BLOCK) as usize;
        let (first, rest) = bytes.split_at(to_boundary.min(bytes.len()));
        let (is_hole, blocks) = (is_zero(first), rest.chunks(ZEROS.len()));
        let alike = blocks.take_while(|block| is_zero(block) == is_hole);
        let run = first.len() + alike.map(<[u8]>::len).sum::<usize>();
        if !is_hole {
            if self.data_end != self.length {
                self.file.seek(SeekFrom::Start(self.length))?;
            }
            self.file.write_all(&bytes[..run])?;
            self.data_end = self.length + run as u64;
        }
        self.length += run as u64;
        Ok(run)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.data_end == self.length {
            return Ok(());
        }
        self.file.set_len(self.length)
    }
}

/// Makes the empty file `to` share the blocks of `from`, as btrfs and XFS can.
pub(crate) fn reflink(from: &File, to: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::ioctl_ficlone(to, from)?);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (from, to);
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Copies `from` to the empty file `to` without reading its holes. It fails if there are more than `limit` bytes of data.
pub(crate) fn copy_data(mut from: &File, mut to: &File, mut limit: u64) -> io::Result<()> {
    use rustix::fs::{SeekFrom as Find, seek};
    let mut end = 0;
    loop {
        let start = match seek(from, Find::Data(end)) {
            Err(Errno::NXIO) => return to.set_len(from.metadata()?.len()),
            start => start?,
        };
        end = seek(from, Find::Hole(start))?.max(start + 1);
        limit = (limit.checked_sub(end - start)).ok_or(io::ErrorKind::FileTooLarge)?;
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
}
