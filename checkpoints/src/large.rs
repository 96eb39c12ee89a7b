//! The files that are too large for a checkpoint, and are kept beside it in ways that take little or no room.
//!
//! The tree holds a short description of such a file. The store's folder `large` has the file itself, under the id of that
//! description and the way in which it is kept.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::{ObjectId, parse_id};
use ai_sandbox_support::{At, Draft, files};
use rustix::fs::{AtFlags, CWD, linkat};

use crate::Result;
use crate::folder::{Folder, Status};
use crate::sparse::{copy_data, reflink};

/// How a description begins. It names the version of the format.
const HEADER: &str = "ai-sandbox large file 1";
/// The unit in which `stat` counts a file's room on disk, in bytes.
const SECTOR: u64 = 512;

/// How a large file is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Way {
    /// A reflink, or a copy of a sparse file's data.
    #[error("a copy")]
    Copy,
    #[error("a hard link, which survives a deletion but not an overwrite")]
    Link,
}

/// What a description says of a file.
pub(crate) struct Description {
    pub mode: u32,
    pub inode: u64,
    size: u64,
    modified: i128,
}

impl Description {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?.strip_prefix(HEADER)?;
        let mut fields = text.strip_prefix('\n')?.split_whitespace();
        Some(Self {
            mode: u32::from_str_radix(fields.next()?, 8).ok()?,
            inode: fields.next()?.parse().ok()?,
            size: fields.next()?.parse().ok()?,
            modified: fields.next()?.parse().ok()?,
        })
    }

    /// Whether a hard link with this status still has the contents that were described.
    pub fn fits(&self, status: &Status) -> bool {
        (self.size, self.modified) == (status.size, status.modified)
    }
}

/// A file on disk, with the names that it has in the folder `large`.
pub(crate) struct Kept {
    pub names: Vec<(ObjectId, PathBuf)>,
    /// The bytes that deleting all those names would free.
    pub size: u64,
}

pub(crate) struct LargeFiles {
    folder: PathBuf,
}

impl LargeFiles {
    pub fn in_store(store: &Path) -> Self {
        let folder = store.join("large");
        Self { folder }
    }

    /// The description of a file. It leaves out the time of the last change, which making a hard link moves.
    pub fn describe(status: &Status) -> String {
        let (mode, inode, size) = (status.mode, status.inode, status.size);
        format!("{HEADER}\n{mode:o} {inode} {size} {}\n", status.modified)
    }

    /// Where and how the file with this description is kept.
    pub fn find(&self, id: ObjectId) -> Option<(PathBuf, Way)> {
        let places = [Way::Copy, Way::Link].map(|way| (self.path(id, way), way));
        places.into_iter().find(|(path, _)| path.is_file())
    }

    /// Keeps `file`, which is `name` in `parent`, in the best way that works. At most `limit` bytes are copied.
    pub fn keep(
        &self,
        id: ObjectId,
        parent: &Folder,
        name: &OsStr,
        file: &File,
        limit: u64,
    ) -> Option<Way> {
        if let Some((_, way)) = self.find(id) {
            return Some(way);
        }
        files::create_private_folder(&self.folder).ok()?;
        if self.copy(id, file, limit).is_ok() {
            return Some(Way::Copy);
        }
        let path = self.path(id, Way::Link);
        linkat(parent, name, CWD, &path, AtFlags::empty()).ok()?;
        // Something else may have taken the name since the file was opened.
        if path.symlink_metadata().ok()?.ino() != file.metadata().ok()?.ino() {
            let _ = fs::remove_file(path);
            return None;
        }
        Some(Way::Link)
    }

    fn copy(&self, id: ObjectId, file: &File, limit: u64) -> io::Result<()> {
        let folder = Folder::at(&self.folder)?;
        let (draft, copy) = Draft::file(&folder)?;
        if let Err(error) = reflink(file, &copy) {
            if file.metadata()?.blocks().saturating_mul(SECTOR) > limit {
                return Err(error);
            }
            copy_data(file, &copy, limit)?;
        }
        copy.sync_data()?;
        draft.replace(self.path(id, Way::Copy))
    }

    /// Every kept file, the newest first.
    pub fn all(&self) -> Result<Vec<Kept>> {
        files::remove_drafts(&self.folder)?;
        let entries = files::if_found(fs::read_dir(&self.folder)).at("read", &self.folder)?;
        let mut by_inode = HashMap::new();
        for entry in entries.into_iter().flatten() {
            let path = entry.at("read", &self.folder)?.path();
            let about = path.symlink_metadata().at("read", &path)?;
            let stem = path.file_stem().unwrap_or_default();
            if let Some(id) = parse_id(stem.as_encoded_bytes()) {
                let (_, names) = by_inode.entry(about.ino()).or_insert((about, Vec::new()));
                names.push((id, path));
            }
        }
        let mut all = Vec::from_iter(by_inode.into_values());
        all.sort_by_key(|(about, _)| std::cmp::Reverse(about.ctime()));
        let kept = all.into_iter().map(|(about, names)| {
            let is_elsewhere = about.nlink() > names.len() as u64;
            let size = if is_elsewhere {
                0
            } else {
                about.blocks() * SECTOR
            };
            Kept { names, size }
        });
        Ok(kept.collect())
    }

    fn path(&self, id: ObjectId, way: Way) -> PathBuf {
        self.folder.join(match way {
            Way::Copy => format!("{id}.copy"),
            Way::Link => format!("{id}.link"),
        })
    }
}
