//! Puts saved work back, having first saved whatever newer work is in its way.

use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::manifest::Manifest;
use super::{ON_DISK, STAGED, Save, SaveError, SavedFile, Store, failed, save};
use crate::git::loss::files::{self, Threatened};
use crate::git::loss::keepers::Keepers;
use crate::git::loss::{CommitKind, Loss, LostCommit};
use crate::git::porcelain::{self, Blob};
use crate::git::repo::Repo;
use crate::text::{line, word};

impl Store<'_> {
    /// Tells `say` of each step. The save itself stays.
    pub fn restore(&self, saved: &Save, mut say: impl FnMut(String)) -> Result<(), SaveError> {
        let (manifest, mut files) = self.contents(saved)?;
        let common = |repo: &Repo| repo.path(&["--git-common-dir"]);
        let root = match (&manifest.worktree, self.repo.top()?) {
            // The repository has been moved or copied since.
            (Some(root), Some(top))
                if manifest.is_own && common(&self.repo.at(root))? != common(&self.repo)? =>
            {
                top.to_owned()
            }
            (root, _) => root.clone().unwrap_or_default(),
        };
        let owner = self.repo.at(&root);
        let is_a_worktree = root.is_dir() && owner.top()? == Some(&root);
        let has_moved = manifest.worktree.as_ref() != Some(&root);
        if !(is_a_worktree && (has_moved || owner.git_dir()? == manifest.git_dir.as_deref())) {
            for file in files.extract_if(.., |file| file.is_staged) {
                say(format!(
                    "the index that held {} is gone; that version is `git show {}`",
                    word(&file.path),
                    file.blob.id
                ));
            }
        }

        let newer = self.newer_work(
            saved,
            is_a_worktree.then_some(&owner),
            &root,
            &files,
            &manifest,
        )?;
        if !newer.is_empty() {
            for id in save(
                &self.repo,
                &newer,
                &format!("restoring {} would overwrite newer work", saved.id),
            )? {
                say(format!(
                    "saved newer work first; restore it with: ai-sandbox saved restore {id}"
                ));
            }
        }
        for file in files.iter().filter(|file| !file.is_staged) {
            self.write_file(&root, file, manifest.permissions.get(&file.path).copied())?;
            say(format!("restored {}", word(&file.path)));
        }
        for file in files.iter().filter(|file| file.is_staged) {
            self.stage(&owner, file)?;
            say(format!(
                "restored the staged version of {}",
                word(&file.path)
            ));
        }
        // Oldest first, so that stashes keep their order.
        for commit in manifest.commits.iter().rev() {
            self.restore_commit(commit, &saved.id)?
                .into_iter()
                .for_each(&mut say);
        }
        Ok(())
    }

    fn newer_work(
        &self,
        saved: &Save,
        owner: Option<&Repo>,
        root: &Path,
        files: &[SavedFile],
        manifest: &Manifest,
    ) -> Result<Loss, SaveError> {
        let paths = |is_staged: bool| {
            files
                .iter()
                .filter(move |file| file.is_staged == is_staged)
                .map(|file| &file.path)
        };
        let mut threatened: Vec<_> = paths(false)
            .flat_map(|path| files::in_the_way(root, path))
            .map(Threatened::on_disk)
            .collect();
        if let Some(owner) = owner.filter(|_| paths(true).next().is_some()) {
            let is_replaced = |entry: &Path| {
                paths(true).any(|path| path.starts_with(entry) || entry.starts_with(path))
            };
            owner.git("ls-files -s -z")?.start()?.records(|record| {
                let entry = porcelain::fields(record, b'\t')
                    .filter(|([_, _, stage], path)| *stage == "0" && is_replaced(path));
                threatened.extend(entry.map(|([mode, id, _], path)| {
                    Threatened::staged(
                        path,
                        Blob {
                            mode: mode.into(),
                            id: id.into(),
                        },
                    )
                }));
            })?;
        }
        let mut loss = Loss::default();
        let [on_disk, staged] =
            [ON_DISK, STAGED].map(|folder| format!("{}:{folder}", saved.commit));
        let keepers = owner.map(|owner| Keepers::named(owner, &["HEAD", &on_disk, &staged]));
        let keepers = keepers.transpose()?.unwrap_or_default();
        loss.add(
            root.to_owned(),
            files::not_kept(owner.unwrap_or(&self.repo), root, threatened, &keepers)?,
        );
        for commit in manifest
            .commits
            .iter()
            .filter(|commit| commit.kind == CommitKind::Branch)
        {
            let moved = self
                .repo
                .find_ref(&commit.label)?
                .filter(|found| found.id != commit.id && !found.is_checked_out);
            loss.commits.extend(moved.map(|found| LostCommit {
                id: found.id.clone(),
                ..commit.clone()
            }));
        }
        Ok(loss)
    }

    /// Writes beside the file and renames, so that a failure leaves what was there.
    fn write_file(
        &self,
        root: &Path,
        file: &SavedFile,
        permissions: Option<u32>,
    ) -> Result<(), SaveError> {
        let path = root.join(&file.path);
        let folder = path.parent().unwrap_or(root);
        let blocking = files::in_the_way(root, &file.path)
            .into_iter()
            .find(|found| *found != file.path && file.path.starts_with(found));
        blocking
            .map_or(Ok(()), |found| fs::remove_file(root.join(found)))
            .and_then(|()| fs::create_dir_all(folder))
            .map_err(failed("create", folder))?;

        let contents = self.repo.git("cat-file blob")?.arg(&file.blob.id);
        let mut builder = tempfile::Builder::new();
        let draft = if file.blob.mode == "120000" {
            let target: PathBuf = porcelain::path(&contents.output()?);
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

    fn stage(&self, owner: &Repo, file: &SavedFile) -> Result<(), SaveError> {
        let Blob { mode, id } = &file.blob;
        if owner.git("cat-file -e")?.arg(id).answer()?.is_none() {
            let contents = self.repo.git("cat-file blob")?.arg(id).output()?;
            owner
                .git("hash-object -w --no-filters --stdin")?
                .input(&contents)?
                .output()?;
        }
        let entry = [
            format!("{mode} {id}\t").as_bytes(),
            file.path.as_os_str().as_bytes(),
            b"\0",
        ]
        .concat();
        owner
            .git("update-index -z --index-info")?
            .input(&entry)?
            .output()?;
        Ok(())
    }

    fn restore_commit(
        &self,
        commit: &LostCommit,
        save_id: &str,
    ) -> Result<Option<String>, SaveError> {
        let LostCommit { id, label, .. } = commit;
        Ok(Some(match commit.kind {
            CommitKind::Branch
                if self
                    .repo
                    .find_ref(label)?
                    .is_some_and(|found| found.id == *id) =>
            {
                return Ok(None);
            }
            CommitKind::Branch => {
                let mut name = label
                    .strip_prefix("refs/heads/")
                    .unwrap_or(label)
                    .to_owned();
                // git will not move a branch that is checked out, and neither should we.
                if self
                    .repo
                    .git("branch --force --")?
                    .args([&name, id])
                    .answer()?
                    .is_none()
                {
                    name = format!("{}-{save_id}", name.replace('/', "-"));
                    self.repo
                        .git("branch --force --")?
                        .args([&name, id])
                        .output()?;
                }
                format!("restored the branch {}", word(name))
            }
            CommitKind::Stash
                if self
                    .repo
                    .git("stash list --format=%H")?
                    .lines()?
                    .contains(id) =>
            {
                return Ok(None);
            }
            CommitKind::Stash => {
                self.repo
                    .git("stash store -m")?
                    .args([label, id])
                    .output()?;
                format!("restored the stash \"{}\"", line(label))
            }
            CommitKind::Spare => format!("also kept: {id} ({})", line(label)),
        }))
    }
}
