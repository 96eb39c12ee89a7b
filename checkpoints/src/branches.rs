//! The branches in a stored copy of a `.git` folder.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ai_sandbox_git::ObjectId;

use crate::Result;
use crate::objects::Objects;
use crate::tree::{Entries, Entry};

/// The most that is read of `packed-refs` and of one ref, in bytes. The agent can put anything in these files.
const MAX_PACKED_REFS: usize = 16 << 20;
const MAX_REF: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub struct MovedBranch {
    /// The working tree, from the workspace.
    pub repository: PathBuf,
    pub name: String,
    /// What the branch's ref held before and after. `None` if there was or is no such branch.
    pub old: Option<String>,
    pub new: Option<String>,
}

pub(crate) fn moved(
    objects: &Objects,
    repository: &Path,
    old: &Entries,
    new: &Entries,
) -> Result<Vec<MovedBranch>> {
    let (old, new) = (branches(objects, old)?, branches(objects, new)?);
    let names = BTreeSet::from_iter(old.keys().chain(new.keys()));
    let branch = |name: &String| MovedBranch {
        repository: repository.to_owned(),
        name: name.clone(),
        old: old.get(name).cloned(),
        new: new.get(name).cloned(),
    };
    let moved = names.into_iter().filter(|it| old.get(*it) != new.get(*it));
    Ok(moved.map(branch).collect())
}

fn branches(objects: &Objects, git: &Entries) -> Result<BTreeMap<String, String>> {
    let child = |entries: &Entries, name: &str| entries.get(OsStr::new(name)).copied();
    let mut found = BTreeMap::new();
    if let Some(Entry::File { id, .. }) = child(git, "packed-refs") {
        for line in text(objects, id, MAX_PACKED_REFS)?.lines() {
            if let Some((commit, name)) = line.split_once(" refs/heads/") {
                found.insert(name.to_owned(), commit.to_owned());
            }
        }
    }
    let heads = child(&objects.children(child(git, "refs"))?, "heads");
    let mut pending = vec![(String::new(), heads)];
    while let Some((prefix, folder)) = pending.pop() {
        for (name, entry) in objects.children(folder)? {
            let name = format!("{prefix}{}", name.display());
            match entry {
                Entry::File { id, .. } => {
                    _ = found.insert(name, text(objects, id, MAX_REF)?.trim().to_owned())
                }
                _ => pending.push((name + "/", Some(entry))),
            }
        }
    }
    Ok(found)
}

fn text(objects: &Objects, id: ObjectId, limit: usize) -> Result<String> {
    let mut bytes = vec![0; limit];
    let mut rest = &mut bytes[..];
    // A longer file fills the buffer, and is cut short there.
    let _ = objects.copy(id, &mut rest)?;
    let length = limit - rest.len();
    Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
}
