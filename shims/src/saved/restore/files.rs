//! Restores files, on disk and in the index.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::Destination;
use crate::git::loss::copies::{SurvivingCopies, Version};
use crate::git::loss::{LostFile, disk};
use crate::git::porcelain::{self, GITLINK, SYMLINK};
use crate::git::repo::Repo;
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

    /// Writes beside the file and renames, so that a failure leaves what was there.
    pub(super) fn write_file(
        &self,
        root: &Path,
        file: &SavedFile,
        permissions: Option<u32>,
    ) -> Result<(), SaveError> {
        let path = root.join(&file.path);
        let folder = path.parent().unwrap_or(root);
        let blocking = disk::in_the_way(root, &file.path)
            .into_iter()
            .find(|found| *found != file.path && file.path.starts_with(found));
        blocking
            .map_or(Ok(()), |found| fs::remove_file(root.join(found)))
            .and_then(|()| fs::create_dir_all(folder))
            .map_err(failed("create", folder))?;

        let contents = self.repo.git("cat-file blob")?.arg(&file.blob.id);
        let mut builder = tempfile::Builder::new();
        let draft = if file.blob.mode == SYMLINK {
            let target = porcelain::path(&contents.output()?);
            builder
                .make_in(folder, |draft| symlink(&target, draft))
                .map_err(failed("write in", folder))?
                .into_temp_path()
        } else {
            let (handle, draft) = builder
                .prefix(".restore")
                .tempfile_in(folder)
                .map_err(failed("write in", folder))?
                .into_parts();
            contents.with(|command| command.stdout(handle)).output()?;
            fs::set_permissions(&draft, Permissions::from_mode(permissions.unwrap_or(0o644)))
                .map_err(failed("write", &path))?;
            draft
        };
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::remove_dir_all(&path).map_err(failed("replace", &path))?;
        }
        draft
            .persist(&path)
            .map_err(|error| failed("write", &path)(error.error))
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
