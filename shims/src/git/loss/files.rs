//! Which versions of files stand in a command's way, and which of those git holds elsewhere too.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::LostFile;
use super::keepers::Keepers;
use crate::git::porcelain::{self, Blob};
use crate::git::query::QueryError;
use crate::git::repo::{Repo, Result};

/// A version of a file that a command would overwrite.
pub(crate) struct Threatened {
    pub file: LostFile,
    /// A blob that it is known to differ from, which can save hashing it.
    pub differs_from: Option<String>,
    /// Only its contents are compared, so a changed mode has to be noted.
    pub has_new_mode: bool,
}

impl Threatened {
    pub fn on_disk(path: PathBuf) -> Self {
        Self {
            file: LostFile { path, staged: None },
            differs_from: None,
            has_new_mode: false,
        }
    }

    pub fn staged(path: PathBuf, blob: Blob) -> Self {
        Self {
            file: LostFile {
                path,
                staged: Some(blob),
            },
            differs_from: None,
            has_new_mode: false,
        }
    }
}

/// What would have to go for a file to be written at `path`: a file there, the files in a directory
/// there, or a file in the place of one of its parents.
pub(crate) fn in_the_way(root: &Path, path: &Path) -> Vec<PathBuf> {
    let mut parents: Vec<_> = path.ancestors().skip(1).collect();
    parents.reverse();
    for parent in parents.into_iter().skip(1) {
        match root.join(parent).symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(_) => return vec![parent.to_owned()],
            Err(_) => return Vec::new(),
        }
    }
    below(root, path)
}

/// The files and links at or below `path`. A directory that cannot be listed is given as itself.
pub(crate) fn below(root: &Path, path: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = pending.pop() {
        match root.join(&path).symlink_metadata() {
            Ok(file) if file.is_dir() => match fs::read_dir(root.join(&path)) {
                Ok(entries) => {
                    pending.extend(entries.flatten().map(|entry| path.join(entry.file_name())))
                }
                Err(_) => found.push(path),
            },
            Ok(file) if file.is_file() || file.is_symlink() => found.push(path),
            _ => {}
        }
    }
    found
}

/// Leaves out each version that one of `keepers` has at the same path.
pub(crate) fn not_kept(
    repo: &Repo,
    root: &Path,
    mut threatened: Vec<Threatened>,
    keepers: &Keepers,
) -> Result<Vec<LostFile>> {
    threatened.sort_by(|a, b| {
        (&a.file.path, a.file.staged.is_some()).cmp(&(&b.file.path, b.file.staged.is_some()))
    });
    threatened.dedup_by(|a, b| a.file.path == b.file.path && a.file.staged == b.file.staged);
    let versions = keepers.versions(
        repo,
        threatened.iter().map(|version| version.file.path.as_path()),
    )?;

    let (mut lost, mut to_hash) = (Vec::new(), Vec::new());
    for (version, mut copies) in threatened.into_iter().zip(versions) {
        copies.retain(|id| Some(id) != version.differs_from.as_ref());
        let file = version.file;
        match &file.staged {
            _ if version.has_new_mode || copies.is_empty() => lost.push(file),
            Some(blob) if copies.contains(&blob.id) => {}
            Some(_) => lost.push(file),
            None => to_hash.push((file, copies)),
        }
    }
    let ids = hash(
        repo,
        root,
        to_hash
            .iter()
            .map(|(file, _)| file.path.as_path())
            .collect(),
    )?;
    lost.extend(
        to_hash
            .into_iter()
            .zip(ids)
            .filter(|((_, copies), id)| !copies.contains(id))
            .map(|((file, _), _)| file),
    );
    Ok(lost)
}

/// The id that each file would get from `git add`; empty for one that cannot be read.
fn hash(repo: &Repo, root: &Path, paths: Vec<&Path>) -> Result<Vec<String>> {
    let is_plain = |path: &Path| {
        root.join(path)
            .symlink_metadata()
            .is_ok_and(|file| file.is_file())
            && fs::File::open(root.join(path)).is_ok()
    };
    let plain: Vec<bool> = paths.iter().map(|path| is_plain(path)).collect();
    let listed = paths.iter().zip(&plain).filter(|(_, plain)| **plain);
    let listing: String = listed
        .map(|(path, _)| porcelain::quote(&root.join(path)) + "\n")
        .collect();
    let mut ids = match listing.as_str() {
        "" => Vec::new().into_iter(),
        _ => repo
            .git("hash-object --stdin-paths")?
            .with(|command| command.env("GIT_FLUSH", "0"))
            .input(listing.as_bytes())?
            .lines()?
            .into_iter(),
    };
    let id = |(path, is_plain): (&&Path, &bool)| match fs::read_link(root.join(path)) {
        _ if *is_plain => ids.next().ok_or(QueryError::Garbled("hash-object")),
        Ok(target) => Ok(repo
            .git("hash-object --stdin")?
            .input(target.as_os_str().as_bytes())?
            .lines()?
            .concat()),
        Err(_) => Ok(String::new()),
    };
    paths.iter().zip(&plain).map(id).collect()
}
