//! Holds the start of a long body on disk, in a file that has no name and so cannot be left behind.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytes::Bytes;
use futures_util::{Stream, stream};
use tokio::task::spawn_blocking;

use crate::limits;
use crate::memory::Share;

/// How much is read back at a time, in bytes.
const CHUNK: u64 = 64 << 10;

pub(crate) struct Spool {
    folder: PathBuf,
    /// The file is made when the first bytes come.
    file: Option<File>,
    length: u64,
    share: Share,
}

impl Spool {
    pub fn new(folder: PathBuf, share: Share) -> Self {
        Self {
            folder,
            file: None,
            length: 0,
            share,
        }
    }

    /// Adds all of `bytes`, or none.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let length = self.length + bytes.len() as u64;
        if length > limits::PACK {
            let gibibytes = limits::PACK >> 30;
            let why = format!("more than {gibibytes} GiB of it would have to be read");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        }
        self.share.grow(bytes.len())?;
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(&self.folder)?),
        };
        file.write_all_at(bytes, self.length)?;
        self.length = length;
        Ok(())
    }

    /// All that has been added, or `None` if there is nothing.
    pub fn into_chunks(self) -> Option<impl Stream<Item = io::Result<Bytes>> + Send> {
        self.file.as_ref()?;
        Some(stream::try_unfold(
            (self, 0),
            |(spool, offset)| async move {
                let read = spawn_blocking(move || {
                    let chunk = spool.chunk_at(offset)?;
                    Ok(chunk.map(|chunk| (chunk, (spool, offset + CHUNK))))
                });
                read.await?
            },
        ))
    }

    fn chunk_at(&self, offset: u64) -> io::Result<Option<Bytes>> {
        let (Some(file), left @ 1..) = (&self.file, self.length.saturating_sub(offset)) else {
            return Ok(None);
        };
        let mut chunk = vec![0; left.min(CHUNK) as usize];
        file.read_exact_at(&mut chunk, offset)?;
        Ok(Some(chunk.into()))
    }
}
