//! What a discard would lose, judged on the repository's present state.
//!
//! A wrong prediction must cost a needless save, and never work. So wherever a query fails or a name
//! does not resolve, the loss grows to all that is within the command's reach.

mod branches;
mod clean;
pub(crate) mod copies;
mod difference;
pub(crate) mod disk;
mod everything;
mod filters;
mod hidden;
mod ignored;
mod overwrite;
mod paths;
mod ref_changes;
mod revision;
mod scope;
mod stashes;
mod submodules;
mod worktrees;

use std::path::{Path, PathBuf};

use bstr::BString;

pub(super) use self::branches::RefChanges;
pub(super) use self::hidden::hidden_edits;
pub(super) use self::paths::Paths;
pub(super) use self::stashes::{all_stashes, one_stash};
pub(super) use self::submodules::submodules;
pub(super) use self::worktrees::{pruned_worktrees, removed_worktree};
use super::porcelain::Blob;
use crate::judge::{Harm, Response};
use crate::text::some_of;

/// The advice where another repository would go, which no save can hold.
pub(crate) const MOVE_REPOSITORY: &str = "move the nested repository out of that folder first";

/// Work that exists nowhere else.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loss {
    pub trees: Vec<LostFiles>,
    pub commits: Vec<LostCommit>,
    /// How to keep the work, if a plain `git stash -u` would not.
    advice: Option<&'static str>,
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
    /// It is saved, but is no reason to refuse: its loss is not certain, or is only a side effect.
    pub is_incidental: bool,
}

/// A commit, with all that it reaches, and what held it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LostCommit {
    /// For an annotated tag, the id of the tag.
    pub id: String,
    pub kind: CommitKind,
    /// A ref's full name, or a stash's message.
    pub label: BString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CommitKind {
    Branch,
    Tag,
    Stash,
    /// Kept in case a concurrent command loses it. It is not put back.
    Spare,
}

impl Loss {
    pub fn of_commits(commits: Vec<LostCommit>) -> Self {
        Self {
            commits,
            ..Self::default()
        }
    }

    pub fn of_files(root: &Path, files: Vec<LostFile>) -> Self {
        let mut loss = Self::default();
        loss.add(root, files);
        loss
    }

    fn add(&mut self, root: &Path, files: Vec<LostFile>) {
        if !files.is_empty() {
            self.trees.push(LostFiles {
                root: root.to_owned(),
                files,
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.trees.is_empty() && self.commits.is_empty()
    }

    /// The absolute paths of the files that are, or are not, incidental.
    fn paths(&self, incidental: bool) -> impl Iterator<Item = PathBuf> {
        self.trees.iter().flat_map(move |tree| {
            let files = tree
                .files
                .iter()
                .filter(move |file| file.is_incidental == incidental);
            files.map(|file| tree.root.join(&file.path))
        })
    }

    /// Such as "would `verb` a.txt, b.txt"; `None` if no file is lost. Names are given from `top`.
    /// If every file is incidental, the harm asks for a save in place of a refusal.
    fn into_harm(self, verb: &str, top: &Path) -> Option<Harm> {
        let is_incidental = self.paths(false).next().is_none();
        let mut names: Vec<_> = self
            .paths(is_incidental)
            .map(|path| path.strip_prefix(top).map_or(path.clone(), Into::into))
            .collect();
        names.sort();
        names.dedup();
        let (verb, response) = if is_incidental {
            ("put at risk", Response::Save)
        } else {
            (verb, Response::AsRuled)
        };
        let has_repository = self
            .paths(is_incidental)
            .any(|path| disk::is_git_folder(&path));
        let advice = has_repository.then_some(MOVE_REPOSITORY).or(self.advice);
        let harm = Harm {
            instead: advice.map(Into::into),
            response,
            ..Harm::would(format!("{verb} {}", some_of(&names)))
        };
        (!names.is_empty()).then(|| harm.losing(self))
    }
}
