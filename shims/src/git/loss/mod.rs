//! What a discard would lose, judged on the repository's present state.

mod branches;
pub(crate) mod files;
mod hidden;
pub(crate) mod keepers;
mod overwrite;
mod paths;
mod ref_changes;
mod removal;
mod scope;
mod stashes;

use std::path::{Path, PathBuf};

pub(super) use self::branches::RefChanges;
pub(super) use self::hidden::hidden_edits;
pub(super) use self::paths::Paths;
pub(super) use self::removal::{clean, submodules, worktree};
pub(super) use self::stashes::{all_stashes, one_stash};
use super::porcelain::Blob;
use crate::judge::Harm;
use crate::text::some_of;

/// Work that exists nowhere else.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loss {
    pub trees: Vec<LostFiles>,
    pub commits: Vec<LostCommit>,
}

/// The files of one working tree.
#[derive(Clone, Debug)]
pub(crate) struct LostFiles {
    pub root: PathBuf,
    pub files: Vec<LostFile>,
}

/// One version of a file.
#[derive(Clone, Debug)]
pub(crate) struct LostFile {
    /// From the root.
    pub path: PathBuf,
    /// The version in the index; `None` for the one on disk.
    pub staged: Option<Blob>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LostCommit {
    pub id: String,
    pub kind: CommitKind,
    /// A branch's full name, or a stash's message.
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CommitKind {
    Branch,
    Stash,
    /// Kept in case a concurrent command loses it, or it was on no branch. It is not put back.
    Spare,
}

impl Loss {
    pub fn of_commits(commits: Vec<LostCommit>) -> Self {
        Self {
            trees: Vec::new(),
            commits,
        }
    }

    pub fn of_files(root: &Path, files: Vec<LostFile>) -> Self {
        let mut loss = Self::default();
        loss.add(root.to_owned(), files);
        loss
    }

    pub fn add(&mut self, root: PathBuf, files: Vec<LostFile>) {
        if !files.is_empty() {
            self.trees.push(LostFiles { root, files });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.trees.is_empty() && self.commits.is_empty()
    }

    /// Such as "would `verb` a.txt, b.txt"; `None` if no file is lost. Names are given from `top`.
    fn into_harm(self, verb: &str, top: &Path) -> Option<Harm> {
        let paths = self
            .trees
            .iter()
            .flat_map(|tree| tree.files.iter().map(|file| tree.root.join(&file.path)));
        let mut names: Vec<_> = paths
            .map(|path| path.strip_prefix(top).map_or(path.clone(), Into::into))
            .collect();
        names.sort();
        names.dedup();
        (!names.is_empty()).then(|| Harm::would(format!("{verb} {}", some_of(names))).losing(self))
    }
}
