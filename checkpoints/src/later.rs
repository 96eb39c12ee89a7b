//! Keeps the commits that were made after a checkpoint when that is restored.
//!
//! The tree that is to be restored is changed first. Each repository in it gains the later objects, and a ref for each later
//! commit that a ref, a stash or a detached `HEAD` names. Later saved work stays as it is, and so does a linked worktree
//! that the restore does not reach.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::ObjectId;
use ai_sandbox_git::object::Kind;
use ai_sandbox_git::repo::normalise;
use ai_sandbox_git::saved::names::{PREFIX as SAVED, PRIVATE_FOLDER};
use ai_sandbox_support::PathError;

use crate::Result;
use crate::objects::Objects;
use crate::repository::{Repository, present};
use crate::scope::Scope;
use crate::tree::{Entry, differing};

/// The folder of the refs that keep later commits.
const KEPT: &str = "refs/before-restore";

/// What has become of commits that are newer than the restored checkpoint. `repository` is git's folder, from the workspace.
#[derive(Debug, PartialEq, Eq)]
pub enum LaterCommits {
    /// The commits that `name` led to are now reached through `kept_as`.
    Kept {
        repository: PathBuf,
        name: PathBuf,
        kept_as: PathBuf,
    },
    /// A linked worktree outside the folder stays as it is, and so does its branch.
    Worktree { path: PathBuf },
    /// The repository's refs are in a format that is not read, so its later objects stay with no ref.
    Unreferenced { repository: PathBuf },
    /// The whole repository is newer, so it is now only in the checkpoint that undoes the restore.
    Removed { repository: PathBuf },
}

pub(crate) struct Keeper<'a> {
    pub objects: &'a Objects,
    pub workspace: &'a Path,
    /// What is restored. The refs that keep later commits are added to it.
    pub scope: Scope,
    /// The id of the checkpoint before the restore, after which the new refs are named.
    pub before: String,
    pub found: Vec<LaterCommits>,
    /// The entries that the restored tree gains, by their paths.
    pub additions: Vec<(PathBuf, Entry)>,
    /// Why some repositories are left as they are: their later commits could not be told.
    pub failures: Vec<PathError>,
}

impl Keeper<'_> {
    /// Looks for repositories at and below `path`, where the entries are `now` and `wanted`.
    pub fn search(&mut self, path: &Path, now: Option<Entry>, wanted: Option<Entry>) -> Result<()> {
        if !matches!(now, Some(Entry::Folder { .. }))
            || matches!(wanted, Some(Entry::LeftOut | Entry::Large(_)))
            || !self.scope.reaches(path)
        {
            return Ok(());
        }
        // The restore names a folder that it cannot read, and leaves it alone.
        let Ok(wanted) = self.objects.children(wanted) else {
            return Ok(());
        };
        let now = self.objects.children(now)?;
        let repository = |entries| Repository::new(self.objects, entries);
        match (repository(&now), repository(&wanted)) {
            (now, wanted) if now.is_whole() && wanted.is_whole() => {
                match self.keep(path, &now, &wanted) {
                    Err(error) if path.file_name().is_some() => {
                        self.failures.push(PathError::new(
                            "restore",
                            path,
                            io::Error::other(error),
                        ));
                        self.additions.push((path.to_owned(), Entry::LeftOut));
                        return Ok(());
                    }
                    outcome => outcome?,
                }
            }
            (now, _) if now.is_whole() && self.scope.includes(path) => {
                let repository = path.to_owned();
                self.found.push(LaterCommits::Removed { repository });
            }
            _ => {}
        }
        for (name, now, wanted) in differing(&now, &wanted) {
            self.search(&path.join(name), now, wanted)?;
        }
        Ok(())
    }

    fn keep(&mut self, path: &Path, now: &Repository, wanted: &Repository) -> Result<()> {
        let left_alone = self.keep_worktrees(path, now, wanted)?;
        let has_later_saves = self.keep_saves(path, now, wanted)?;
        let added = now.objects_beyond(wanted)?;
        if added.is_empty() {
            return Ok(());
        }
        let tips = now.tips()?;
        // The reflog is all that names a commit which was made on a detached `HEAD`, and then left.
        let commits = Vec::from_iter(tips.values().copied().chain(now.reflog("HEAD")?));
        let old = present(wanted, commits.iter().copied())?;
        let later = present(now, commits.into_iter().filter(|it| !old.contains(it)))?;
        let mut keeps_objects = has_later_saves || !left_alone.is_empty() || !later.is_empty();
        for (name, commit) in tips {
            let is_spared = left_alone.iter().any(|spared| name.starts_with(spared));
            if is_spared || name.starts_with(SAVED) || !later.contains(&commit) {
                continue;
            }
            if name.starts_with(KEPT) {
                self.add_ref(path.join(name), commit)?;
            } else if self.scope.includes(&path.join(&name))
                || self.scope.includes(&path.join("packed-refs"))
            {
                let short = name.strip_prefix("refs").unwrap_or(&name);
                let kept_as = Path::new(KEPT).join(&self.before).join(short);
                self.add_ref(path.join(&kept_as), commit)?;
                self.found.push(LaterCommits::Kept {
                    repository: path.to_owned(),
                    name,
                    kept_as,
                });
            }
        }
        if now.entry("reftable")? != wanted.entry("reftable")? {
            keeps_objects = true;
            let repository = path.to_owned();
            self.found.push(LaterCommits::Unreferenced { repository });
        }
        if keeps_objects {
            let added = added
                .into_iter()
                .map(|(name, entry)| (path.join(name), entry));
            self.additions.extend(added);
        }
        Ok(())
    }

    /// Spares the saved work that is newer than the checkpoint, and returns whether there is any.
    fn keep_saves(&mut self, path: &Path, now: &Repository, wanted: &Repository) -> Result<bool> {
        let (mut later, old) = (now.refs()?, wanted.refs()?);
        later.retain(|name, _| name.starts_with(SAVED) && !old.contains_key(name));
        let mut private_parts = self.objects.children(now.entry(PRIVATE_FOLDER)?)?;
        for (name, commit) in &later {
            self.add_ref(path.join(name), *commit)?;
            let id = name.file_name().unwrap_or_default();
            if let Some(part) = private_parts.remove(id) {
                self.additions
                    .push((path.join(PRIVATE_FOLDER).join(id), part));
            }
        }
        Ok(!later.is_empty())
    }

    /// Spares the linked worktrees whose files the restore does not reach. Returns their folders and branches in git's folder.
    fn keep_worktrees(
        &mut self,
        path: &Path,
        now: &Repository,
        wanted: &Repository,
    ) -> Result<Vec<PathBuf>> {
        let mut spared = Vec::new();
        for folder in now.worktrees()? {
            let pointer = now.line(folder.join("gitdir"))?;
            let place = self.workspace.join(path).join(&folder).join(pointer);
            let place = normalise(&place.with_file_name(""));
            // A git folder that is restored by itself is restored for the sake of the worktrees that it had then.
            let is_meant = path.as_os_str().is_empty() && wanted.entry(&folder)?.is_some();
            if is_meant || place.starts_with(self.workspace) || !self.scope.includes(path) {
                continue;
            }
            let head = now.line(folder.join("HEAD"))?;
            let branch = head
                .as_bytes()
                .strip_prefix(b"ref: ")
                .map(OsStr::from_bytes);
            let mut has_changed = now.entry(&folder)? != wanted.entry(&folder)?;
            if let Some(branch) = branch.map(Path::new)
                && let Some(&commit) = now.refs()?.get(branch)
                && wanted.refs()?.get(branch) != Some(&commit)
            {
                has_changed = true;
                self.add_ref(path.join(branch), commit)?;
                let log = path.join("logs").join(branch);
                self.additions.push((log, Entry::LeftOut));
                spared.push(branch.to_owned());
            }
            if has_changed {
                self.additions.push((path.join(&folder), Entry::LeftOut));
                self.found.push(LaterCommits::Worktree { path: place });
                spared.push(folder);
            }
        }
        Ok(spared)
    }

    fn add_ref(&mut self, path: PathBuf, commit: ObjectId) -> Result<()> {
        let id = (self.objects).add(Kind::Blob, format!("{commit}\n").as_bytes())?;
        if !self.scope.includes(&path) {
            self.scope.0.push(path.clone());
        }
        self.additions.push((path, Entry::File { mode: 0o644, id }));
        Ok(())
    }
}

/// A folder's tree with more entries, whose paths start from that folder. Missing folders on the way are made.
pub(crate) fn with_additions(
    objects: &Objects,
    folder: Option<Entry>,
    additions: &[(&Path, Entry)],
) -> Result<ObjectId> {
    let mut entries = objects.children(folder)?;
    let mut below = BTreeMap::<OsString, Vec<_>>::new();
    for &(path, entry) in additions {
        let mut parts = path.iter();
        let name = parts.next().unwrap_or_default().to_owned();
        match parts.as_path() {
            rest if rest.as_os_str().is_empty() => _ = entries.insert(name, entry),
            rest => below.entry(name).or_default().push((rest, entry)),
        }
    }
    for (name, additions) in below {
        let present = entries.get(&name).copied();
        let mode = match present {
            Some(Entry::Folder { mode, .. }) => mode,
            Some(Entry::LeftOut) => continue,
            _ => 0o755,
        };
        let id = with_additions(objects, present, &additions)?;
        entries.insert(name, Entry::Folder { mode, id });
    }
    objects.add_tree(entries.into_iter().collect())
}
