//! What differs between two stored trees.

use std::path::{Path, PathBuf};

use ai_sandbox_git::ObjectId;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::branches::{self, MovedBranch};
use crate::objects::Objects;
use crate::tree::{Entries, Entry, differing};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Added,
    Changed,
    Deleted,
    /// It is no longer saved, so it cannot be compared.
    LeftOut,
}

impl Change {
    /// The word for it in a list of files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Deleted => "deleted",
            Self::LeftOut => "left out",
        }
    }
}

/// How two trees differ.
///
/// A folder is listed only if it is empty or its mode has changed. A `.git` is listed as a whole, unless only its index has
/// changed or a moved branch accounts for the change.
#[derive(Debug, Default)]
pub struct Difference {
    /// The files that differ, sorted by path.
    pub files: Vec<(PathBuf, Change)>,
    pub branches: Vec<MovedBranch>,
    /// What the older tree left out, and is now gone. No restore brings it back.
    pub lost: Vec<PathBuf>,
}

impl Difference {
    pub(crate) fn between(objects: &Objects, old: ObjectId, new: ObjectId) -> Result<Self> {
        let mut difference = Self::default();
        let (old, new) = (objects.tree(old)?, objects.tree(new)?);
        difference.compare(objects, Path::new(""), &old, &new)?;
        difference.files.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(difference)
    }

    pub fn count(&self, change: Change) -> usize {
        self.files.iter().filter(|(_, own)| *own == change).count()
    }

    fn compare(
        &mut self,
        objects: &Objects,
        folder: &Path,
        old: &Entries,
        new: &Entries,
    ) -> Result<()> {
        for (name, old, new) in differing(old, new) {
            let change = match (old, new) {
                (Some(Entry::LeftOut), None) => {
                    self.lost.push(folder.join(name));
                    continue;
                }
                (Some(Entry::LeftOut), _) | (None, Some(Entry::LeftOut)) => continue,
                (_, Some(Entry::LeftOut)) => Change::LeftOut,
                (None, _) => Change::Added,
                (_, None) => Change::Deleted,
                _ => Change::Changed,
            };
            let path = folder.join(name);
            let (before, after) = (objects.children(old)?, objects.children(new)?);
            let is_git = name == ".git";
            let is_listed = match (old, new) {
                (Some(Entry::Folder { mode: old, .. }), Some(Entry::Folder { mode: new, .. })) => {
                    old != new
                }
                (Some(_), Some(_)) => true,
                _ => is_git || (before.is_empty() && after.is_empty()),
            };
            if is_listed {
                self.files.push((path.clone(), change));
            }
            match change {
                Change::LeftOut => {}
                _ if is_git => {
                    let moved = branches::moved(objects, folder, &before, &after)?;
                    let is_more_than_index = differing(&before, &after).any(|it| it.0 != "index");
                    if !is_listed && moved.is_empty() && is_more_than_index {
                        self.files.push((path, change));
                    }
                    self.branches.extend(moved);
                }
                _ => self.compare(objects, &path, &before, &after)?,
            }
        }
        Ok(())
    }
}
