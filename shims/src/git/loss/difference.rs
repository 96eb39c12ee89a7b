//! How the index differs from a tree that is about to be checked out.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ai_sandbox_git::porcelain::{self, ABSENT, GITLINK};
use ai_sandbox_git::{GitError, Repo, Result, disk};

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

/// How the index differs from `tree` within `pathspec`. An empty one is the whole tree.
pub(super) fn from_index(
    repo: &Repo,
    tree: &str,
    pathspec: &[OsString],
) -> Result<Vec<Difference>> {
    let entry = |mode: &str| match porcelain::mode(mode.trim_start_matches(':')) {
        Some(ABSENT) => EntryKind::Absent,
        Some(GITLINK) => EntryKind::Submodule,
        _ => EntryKind::File,
    };
    let query =
        repo.git_as_given("diff-index --cached --raw -z --no-renames --ignore-submodules=none");
    let output = query.args([tree, "--"]).args(pathspec).output()?;
    let records: Vec<_> = output.split(|&byte| byte == 0).collect();
    let mut differences = Vec::new();
    for [modes, path] in records.as_chunks().0 {
        let Some(([in_tree, in_index], _)) = porcelain::fields(modes, b' ') else {
            return Err(GitError::garbled("diff-index"));
        };
        differences.push(Difference {
            path: porcelain::path(path),
            in_tree: entry(in_tree),
            // A conflict has no one mode in the index, and is shown with none.
            in_index: match modes {
                [.., b'U'] => EntryKind::File,
                _ => entry(in_index),
            },
        });
    }
    Ok(differences)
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
