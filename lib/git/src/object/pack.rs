//! A pack and its index, both in version 2 of git's formats, with no deltas.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use ai_sandbox_support::Draft;
use flate2::CrcWriter;

use super::{CopyError, Form, Kind, checksum, publish, read_only_draft};
use crate::{HashKind, ObjectId};

/// The signature, the version, and room for the number of objects.
const HEADER: &[u8; 12] = b"PACK\0\0\0\x02\0\0\0\0";
const INDEX_HEADER: &[u8] = b"\xfftOc\0\0\0\x02";
/// In the index, an offset with this bit is a position in the table of 64-bit offsets.
const LARGE: u32 = 1 << 31;

/// A pack that is being written.
pub(super) struct Pack<'a> {
    objects: &'a File,
    hash: HashKind,
    draft: Draft<'a>,
    file: File,
    /// The offset of each object, and the CRC of its entry.
    entries: BTreeMap<ObjectId, (u64, u32)>,
}

/// A pack with no objects, for a push of what the other side has already.
pub fn empty_pack(hash: HashKind) -> io::Result<Vec<u8>> {
    Ok([HEADER, checksum(hash, &HEADER[..])?.as_slice()].concat())
}

impl<'a> Pack<'a> {
    pub fn new(objects: &'a File, hash: HashKind) -> io::Result<Self> {
        let (draft, mut file) = read_only_draft(objects)?;
        file.write_all(HEADER)?;
        Ok(Self {
            objects,
            hash,
            draft,
            file,
            entries: BTreeMap::new(),
        })
    }

    pub fn add(&mut self, kind: Kind, size: u64, source: impl Read) -> Result<ObjectId, CopyError> {
        let mut file = &self.file;
        let offset = file.stream_position()?;
        let mut out = CrcWriter::new(BufWriter::new(file));
        let number = match kind {
            Kind::Commit => 1,
            Kind::Tree => 2,
            Kind::Blob => 3,
            Kind::Tag => 4,
        };
        // The kind and four bits of the size, then seven bits at a time. The top bit says that more follow.
        let (mut byte, mut rest) = (number << 4 | (size & 0xf) as u8, size >> 4);
        while rest > 0 {
            out.write_all(&[byte | 0x80])?;
            (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
        }
        out.write_all(&[byte])?;
        let id = super::write(self.hash, (kind, size), source, Form::Packed, &mut out)?;
        if let Entry::Vacant(entry) = self.entries.entry(id) {
            entry.insert((offset, out.crc().sum()));
        } else {
            // A pack may hold an object only once.
            file.set_len(offset)?;
            file.seek(SeekFrom::Start(offset))?;
        }
        Ok(id)
    }

    pub fn publish(self) -> io::Result<()> {
        let mut file = &self.file;
        let count = u32::try_from(self.entries.len()).map_err(io::Error::other)?;
        file.write_all_at(&count.to_be_bytes(), HEADER.len() as u64 - 4)?;
        file.rewind()?;
        let sum = checksum(self.hash, file)?;
        file.write_all(sum.as_slice())?;
        file.sync_data()?;

        let (index, mut index_file) = read_only_draft(self.objects)?;
        index_file.write_all(&self.index(sum)?)?;
        index_file.sync_data()?;
        // git finds a pack by its index, so that comes last.
        for (draft, ending) in [(self.draft, "pack"), (index, "idx")] {
            let name = format!("pack/pack-{sum}.{ending}");
            publish(self.objects, draft, name.as_ref())?;
        }
        Ok(())
    }

    fn index(&self, pack_checksum: ObjectId) -> io::Result<Vec<u8>> {
        let (mut index, mut large_offsets) = (INDEX_HEADER.to_vec(), Vec::new());
        let ids: Vec<_> = self.entries.keys().collect();
        for first_byte in 0..=u8::MAX {
            let count = ids.partition_point(|id| id.first_byte() <= first_byte);
            index.extend((count as u32).to_be_bytes());
        }
        index.extend(ids.into_iter().flat_map(ObjectId::as_slice));
        index.extend(self.entries.values().flat_map(|(_, crc)| crc.to_be_bytes()));
        for &(offset, _) in self.entries.values() {
            if offset < LARGE.into() {
                index.extend((offset as u32).to_be_bytes());
            } else {
                index.extend((LARGE | large_offsets.len() as u32).to_be_bytes());
                large_offsets.push(offset);
            }
        }
        index.extend(large_offsets.into_iter().flat_map(u64::to_be_bytes));
        index.extend(pack_checksum.as_slice());
        index.extend(checksum(self.hash, &index[..])?.as_slice());
        Ok(index)
    }
}
