//! Restores files, on disk and in the index.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::{Blob, Loss};
use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, Draft, PathError};

use super::Restore;
use crate::copies::{SurvivingCopies, Version};
use crate::disk;
use crate::porcelain::{self, GITLINK, SYMLINK};
use crate::saved::names::Maker;
use crate::saved::{Result, private};

impl Restore<'_> {
    /// The work that restoring the files would overwrite or delete.
    pub fn newer_files(&self) -> Result<Loss> {
        let (root, contents) = (&self.root, self.contents);
        let in_the_way = disk::in_the_way_of(root, contents.on_disk.keys()).into_iter();
        let mut versions: Vec<_> = in_the_way.map(Version::on_disk).collect();
        versions.extend(
            self.files_to_delete()
                .map(|path| Version::on_disk(path.into())),
        );
        let leaving = &contents.manifest.deletions.staged;
        if let Some(owner) = &self.owner
            && !(contents.staged.is_empty() && leaving.is_empty())
        {
            // An entry also goes if it is a folder of a restored path, or lies below one.
            let staged = &contents.staged;
            let folders: HashSet<_> = staged.keys().flat_map(|path| path.ancestors()).collect();
            owner.index(&[], |path, blob| {
                let is_replaced = folders.contains(path.as_path())
                    || leaving.contains(&path)
                    || path.ancestors().any(|part| staged.contains_key(part));
                if is_replaced && blob.mode != GITLINK {
                    versions.push(Version::staged(path, blob));
                }
            })?;
        }
        let copies = SurvivingCopies {
            trees: contents.trees.clone(),
            ..SurvivingCopies::default()
        };
        let owner = self.owner.as_ref().unwrap_or(self.repo);
        let owner = owner.with_objects(contents.private_folder.as_deref());
        Ok(copies.loss(&owner, root, versions))
    }

    /// Writes the files on disk. A folder that is already there keeps its permissions.
    pub fn write_files(&self) -> Result<()> {
        let mut created = Vec::new();
        let written = self.contents.on_disk.iter().try_for_each(|(path, blob)| {
            self.make_folders(path, &mut created)?;
            self.write_file(path, *blob)?;
            (self.say)(format!("restored {}", word(path)));
            Ok(())
        });
        // Last and from the inside out, since a folder may be one that cannot be written to.
        let finished = created.iter().rev().try_for_each(|(folder, mode)| {
            Ok(fs::set_permissions(folder, Permissions::from_mode(*mode)).at("create", folder)?)
        });
        written.and(finished)
    }

    /// Writes one file. It gets its name only once it is whole, so that a failure leaves what was there.
    fn write_file(&self, name: &Path, blob: Blob) -> Result<()> {
        let path = self.root.join(name);
        let parent = path.parent().unwrap_or(&self.root);
        let folder = File::open(parent).at("write in", parent)?;
        let mut contents = self.source.blob(blob.id);
        let draft = if blob.mode == SYMLINK {
            let target = porcelain::path(&contents.output()?);
            Draft::symlink(&folder, &target).at("write in", parent)?
        } else {
            if self.save.maker == Maker::Pod {
                // A pod saves what `git add` makes of a file, such as a pointer for a large one.
                contents = self.repo.filtered_blob(blob.id, name);
            }
            let (draft, file) = Draft::file(&folder).at("write in", parent)?;
            let handle = file.try_clone().at("write", &path)?;
            contents.with(|command| command.stdout(handle)).run()?;
            let saved = self.contents.manifest.permissions.get(name).copied();
            let permissions = Permissions::from_mode(saved.unwrap_or(blob.mode & 0o755));
            file.set_permissions(permissions).at("write", &path)?;
            draft
        };
        if disk::is_folder(&path) {
            fs::remove_dir_all(&path).at("replace", &path)?;
        }
        let name = name.file_name().unwrap_or_default();
        Ok(draft.replace(name).at("write", &path)?)
    }

    /// Makes the folders that lead to `path`. Those with saved permissions stay private for now, and are
    /// added to `created` with them.
    fn make_folders(
        &self,
        path: &Path,
        created: &mut Vec<(PathBuf, u32)>,
    ) -> Result<(), PathError> {
        let root = &self.root;
        for found in disk::in_the_way(root, path) {
            if found != path && path.starts_with(&found) {
                fs::remove_file(root.join(found)).at("create", root.join(path))?;
            }
        }
        fs::create_dir_all(root).at("create", root)?;
        let mut part = PathBuf::new();
        for name in path.parent().into_iter().flatten() {
            part.push(name);
            let folder = root.join(&part);
            let saved = self.contents.manifest.permissions.get(&part);
            let first_mode = if saved.is_some() { 0o700 } else { 0o777 };
            match DirBuilder::new().mode(first_mode).create(&folder) {
                Ok(()) => created.extend(saved.map(|mode| (folder, *mode))),
                Err(_) if disk::is_folder(&folder) => {}
                Err(error) => return Err(error).at("create", &folder),
            }
        }
        Ok(())
    }

    /// Puts the staged versions and deletions in the index, all at once, since git rewrites it whole each time.
    pub fn stage(&self) -> Result<()> {
        let staged = &self.contents.staged;
        let Some(owner) = &self.owner else {
            for (path, Blob { id, .. }) in staged {
                let gone = format!("the index that held {} is gone", word(path));
                let command = match &self.contents.private_folder {
                    Some(folder) if self.contents.private_paths.contains(path) => {
                        private::read_command(folder, id)
                    }
                    _ => format!("git show {id}"),
                };
                (self.say)(format!("{gone}; that version is `{command}`"));
            }
            return Ok(());
        };
        for id in owner.lacking(staged.values().map(|blob| blob.id))? {
            let write = owner.git("hash-object -w --no-filters --stdin");
            write.input(self.source.blob(id).output()?).run()?;
        }
        let (mut entries, leaving) = (Vec::new(), &self.contents.manifest.deletions.staged);
        let nothing = owner.object_store()?.0.null();
        for path in leaving {
            entries.extend(format!("0 {}\t", nothing).bytes());
            entries.extend([path.as_os_str().as_bytes(), b"\0"].concat());
        }
        for (path, Blob { mode, id }) in staged {
            entries.extend(format!("{mode:o} {id}\t").bytes());
            entries.extend([path.as_os_str().as_bytes(), b"\0"].concat());
        }
        if !entries.is_empty() {
            let update = owner.git("update-index -z --index-info");
            update.input(entries).run()?;
        }
        for path in leaving {
            (self.say)(format!("staged the deletion of {}", word(path)));
        }
        for path in staged.keys() {
            (self.say)(format!("restored the staged version of {}", word(path)));
        }
        Ok(())
    }
}
