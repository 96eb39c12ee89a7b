//! Puts saved work back, having first saved whatever newer work is in its way.

mod deletions;
mod files;
mod refs;

use std::path::{Path, PathBuf};

use super::contents::Contents;
use super::{Result, Save, SaveError, Store, write};
use crate::Repo;

/// One restore that is under way.
struct Restore<'a> {
    repo: &'a Repo<'a>,
    /// The same repository, with the objects of the save's private part.
    source: Repo<'a>,
    save: &'a Save,
    contents: &'a Contents,
    /// The folder that the files go to.
    root: PathBuf,
    /// The repository whose index takes the staged versions, if it is still there.
    owner: Option<Repo<'a>>,
    say: &'a dyn Fn(String),
}

impl Store<'_> {
    /// Restores a save, and tells `say` of each step. No save is removed, not even one that is due.
    pub fn restore(&self, save: &Save, say: impl Fn(String)) -> Result<()> {
        let (repo, contents) = (&self.repo, &Contents::of(&self.repo, save)?);
        let (root, owner) = destination(repo, contents)?;
        let restore = Restore {
            repo,
            source: repo.with_objects(contents.private_folder.as_deref()),
            save,
            contents,
            root,
            owner,
            say: &say,
        };
        let mut newer = restore.newer_files()?;
        newer.commits = restore.moved_branches()?;
        if !newer.is_empty() {
            let reason = format!("restoring {} would overwrite newer work", save.id);
            for id in write::write(repo, &newer, &reason, &contents.private_paths)? {
                let command = format!("ai-sandbox saved restore {id}");
                say(format!(
                    "saved newer work first; restore it with: {command}"
                ));
            }
        }
        let deleted = restore.delete_files()?;
        restore.write_files()?;
        restore.remove_emptied_folders(&deleted);
        restore.stage()?;
        restore.restore_commits()?;
        if contents.manifest.has_private_part && contents.private_folder.is_none() {
            return Err(SaveError::NoPrivatePart(save.id.clone()));
        }
        Ok(())
    }
}

/// The root and the owner of a restore. The files go where they were, unless this repository has been moved or copied.
fn destination<'a>(repo: &Repo<'a>, contents: &Contents) -> Result<(PathBuf, Option<Repo<'a>>)> {
    let manifest = &contents.manifest;
    let Some(recorded) = &manifest.worktree else {
        if contents.paths().next().is_none() {
            return Ok((PathBuf::new(), None));
        }
        // A pod's files were on another machine, so they go to this working tree.
        let top = repo.top()?.ok_or(SaveError::NoWorkingTree)?;
        return Ok((top.into(), Some(repo.with_git_dir(repo.git_dir()?, top))));
    };
    let common = repo.common_dir()?;
    let is_this_repository =
        |folder: &Path| repo.at(folder).common_dir().is_ok_and(|its| its == common);
    let mut old_git_dir = manifest.git_dir.as_deref();
    if let Some(git_dir) = old_git_dir
        && manifest.is_own
        && recorded.is_dir()
        && is_this_repository(git_dir)
    {
        // The working tree may have no `.git` that leads there.
        return Ok((recorded.clone(), Some(repo.with_git_dir(git_dir, recorded))));
    }
    let old_top = if manifest.is_own {
        Some(recorded)
    } else {
        manifest.within.as_ref()
    };
    let mut root = recorded.clone();
    if let Some(old_top) = old_top.filter(|old| !is_this_repository(old))
        && let Some(new_top) = repo.top()?
        && let Ok(below) = recorded.strip_prefix(old_top)
    {
        root = new_top.iter().chain(below).collect();
        old_git_dir = None;
    }
    let owner = repo.at(&root);
    let has_the_index = owner.top().is_ok_and(|top| top == Some(&root))
        && old_git_dir.is_none_or(|old| owner.git_dir().is_ok_and(|new| new == old));
    Ok((root, has_the_index.then_some(owner)))
}
