//! Whole-file operations by path.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{At, Draft, PathError, draft};

/// A file's permissions, owner and group.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Access {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
}

impl Access {
    /// The given permissions, for a file that belongs to root.
    pub fn root(mode: u32) -> Self {
        Self {
            mode,
            user: 0,
            group: 0,
        }
    }

    /// The access that the file at `path` has now, or `None` if it cannot be reached.
    pub fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self {
            mode: file.mode() & 0o7777,
            user: file.uid(),
            group: file.gid(),
        })
    }
}

/// The free bytes on the file system that `path` is on, or would be created on.
///
/// Returns `None` for one that tells no size, as ramfs and many FUSE file systems do.
pub fn free_room(path: &Path) -> Option<u64> {
    let disk = path.ancestors().flat_map(rustix::fs::statvfs).next()?;
    (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Replaces a file in one step, so that neither a reader nor a crash meets half of it.
///
/// The new file belongs to this process. A symbolic link at `path` is replaced, not followed.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<(), PathError> {
    in_folder_of(path, |folder, name| {
        let (draft, file) = Draft::file(folder)?;
        fill(&file, contents.as_ref(), mode)?;
        draft.replace(name)
    })
}

/// Like [`replace`], for a file that is to have another owner or group.
pub fn replace_as(
    path: &Path,
    contents: impl AsRef<[u8]>,
    access: Access,
) -> Result<(), PathError> {
    in_folder_of(path, |folder, name| {
        let (draft, file) = Draft::file(folder)?;
        // A change of owner clears the set-id bits, so it comes before the permissions.
        draft.set_owner(access.user, access.group)?;
        fill(&file, contents.as_ref(), access.mode)?;
        draft.replace(name)
    })
}

/// Like [`replace`], but a file that exists already stays as it is.
pub fn create_if_missing(
    path: &Path,
    contents: impl AsRef<[u8]>,
    mode: u32,
) -> Result<(), PathError> {
    // A draft has to be flushed to disk, so none is made in vain.
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    in_folder_of(path, |folder, name| {
        let (draft, file) = Draft::file(folder)?;
        fill(&file, contents.as_ref(), mode)?;
        draft.create_if_missing(name)
    })
}

/// Makes `path` a symbolic link to `target`, in one step.
pub fn replace_with_symlink(path: &Path, target: &Path) -> Result<(), PathError> {
    in_folder_of(path, |folder, name| {
        Draft::symlink(folder, target)?.replace(name)
    })
}

/// Makes `path` a further name of `original`, in one step.
pub fn replace_with_hard_link(path: &Path, original: &Path) -> Result<(), PathError> {
    in_folder_of(path, |folder, name| {
        Draft::hard_link(folder, original)?.replace(name)
    })
}

/// The file's contents, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>, PathError> {
    if_found(fs::read(path)).at("read", path)
}

/// The file's text, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, PathError> {
    if_found(fs::read_to_string(path)).at("read", path)
}

/// Removes a file or link, if there is one.
pub fn remove(path: &Path) -> Result<(), PathError> {
    if_found(fs::remove_file(path)).map(drop).at("remove", path)
}

/// Removes whatever is at a path, even a folder whose subfolders their owner has closed. It follows no link.
pub fn remove_tree(path: &Path) -> Result<(), PathError> {
    if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return remove(path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
    fs::remove_dir_all(path).at("remove", path)
}

/// Removes the drafts that a killed process has left in `folder`. No other process may be writing there.
pub fn remove_drafts(folder: &Path) -> Result<(), PathError> {
    let Some(entries) = if_found(fs::read_dir(folder)).at("read", folder)? else {
        return Ok(());
    };
    for entry in entries {
        let entry = entry.at("read", folder)?;
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(draft::PREFIX)
        {
            remove(&entry.path())?;
        }
    }
    Ok(())
}

/// Makes a folder and its missing parents, for this user alone.
pub fn create_private_folder(path: &Path) -> Result<(), PathError> {
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700);
    builder.create(path).at("create", path)
}

/// Turns the error "not found" into `None`, and keeps every other error.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Calls `write` with the open folder of `path` and the name in it.
fn in_folder_of(
    path: &Path,
    write: impl FnOnce(&File, &Path) -> io::Result<()>,
) -> Result<(), PathError> {
    let Some(name) = path.file_name() else {
        return Err(io::ErrorKind::IsADirectory).at("write", path);
    };
    let folder = File::open(path.with_file_name(".")).at("write", path)?;
    write(&folder, name.as_ref()).at("write", path)
}

fn fill(mut file: &File, contents: &[u8], mode: u32) -> io::Result<()> {
    file.write_all(contents)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    #[test]
    fn a_replaced_link_is_not_followed() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        replace(&file, "old", 0o600).unwrap();
        replace_with_symlink(&link, &file).unwrap();
        replace(&link, "new", 0o640).unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"old");
        assert_eq!(fs::read(&link).unwrap(), b"new");
        assert_eq!(Access::of(&link).unwrap().mode, 0o640);
        assert_eq!(names(folder.path()), ["file", "link"]);
    }

    #[test]
    fn no_draft_is_left_after_a_failure_or_a_rename_that_does_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link, inner] = ["file", "link", "inner"].map(|name| folder.path().join(name));
        fs::create_dir(&inner).unwrap();
        replace(&inner, "text", 0o600).unwrap_err();
        replace(&file, "text", 0o600).unwrap();
        replace_with_hard_link(&link, &file).unwrap();
        replace_with_hard_link(&link, &file).unwrap();
        assert_eq!(names(folder.path()), ["file", "inner", "link"]);
    }

    #[test]
    fn creating_keeps_a_file_that_exists() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        create_if_missing(&file, "first", 0o600).unwrap();
        create_if_missing(&file, "second", 0o600).unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"first");
    }
}
