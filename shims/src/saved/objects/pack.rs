//! A pack and its index, both in version 2 of git's formats, with no deltas.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::CrcWriter;

use super::draft::Draft;
use super::{Hasher, Id, Kind};

/// The signature, the version, and room for the number of objects.
const HEADER: &[u8; 12] = b"PACK\0\0\0\x02\0\0\0\0";
const INDEX_HEADER: &[u8] = b"\xfftOc\0\0\0\x02";
/// In the index, an offset with this bit is a position in the table of 64-bit offsets.
const LARGE: u32 = 1 << 31;

pub(super) struct Pack {
    draft: Draft,
    /// The offset of each object, and the CRC of its entry.
    entries: BTreeMap<Id, (u64, u32)>,
}

impl Pack {
    pub fn new_in(objects: &Path) -> io::Result<Self> {
        let mut draft = Draft::new_in(objects)?;
        draft.file.write_all(HEADER)?;
        Ok(Self {
            draft,
            entries: BTreeMap::new(),
        })
    }

    /// `compress` writes the object's data, and returns its id.
    pub fn add<E: From<io::Error>>(
        &mut self,
        kind: Kind,
        size: u64,
        compress: impl FnOnce(&mut dyn Write) -> Result<Id, E>,
    ) -> Result<Id, E> {
        let mut file = &self.draft.file;
        let offset = file.stream_position()?;
        let mut out = CrcWriter::new(BufWriter::new(file));
        // The kind and four bits of the size, then seven bits at a time. The top bit says that more follow.
        let (mut byte, mut rest) = ((kind as u8) << 4 | (size & 0xf) as u8, size >> 4);
        while rest > 0 {
            out.write_all(&[byte | 0x80])?;
            (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
        }
        out.write_all(&[byte])?;
        let id = compress(&mut out)?;
        out.flush()?;
        match self.entries.entry(id.clone()) {
            Entry::Vacant(entry) => _ = entry.insert((offset, out.crc().sum())),
            // A pack may hold an object only once.
            Entry::Occupied(_) => file
                .set_len(offset)
                .and_then(|()| file.seek(SeekFrom::Start(offset)).map(drop))?,
        }
        Ok(id)
    }

    pub fn publish(self, objects: &Path, hasher: Hasher) -> io::Result<()> {
        let mut file = &self.draft.file;
        let count = u32::try_from(self.entries.len()).map_err(io::Error::other)?;
        file.write_all_at(&count.to_be_bytes(), HEADER.len() as u64 - 4)?;
        file.rewind()?;
        let mut whole = hasher.clone();
        io::copy(&mut file, &mut whole)?;
        let checksum = whole.finish();
        file.write_all(&checksum)?;
        file.sync_data()?;

        let mut index = Draft::new_in(objects)?;
        index.file.write_all(&self.index(&checksum, hasher)?)?;
        index.file.sync_data()?;
        let name =
            super::subfolder(objects, "pack")?.join(format!("pack-{}", hex::encode(checksum)));
        // git finds a pack by its index, so that comes last.
        self.draft.publish(&name.with_extension("pack"))?;
        index.publish(&name.with_extension("idx"))
    }

    fn index(&self, pack_checksum: &[u8], mut hasher: Hasher) -> io::Result<Vec<u8>> {
        let (mut index, mut large_offsets) = (INDEX_HEADER.to_vec(), Vec::new());
        let ids: Vec<_> = self.entries.keys().collect();
        for first_byte in 0..=u8::MAX {
            index.extend(
                (ids.partition_point(|id| id.first() <= Some(&first_byte)) as u32).to_be_bytes(),
            );
        }
        index.extend(ids.into_iter().flatten());
        index.extend(self.entries.values().flat_map(|(_, crc)| crc.to_be_bytes()));
        for &(offset, _) in self.entries.values() {
            let short = u32::try_from(offset)
                .ok()
                .filter(|short| *short < LARGE)
                .unwrap_or_else(|| {
                    large_offsets.push(offset);
                    LARGE | (large_offsets.len() as u32 - 1)
                });
            index.extend(short.to_be_bytes());
        }
        index.extend(large_offsets.into_iter().flat_map(u64::to_be_bytes));
        index.extend(pack_checksum);
        hasher.write_all(&index)?;
        index.extend(hasher.finish());
        Ok(index)
    }
}
