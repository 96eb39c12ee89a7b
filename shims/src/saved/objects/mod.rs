//! Adds objects to a repository, all of them or none.
//!
//! git's own commands write through temporary files, and leave them behind when the disk fills or
//! they are killed. Here nothing has a name until every object is whole. No filter, index, hook or
//! setting has a say in the bytes.

mod draft;
mod pack;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha1::{Digest, Sha1};
use sha2::Sha256;

pub(super) use self::draft::Draft;
use self::pack::Pack;
use crate::git::porcelain;
use crate::git::query::QueryError;
use crate::git::repo::Repo;

/// More objects than this go into one pack. Each loose one keeps a file open until the end.
const MAX_LOOSE: usize = 100;

/// An object id, as bytes.
pub(super) type Id = Vec<u8>;
/// The mode and id of each file in a tree, by its path.
pub(super) type Files = BTreeMap<Vec<u8>, (String, Id)>;

/// The kind of an object, with its number in a pack.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
}

/// Which side of a copy has failed.
pub(super) enum CopyError {
    Read(io::Error),
    Write(io::Error),
}

/// Objects that are not yet part of the repository.
pub(super) struct NewObjects {
    pub folder: PathBuf,
    hasher: Hasher,
    storage: Storage,
}

enum Storage {
    Loose(Vec<(Id, Draft)>),
    Packed(Pack),
}

/// The repository's hash function.
#[derive(Clone)]
enum Hasher {
    Sha1(Sha1),
    Sha256(Sha256),
}

impl NewObjects {
    /// `expected` is about how many objects there will be.
    pub fn open(repo: &Repo, expected: usize) -> Result<Self, QueryError> {
        let printed = repo
            .git("rev-parse --show-object-format --path-format=absolute --git-path objects")?
            .output()?;
        let (hasher, folder) = match printed
            .strip_suffix(b"\n")
            .and_then(|lines| lines.split_once_str("\n"))
        {
            Some((b"sha1", folder)) => (Hasher::Sha1(Sha1::new()), porcelain::path(folder)),
            Some((b"sha256", folder)) => (Hasher::Sha256(Sha256::new()), porcelain::path(folder)),
            _ => return Err(QueryError::Garbled("rev-parse")),
        };
        let storage = if expected > MAX_LOOSE {
            Storage::Packed(Pack::new_in(&folder)?)
        } else {
            Storage::Loose(Vec::new())
        };
        Ok(Self {
            folder,
            hasher,
            storage,
        })
    }

    pub fn add(&mut self, kind: Kind, bytes: &[u8]) -> io::Result<Id> {
        self.copy(kind, bytes.len() as u64, bytes)
            .map_err(|(CopyError::Read(error) | CopyError::Write(error))| error)
    }

    /// Adds the first `size` bytes of `source`.
    pub fn copy(&mut self, kind: Kind, size: u64, source: impl Read) -> Result<Id, CopyError> {
        let header = format!("{} {size}\0", kind.name());
        let mut hasher = self.hasher.clone();
        // A loose object holds the header that its id is made from, and a packed one does not.
        let compress = |out: &mut dyn Write, is_loose: bool| {
            let mut out = ZlibEncoder::new(out, Compression::fast());
            hasher.write_all(header.as_bytes())?;
            out.write_all(if is_loose { header.as_bytes() } else { b"" })?;
            let (mut rest, mut buffer) = (source.take(size), vec![0; size.min(1 << 16) as usize]);
            while rest.limit() > 0 {
                let length = rest.read(&mut buffer).map_err(CopyError::Read)?;
                if length == 0 {
                    return Err(CopyError::Read(io::Error::other(
                        "it changed while it was being saved",
                    )));
                }
                hasher.write_all(&buffer[..length])?;
                out.write_all(&buffer[..length])?;
            }
            out.finish()?;
            Ok(hasher.finish())
        };
        match &mut self.storage {
            Storage::Packed(pack) => pack.add(kind, size, |out| compress(out, false)),
            Storage::Loose(drafts) => {
                let mut draft = Draft::new_in(&self.folder)?;
                let id = compress(&mut draft.file, true)?;
                drafts.push((id.clone(), draft));
                Ok(id)
            }
        }
    }

    /// Adds a tree for each folder of `files`, and returns that of the root.
    pub fn add_tree(&mut self, files: &Files) -> io::Result<Id> {
        // Sorting whole paths by their bytes gives the order that git requires of each tree.
        self.add_folder(&files.iter().collect::<Vec<_>>(), 0)
    }

    /// The first `skipped` bytes of each path name the folder.
    fn add_folder(
        &mut self,
        files: &[(&Vec<u8>, &(String, Id))],
        skipped: usize,
    ) -> io::Result<Id> {
        let subfolder = |path: &'_ [u8]| {
            path[skipped..]
                .find_byte(b'/')
                .map(|end| path[skipped..][..end].to_vec())
        };
        let mut tree = Vec::new();
        for group in files
            .chunk_by(|(a, _), (b, _)| subfolder(a).is_some_and(|name| Some(name) == subfolder(b)))
        {
            let (path, (mode, id)) = group[0];
            tree.extend(match subfolder(path) {
                Some(name) => [
                    b"40000 ",
                    &name[..],
                    b"\0",
                    &self.add_folder(group, skipped + name.len() + 1)?[..],
                ]
                .concat(),
                None => [mode.as_bytes(), b" ", &path[skipped..], b"\0", id].concat(),
            });
        }
        self.add(Kind::Tree, &tree)
    }

    pub fn publish(self) -> io::Result<()> {
        match self.storage {
            Storage::Packed(pack) => pack.publish(&self.folder, self.hasher),
            Storage::Loose(drafts) => drafts.into_iter().try_for_each(|(id, draft)| {
                let name = hex::encode(id);
                let (first_byte, rest) = name.split_at(2);
                draft.publish(&subfolder(&self.folder, first_byte)?.join(rest))
            }),
        }
    }
}

/// A new folder gets the permissions of its parent, as a repository that a group shares needs.
fn subfolder(objects: &Path, name: &str) -> io::Result<PathBuf> {
    let folder = objects.join(name);
    match fs::create_dir(&folder) {
        Ok(()) => _ = fs::set_permissions(&folder, objects.metadata()?.permissions()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    Ok(folder)
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::Tree => "tree",
            Self::Blob => "blob",
        }
    }
}

impl Hasher {
    fn finish(self) -> Id {
        match self {
            Self::Sha1(hasher) => hasher.finalize().to_vec(),
            Self::Sha256(hasher) => hasher.finalize().to_vec(),
        }
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Sha1(hasher) => hasher.write(bytes),
            Self::Sha256(hasher) => hasher.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl From<io::Error> for CopyError {
    fn from(error: io::Error) -> Self {
        Self::Write(error)
    }
}
