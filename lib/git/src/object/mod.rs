//! git's objects: their ids, their bytes, and how they are stored. No filter, index, hook or setting has a say.

mod batch;
mod pack;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use ai_sandbox_support::Draft;
use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use gix_hash::Hasher;
use gix_object::encode::loose_header;
pub use gix_object::tree::{Entry as TreeEntry, EntryKind};
pub use gix_object::{Kind, TreeRefIter};
use gix_object::{Tree, WriteTo};
use rustix::fs::{AtFlags, Mode, chmodat, mkdirat};
use rustix::io::Errno;
use rustix::process::umask;

pub use self::batch::{Batch, Files};
pub use self::pack::empty_pack;
use crate::{HashKind, ObjectId};

/// A file takes at least this many bytes on disk, so a smaller one gains nothing from compression.
pub const BLOCK: u64 = 4096;

/// Which side of a copy has failed.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Read(io::Error),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// How an object is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// In a file of its own, which starts with the header that its id is made from.
    Loose,
    /// In a pack, which has headers of its own.
    Packed,
}

/// The id that an object with these contents has. It is an error if they were made to collide under SHA-1.
pub fn id_of(hash: HashKind, kind: Kind, contents: &[u8]) -> io::Result<ObjectId> {
    let mut hasher = gix_hash::hasher(hash);
    hasher.update(&loose_header(kind, contents.len() as u64));
    hasher.update(contents);
    finish(hasher)
}

/// Where a loose object is, from the folder `objects`.
pub fn loose_path(id: ObjectId) -> PathBuf {
    let mut name = id.to_string();
    name.insert(2, '/');
    name.into()
}

/// Compresses the first `size` bytes of `source` into `out` as one object, and returns its id.
pub fn write(
    hash: HashKind,
    (kind, size): (Kind, u64),
    source: impl Read,
    form: Form,
    out: impl Write,
) -> Result<ObjectId, CopyError> {
    let mut out = compressor(kind, size, form, out)?;
    let mut hasher = gix_hash::hasher(hash);
    hasher.update(&loose_header(kind, size));
    let (mut rest, mut buffer) = (source.take(size), vec![0; size.min(1 << 18) as usize]);
    while rest.limit() > 0 {
        let length = rest.read(&mut buffer).map_err(CopyError::Read)?;
        if length == 0 {
            let shrank = io::Error::other("it shrank while it was read");
            return Err(CopyError::Read(shrank));
        }
        hasher.update(&buffer[..length]);
        out.write_all(&buffer[..length])?;
    }
    out.finish()?.flush()?;
    finish(hasher).map_err(CopyError::Read)
}

/// Writes a loose object whose id is known already.
pub fn write_loose(kind: Kind, contents: &[u8], out: impl Write) -> io::Result<()> {
    let mut out = compressor(kind, contents.len() as u64, Form::Loose, out)?;
    out.write_all(contents)?;
    out.finish()?.flush()
}

/// Copies the contents of a loose object to `out`, and checks them against its id.
pub fn read_loose(id: ObjectId, file: File, mut out: impl Write) -> Result<(), CopyError> {
    let (mut source, mut header) = (BufReader::new(ZlibDecoder::new(file)), Vec::new());
    source.read_until(0, &mut header).map_err(CopyError::Read)?;
    let mut hasher = gix_hash::hasher(id.kind());
    hasher.update(&header);
    while let part @ [_, ..] = source.fill_buf().map_err(CopyError::Read)? {
        hasher.update(part);
        out.write_all(part)?;
        let length = part.len();
        source.consume(length);
    }
    match finish(hasher) {
        Ok(found) if found == id => Ok(()),
        _ => Err(CopyError::Read(io::Error::other("it is damaged"))),
    }
}

/// How a tree lists a link or a regular file that has this mode.
pub fn entry_kind(mode: u32) -> EntryKind {
    match mode {
        0o120000 => EntryKind::Link,
        _ if mode & 0o100 == 0 => EntryKind::Blob,
        _ => EntryKind::BlobExecutable,
    }
}

/// The contents of a tree with these entries, which may come in any order.
pub fn tree(mut entries: Vec<TreeEntry>) -> io::Result<Vec<u8>> {
    entries.sort_unstable();
    let mut contents = Vec::new();
    Tree { entries }.write_to(&mut contents)?;
    Ok(contents)
}

/// The contents of a commit by ai-sandbox. `time` is in seconds since 1970.
pub fn commit(
    tree: ObjectId,
    parents: impl IntoIterator<Item = ObjectId>,
    time: u64,
    message: &str,
) -> String {
    let mut text = format!("tree {tree}\n");
    text.extend(parents.into_iter().map(|id| format!("parent {id}\n")));
    let signature = format!("ai-sandbox <> {time} +0000");
    format!("{text}author {signature}\ncommitter {signature}\n\n{message}\n")
}

/// The hash of everything in `source`, with which a pack and its index end.
fn checksum(hash: HashKind, mut source: impl Read) -> io::Result<ObjectId> {
    let mut out = gix_hash::io::Write::new(io::sink(), hash);
    io::copy(&mut source, &mut out)?;
    finish(out.hash)
}

/// A stream that is ready for the contents of an object.
fn compressor<W: Write>(kind: Kind, size: u64, form: Form, out: W) -> io::Result<ZlibEncoder<W>> {
    let level = if form == Form::Loose && size < BLOCK - 64 {
        Compression::none()
    } else {
        Compression::fast()
    };
    let mut out = ZlibEncoder::new(out, level);
    if form == Form::Loose {
        out.write_all(&loose_header(kind, size))?;
    }
    Ok(out)
}

fn finish(hasher: Hasher) -> io::Result<ObjectId> {
    hasher.try_finalize().map_err(io::Error::other)
}

/// A draft with the permissions that git gives an object. In a private folder, it is private too.
fn read_only_draft(objects: &File) -> io::Result<(Draft<'_>, File)> {
    // The only way to read the mask is to set it.
    let mask = umask(Mode::RWXG | Mode::RWXO);
    umask(mask);
    let mut readable = (Mode::RUSR | Mode::RGRP | Mode::ROTH) - mask;
    if rustix::fs::fstat(objects)?.st_mode & 0o077 == 0 {
        readable = Mode::RUSR;
    }
    let (draft, file) = Draft::file(objects)?;
    rustix::fs::fchmod(&file, readable)?;
    Ok((draft, file))
}

/// Gives a draft its name in a subfolder of `objects`.
fn publish(objects: &File, draft: Draft, name: &Path) -> io::Result<()> {
    // A new subfolder gets the permissions of its parent, as a repository that a group shares needs.
    let mode = Mode::from_raw_mode(rustix::fs::fstat(objects)?.st_mode);
    let subfolder = name.parent().unwrap_or(name);
    match mkdirat(objects, subfolder, mode) {
        Ok(()) => _ = chmodat(objects, subfolder, mode, AtFlags::empty()),
        Err(Errno::EXIST) => {}
        Err(error) => return Err(error.into()),
    }
    draft.create_if_missing(name)
}
