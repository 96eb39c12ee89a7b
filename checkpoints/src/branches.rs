//! The branches that differ between two stored copies of a `.git` folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::objects::Objects;
use crate::repository::Repository;
use crate::tree::Entries;

#[derive(Debug, PartialEq, Eq)]
pub struct MovedBranch {
    /// The working tree, from the workspace.
    pub repository: PathBuf,
    pub name: String,
    /// The branch's commit before and after. `None` if there was or is no such branch.
    pub old: Option<String>,
    pub new: Option<String>,
}

pub(crate) fn moved(
    objects: &Objects,
    repository: &Path,
    old: &Entries,
    new: &Entries,
) -> Result<Vec<MovedBranch>> {
    let refs = |entries| Repository::new(objects, entries).refs();
    let (old, new) = (refs(old)?, refs(new)?);
    let mut moved = Vec::new();
    for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        if let Ok(branch) = name.strip_prefix("refs/heads")
            && old.get(name) != new.get(name)
        {
            moved.push(MovedBranch {
                repository: repository.to_owned(),
                name: branch.display().to_string(),
                old: old.get(name).map(ToString::to_string),
                new: new.get(name).map(ToString::to_string),
            });
        }
    }
    Ok(moved)
}
