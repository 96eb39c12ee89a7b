//! Restores files, on disk and in the index.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::LostFile;
use ai_sandbox_support::message::word;

use super::Destination;
use crate::git::loss::copies::{SurvivingCopies, Version};
use crate::git::loss::disk;
use crate::git::porcelain::{self, GITLINK, SYMLINK};
use crate::git::repo::Repo;
use crate::saved::objects::Draft;
use crate::saved::{ON_DISK, STAGED, Save, SaveError, SavedFile, Store, failed};

impl Store<'_> {
    /// The versions that restoring these files would overwrite.
    pub(super) fn newer_files(
        &self,
        saved: &Save,
        destination: &Destination,
        on_disk: &[SavedFile],
        staged: &[SavedFile],
    ) -> Result<Vec<LostFile>, SaveError> {
        let root = &destination.root;
        let mut versions: Vec<_> = on_disk
            .iter()
            .flat_map(|file| disk::in_the_way(root, &file.path))
            .map(Version::on_disk)
            .collect();
        if let Some(owner) = destination.owner.as_ref().filter(|_| !staged.is_empty()) {
            // An entry also goes if it is a folder of a restored path, or lies below one.
            let paths: HashSet<_> = staged.iter().map(|file| file.path.as_path()).collect();
            let folders: HashSet<_> = paths.iter().flat_map(|path| path.ancestors()).collect();
            owner.git("ls-files -s -z")?.records(|record| {
                let is_replaced = |path: &Path| {
                    folders.contains(path) || path.ancestors().any(|part| paths.contains(part))
                };
                let entry = porcelain::index_entry(record)
                    .filter(|(path, blob)| blob.mode != GITLINK && is_replaced(path));
                versions.extend(entry.map(|(path, blob)| Version::staged(path, blob)));
            })?;
        }
        let trees = [ON_DISK, STAGED]
            .map(|folder| format!("{}:{folder}", saved.commit))
            .into();
        Ok(SurvivingCopies {
            trees,
            ..SurvivingCopies::default()
        }
        .lost(
            destination.owner.as_ref().unwrap_or(&self.repo),
            root,
            versions,
        ))
    }

    /// Tells `say` of each file. A folder that is already there keeps its permissions.
    pub(super) fn write_files(
        &self,
        root: &Path,
        files: &[SavedFile],
        permissions: &BTreeMap<PathBuf, u32>,
        mut say: impl FnMut(String),
    ) -> Result<(), SaveError> {
        let mut created = Vec::new();
        let written = files.iter().try_for_each(|file| {
            make_folders(root, &file.path, permissions, &mut created)?;
            self.write_file(root, file, permissions.get(&file.path).copied())?;
            say(format!("restored {}", word(&file.path)));
            Ok(())
        });
        // Last and from the inside out, since a folder may be one that cannot be written to.
        let finished = created.iter().rev().try_for_each(|(folder, mode)| {
            fs::set_permissions(folder, Permissions::from_mode(*mode))
                .map_err(failed("create", folder))
        });
        written.and(finished)
    }

    /// The file gets its name only once it is whole, so that a failure leaves what was there.
    fn write_file(
        &self,
        root: &Path,
        file: &SavedFile,
        permissions: Option<u32>,
    ) -> Result<(), SaveError> {
        let path = root.join(&file.path);
        let folder = path.parent().unwrap_or(root);
        let remove_folder = || match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                fs::remove_dir_all(&path).map_err(failed("replace", &path))
            }
            _ => Ok(()),
        };
        let contents = self.repo.git("cat-file blob")?.arg(&file.blob.id);
        if file.blob.mode == SYMLINK {
            let target = porcelain::path(&contents.output()?);
            let draft = tempfile::Builder::new()
                .make_in(folder, |draft| symlink(&target, draft))
                .map_err(failed("write in", folder))?
                .into_temp_path();
            remove_folder()?;
            return draft
                .persist(&path)
                .map_err(|error| failed("write", &path)(error.error));
        }
        let draft = Draft::private_in(folder).map_err(failed("write in", folder))?;
        let handle = draft.file.try_clone().map_err(failed("write", &path))?;
        contents.with(|command| command.stdout(handle)).output()?;
        draft
            .file
            .set_permissions(Permissions::from_mode(permissions.unwrap_or(0o644)))
            .map_err(failed("write", &path))?;
        remove_folder()?;
        draft.replace(&path).map_err(failed("write", &path))
    }

    /// Puts all the versions in the index at once, since git rewrites it whole each time.
    pub(super) fn stage(&self, owner: &Repo, files: &[SavedFile]) -> Result<(), SaveError> {
        if files.is_empty() {
            return Ok(());
        }
        let there =
            owner.resolve_all(&files.iter().map(|file| &file.blob.id).collect::<Vec<_>>())?;
        for (file, _) in files.iter().zip(there).filter(|(_, there)| there.is_none()) {
            let contents = self
                .repo
                .git("cat-file blob")?
                .arg(&file.blob.id)
                .output()?;
            owner
                .git("hash-object -w --no-filters --stdin")?
                .input(&contents)?
                .output()?;
        }
        let entry = |file: &SavedFile| {
            [
                format!("{} {}\t", file.blob.mode, file.blob.id).as_bytes(),
                file.path.as_os_str().as_bytes(),
                b"\0",
            ]
            .concat()
        };
        owner
            .git("update-index -z --index-info")?
            .input(&bstr::concat(files.iter().map(entry)))?
            .output()?;
        Ok(())
    }
}

/// Makes the folders that lead to `path`. Those with saved permissions stay private for now, and are
/// added to `created` with them.
fn make_folders(
    root: &Path,
    path: &Path,
    permissions: &BTreeMap<PathBuf, u32>,
    created: &mut Vec<(PathBuf, u32)>,
) -> Result<(), SaveError> {
    let blocking = disk::in_the_way(root, path)
        .into_iter()
        .find(|found| found != path && path.starts_with(found));
    blocking
        .map_or(Ok(()), |found| fs::remove_file(root.join(found)))
        .and_then(|()| fs::create_dir_all(root))
        .map_err(failed("create", &root.join(path)))?;
    let mut part = PathBuf::new();
    for name in path.parent().into_iter().flatten() {
        part.push(name);
        let (folder, mode) = (root.join(&part), permissions.get(&part));
        match DirBuilder::new()
            .mode(mode.map_or(0o777, |_| 0o700))
            .create(&folder)
        {
            Ok(()) => created.extend(mode.map(|mode| (folder, *mode))),
            Err(_) if folder.is_dir() => {}
            Err(error) => return Err(failed("create", &folder)(error)),
        }
    }
    Ok(())
}
