//! Takes back what has changed between two checkpoints, and keeps what has changed since.
//!
//! This is a merge of three trees: the run's `end` is the base, and its `start` and the folder as it is `now` are the two
//! sides. Where both sides have changed the same thing, `now` stays.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ai_sandbox_git::ObjectId;
use ai_sandbox_git::object::Kind;

use crate::Result;
use crate::contents::{Contents, merged};
use crate::diff::{Change, Difference};
use crate::history::Checkpoint;
use crate::later::with_additions;
use crate::objects::Objects;
use crate::repository::Repository;
use crate::scope::Scope;
use crate::tree::{Entries, Entry, differing};

/// The parts of a repository's own folder that are merged like any other files.
const PLAIN_PARTS: [&str; 3] = ["hooks", "info", "modules"];
/// The files in which git notes that a merge, a rebase or the like is under way in a working tree.
const UNFINISHED: [&str; 11] = [
    "AUTO_MERGE",
    "CHERRY_PICK_HEAD",
    "MERGE_AUTOSTASH",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "REBASE_HEAD",
    "REVERT_HEAD",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];
/// The files that git rewrites when it only looks at a repository or fetches nothing.
const INCIDENTAL: [&str; 2] = ["FETCH_HEAD", "index"];

/// What is to be taken back.
pub struct Undoing<'a> {
    pub start: &'a Checkpoint,
    pub end: &'a Checkpoint,
    /// Only these paths, or everything if there are none.
    pub paths: &'a [PathBuf],
    /// The user's own repository, if the folder holds it.
    pub git_folder: Option<GitFolder>,
}

/// A repository whose refs and index the caller puts back with git. Any other goes back as a whole, or not at all.
pub struct GitFolder {
    /// The folder with its objects and refs, from the workspace.
    pub common: PathBuf,
    /// The folder with the state of the run's working tree, from `common`.
    pub own: PathBuf,
}

/// What an undo would do to a folder.
#[derive(Default)]
pub struct Reversal {
    /// The files that would change, sorted by path.
    pub files: Vec<(PathBuf, Change)>,
    /// What has been changed again since, in the same place, and so stays as it is.
    pub conflicts: Vec<PathBuf>,
    /// What stays as it is because no checkpoint holds all of it.
    pub unsaved: Vec<PathBuf>,
    /// The trees before and after, unless they are the same.
    pub(crate) trees: Option<(ObjectId, ObjectId)>,
}

/// The entries at one path.
#[derive(Clone, Copy)]
struct Versions {
    start: Option<Entry>,
    end: Option<Entry>,
    now: Option<Entry>,
}

/// The entries of one folder.
struct Listings {
    start: Entries,
    end: Entries,
    now: Entries,
}

struct Merge<'a> {
    objects: &'a Objects,
    scope: Scope,
    git_folder: Option<&'a GitFolder>,
    outcome: Reversal,
}

impl Reversal {
    /// Plans an undo for a folder whose tree is `now`. The new objects are not published.
    pub(crate) fn plan(objects: &Objects, undoing: &Undoing, now: ObjectId) -> Result<Self> {
        let mut merge = Merge {
            objects,
            scope: Scope(undoing.paths.to_vec()),
            git_folder: undoing.git_folder.as_ref(),
            outcome: Self::default(),
        };
        let folder = |id| Some(Entry::Folder { mode: 0, id });
        let versions = Versions {
            start: folder(undoing.start.files),
            end: folder(undoing.end.files),
            now: folder(now),
        };
        let merged = merge.entry(Path::new(""), versions)?;
        let mut outcome = merge.outcome;
        if let Some(Entry::Folder { id, .. }) = merged
            && id != now
        {
            outcome.trees = Some((now, id));
            outcome.files = Difference::between(objects, now, id)?.files;
        }
        Ok(outcome)
    }

    pub fn changes_anything(&self) -> bool {
        self.trees.is_some()
    }
}

impl Versions {
    fn all(self) -> [Option<Entry>; 3] {
        [self.start, self.end, self.now]
    }
}

impl Listings {
    fn of(&self, name: &OsStr) -> Versions {
        Versions {
            start: self.start.get(name).copied(),
            end: self.end.get(name).copied(),
            now: self.now.get(name).copied(),
        }
    }
}

impl Merge<'_> {
    /// What is to be at `path`.
    fn entry(&mut self, path: &Path, versions: Versions) -> Result<Option<Entry>> {
        let Versions { start, end, now } = versions;
        if start == end || start == now || !self.scope.reaches(path) {
            return Ok(now);
        }
        if versions.all().contains(&Some(Entry::LeftOut)) || matches!(now, Some(Entry::Large(_))) {
            self.outcome.unsaved.push(path.to_owned());
            return Ok(now);
        }
        if versions
            .all()
            .iter()
            .flatten()
            .all(|it| matches!(it, Entry::Folder { .. }))
        {
            return self.folder(path, versions);
        }
        if !self.scope.includes(path) {
            return Ok(now);
        }
        if now == end {
            return Ok(start);
        }
        let merged = self.file(versions)?;
        if merged.is_none() {
            self.outcome.conflicts.push(path.to_owned());
        }
        Ok(merged.or(now))
    }

    /// A file with the changes of both sides. `None` if they cannot both be had.
    fn file(&self, versions: Versions) -> Result<Option<Entry>> {
        let parts = versions.all().map(|entry| match entry {
            Some(Entry::File { mode, id }) => Some((mode, id)),
            _ => None,
        });
        let [Some(start), Some(end), Some(now)] = parts else {
            return Ok(None);
        };
        let mode = either(start.0, end.0, now.0).unwrap_or(now.0);
        if let Some(id) = either(start.1, end.1, now.1) {
            return Ok(Some(Entry::File { mode, id }));
        }
        let read = |entry| Contents::of(self.objects, entry);
        let (start, end, now) = (
            read(versions.start)?,
            read(versions.end)?,
            read(versions.now)?,
        );
        let Some(bytes) = merged(&end, &now, &start) else {
            return Ok(None);
        };
        let id = self.objects.add(Kind::Blob, &bytes)?;
        Ok(Some(Entry::File { mode, id }))
    }

    /// Like `entry`, where each of the three is a folder or nothing.
    fn folder(&mut self, path: &Path, versions: Versions) -> Result<Option<Entry>> {
        let listings = self.list(versions)?;
        let is_whole = |entries| Repository::new(self.objects, entries).is_whole();
        let whole = [&listings.start, &listings.end, &listings.now].map(is_whole);
        if whole.contains(&true) {
            return self.repository(path, versions, &listings, whole);
        }
        if self.is_stuck_working_tree(path, &listings)? {
            self.outcome.conflicts.push(path.to_owned());
            return Ok(versions.now);
        }
        let entries = self.children(path, &listings, |_| true)?;
        let [start, end, now] = versions.all().map(|entry| match entry {
            Some(Entry::Folder { mode, .. }) => Some(mode),
            _ => None,
        });
        // A folder's mode also stands for whether there is one.
        let mut mode = now;
        if self.scope.includes(path) {
            mode = either(start, end, now).unwrap_or(now);
        }
        if !entries.is_empty() {
            mode = mode.or(now).or(start);
        }
        mode.map(|mode| self.store(mode, entries)).transpose()
    }

    /// Whether a folder is the working tree of a nested repository that cannot go back. Its files then must not either.
    fn is_stuck_working_tree(&mut self, path: &Path, listings: &Listings) -> Result<bool> {
        if path.as_os_str().is_empty() || !self.scope.includes(path) {
            return Ok(false);
        }
        let known = (self.outcome.conflicts.len(), self.outcome.unsaved.len());
        self.entry(&path.join(".git"), listings.of(".git".as_ref()))?;
        self.outcome.unsaved.truncate(known.1);
        Ok(!self.outcome.conflicts.split_off(known.0).is_empty())
    }

    /// The entries of a folder now, with each one that `is_merged` picks merged.
    fn children(
        &mut self,
        path: &Path,
        listings: &Listings,
        is_merged: impl Fn(&OsStr) -> bool,
    ) -> Result<Entries> {
        let mut entries = listings.now.clone();
        for (name, ..) in differing(&listings.start, &listings.end) {
            if !is_merged(name) {
                continue;
            }
            match self.entry(&path.join(name), listings.of(name))? {
                Some(entry) => entries.insert(name.to_owned(), entry),
                None => entries.remove(name),
            };
        }
        Ok(entries)
    }

    /// Like `folder`, for a repository's own. `whole` says which of the three versions git could use.
    fn repository(
        &mut self,
        path: &Path,
        versions: Versions,
        listings: &Listings,
        whole: [bool; 3],
    ) -> Result<Option<Entry>> {
        if !self.scope.includes(path) {
            return Ok(versions.now);
        }
        if let Some(users) = self.git_folder.filter(|it| it.common == path)
            && let (Some(Entry::Folder { mode, .. }), [true, true, true]) = (versions.now, whole)
        {
            let id = self.users_repository(path, &users.own, listings)?;
            return Ok(Some(Entry::Folder { mode, id }));
        }
        let is_same = |one, other| {
            differing(one, other).all(|(name, ..)| INCIDENTAL.iter().any(|own| name == *own))
        };
        if is_same(&listings.end, &listings.now) {
            return Ok(versions.start);
        }
        if !is_same(&listings.start, &listings.now) && !is_same(&listings.start, &listings.end) {
            self.outcome.conflicts.push(path.to_owned());
        }
        Ok(versions.now)
    }

    /// The tree of the user's own repository. Other working trees and other runs use it too, so no object is taken out.
    fn users_repository(
        &mut self,
        path: &Path,
        own: &Path,
        listings: &Listings,
    ) -> Result<ObjectId> {
        let is_unfinished = |name: &OsStr| UNFINISHED.iter().any(|own| name == *own);
        let is_main = own.as_os_str().is_empty();
        let is_merged = |name: &OsStr| {
            PLAIN_PARTS.iter().any(|own| name == *own) || (is_main && is_unfinished(name))
        };
        let entries = self.children(path, listings, is_merged)?;
        let [start, end, now] = [&listings.start, &listings.end, &listings.now]
            .map(|entries| Repository::new(self.objects, entries));
        let mut additions = start.objects_beyond(&end)?;
        let remaining = BTreeSet::from_iter(end.worktrees()?.into_iter().chain(now.worktrees()?));
        for worktree in start.worktrees()? {
            if let (Some(entry), false) = (start.entry(&worktree)?, remaining.contains(&worktree)) {
                additions.push((worktree, entry));
            }
        }
        if let (Some(Entry::Folder { mode, .. }), false) = (now.entry(own)?, is_main) {
            let state = self.list(Versions {
                start: start.entry(own)?,
                end: end.entry(own)?,
                now: now.entry(own)?,
            })?;
            let entries = self.children(&path.join(own), &state, is_unfinished)?;
            additions.push((own.to_owned(), self.store(mode, entries)?));
        }
        let additions = Vec::from_iter(additions.iter().map(|(path, entry)| (&**path, *entry)));
        with_additions(self.objects, Some(self.store(0, entries)?), &additions)
    }

    fn list(&self, versions: Versions) -> Result<Listings> {
        Ok(Listings {
            start: self.objects.children(versions.start)?,
            end: self.objects.children(versions.end)?,
            now: self.objects.children(versions.now)?,
        })
    }

    fn store(&self, mode: u32, entries: Entries) -> Result<Entry> {
        let id = self.objects.add_tree(entries.into_iter().collect())?;
        Ok(Entry::Folder { mode, id })
    }
}

/// The value that takes back the change from `start` to `end` and keeps a later one. `None` if there were both.
fn either<T: PartialEq>(start: T, end: T, now: T) -> Option<T> {
    if now == end {
        Some(start)
    } else if start == end || start == now {
        Some(now)
    } else {
        None
    }
}
