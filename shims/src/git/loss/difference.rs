//! How the index differs from a tree that is about to be checked out.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::disk;
use crate::git::porcelain::{self, ABSENT, GITLINK};
use crate::git::query::QueryError;
use crate::git::repo::{Repo, Result};

/// What a tree or the index has at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EntryKind {
    Absent,
    File,
    Submodule,
}

/// A path at which the two differ.
pub(super) struct Difference {
    pub path: PathBuf,
    pub in_tree: EntryKind,
    pub in_index: EntryKind,
}

/// An empty `pathspec` is the whole tree.
pub(super) fn from_index(
    repo: &Repo,
    tree: &str,
    pathspec: &[OsString],
) -> Result<Vec<Difference>> {
    let entry = |mode: &str| match mode.trim_start_matches(':') {
        ABSENT => EntryKind::Absent,
        GITLINK => EntryKind::Submodule,
        _ => EntryKind::File,
    };
    let query =
        repo.git_as_given("diff-index --cached --raw -z --no-renames --ignore-submodules=none")?;
    let output = query.args([tree, "--"]).args(pathspec).output()?;
    let records: Vec<_> = output.split(|&byte| byte == 0).collect();
    let read = |[modes, path]: &[&[u8]; 2]| {
        let ([in_tree, in_index], _) = porcelain::fields(modes, b' ')?;
        // A conflict has no one mode in the index, and is shown with none.
        let is_conflict = modes.ends_with(b"U");
        Some(Difference {
            path: porcelain::path(path),
            in_tree: entry(in_tree),
            in_index: if is_conflict {
                EntryKind::File
            } else {
                entry(in_index)
            },
        })
    };
    records
        .as_chunks()
        .0
        .iter()
        .map(read)
        .collect::<Option<_>>()
        .ok_or(QueryError::Garbled("diff-index"))
}

impl Difference {
    /// Whether a file would be written where the index has nothing.
    pub fn is_new_file(&self) -> bool {
        (self.in_tree, self.in_index) == (EntryKind::File, EntryKind::Absent)
    }

    /// The files that make way for a submodule, or that go with one when a file takes its place.
    /// git checks none of them.
    pub fn displaced(&self, root: &Path) -> Vec<PathBuf> {
        match (self.in_tree, self.in_index) {
            (EntryKind::File, EntryKind::Submodule) => disk::in_submodule(root, &self.path),
            (EntryKind::Submodule, EntryKind::Absent)
                if !disk::is_folder(&root.join(&self.path)) =>
            {
                disk::in_the_way(root, &self.path)
            }
            _ => Vec::new(),
        }
    }
}
