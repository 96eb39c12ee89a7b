//! Puts saved work back, having first saved whatever newer work is in its way.

mod files;
mod refs;

use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_support::message::word;

use super::manifest::Manifest;
use super::{Save, SaveError, Store, write};
use crate::git::repo::Repo;

/// Where the files of a save go.
struct Destination<'a> {
    root: PathBuf,
    /// The repository whose index takes the staged versions, if it is still there.
    owner: Option<Repo<'a>>,
}

impl<'a> Store<'a> {
    /// Tells `say` of each step. No save is removed, not even one that is due.
    pub fn restore(&self, saved: &Save, mut say: impl FnMut(String)) -> Result<(), SaveError> {
        let (manifest, files) = self.contents(saved)?;
        let destination = self.destination(&manifest)?;
        let (staged, on_disk): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.is_staged);

        let mut newer = Loss::of_files(
            &destination.root,
            self.newer_files(saved, &destination, &on_disk, &staged)?,
        );
        newer.commits = self.moved_branches(&manifest.commits)?;
        if !newer.is_empty() {
            for id in write::write(
                &self.repo,
                &newer,
                &format!("restoring {} would overwrite newer work", saved.id),
            )? {
                say(format!(
                    "saved newer work first; restore it with: ai-sandbox saved restore {id}"
                ));
            }
        }
        self.write_files(&destination.root, &on_disk, &manifest.permissions, &mut say)?;
        destination
            .owner
            .as_ref()
            .map_or(Ok(()), |owner| self.stage(owner, &staged))?;
        for file in &staged {
            say(match destination.owner {
                Some(_) => format!("restored the staged version of {}", word(&file.path)),
                None => format!(
                    "the index that held {} is gone; that version is `git show {}`",
                    word(&file.path),
                    file.blob.id
                ),
            });
        }
        self.restore_commits(saved, &manifest.commits, say)
    }

    /// The files go where they were, unless this repository has been moved or copied since.
    fn destination(&self, manifest: &Manifest) -> Result<Destination<'a>, SaveError> {
        let Some(recorded) = &manifest.worktree else {
            return Ok(Destination {
                root: PathBuf::new(),
                owner: None,
            });
        };
        let common = self.repo.common_dir()?;
        let is_this_repository = |folder: &Path| {
            self.repo
                .at(folder)
                .common_dir()
                .is_ok_and(|found| found == common)
        };
        let git_dir = manifest.git_dir.as_deref();
        if let Some(git_dir) = git_dir
            .filter(|git_dir| manifest.is_own && recorded.is_dir() && is_this_repository(git_dir))
        {
            // The working tree may have no `.git` that leads there.
            return Ok(Destination {
                root: recorded.clone(),
                owner: Some(self.repo.with_git_dir(git_dir, recorded)),
            });
        }
        let old_top = if manifest.is_own {
            Some(recorded)
        } else {
            manifest.within.as_ref()
        };
        let moved = old_top
            .filter(|old| !is_this_repository(old))
            .zip(self.repo.top()?);
        let moved = moved.and_then(|(old, new)| {
            Some(
                new.iter()
                    .chain(recorded.strip_prefix(old).ok()?)
                    .collect::<PathBuf>(),
            )
        });
        let (has_moved, root) = (moved.is_some(), moved.unwrap_or_else(|| recorded.clone()));
        let owner = self.repo.at(&root);
        let has_the_index = owner.top().is_ok_and(|top| top == Some(&root))
            && (has_moved || git_dir.is_none_or(|old| owner.git_dir().is_ok_and(|new| new == old)));
        Ok(Destination {
            root,
            owner: has_the_index.then_some(owner),
        })
    }
}
