//! The work that a command would destroy, in enough detail to save it.

use std::path::{Path, PathBuf};

use bstr::BString;
use gix_hash::ObjectId;

/// Work that exists nowhere else.
#[derive(Clone, Debug, Default)]
pub struct Loss {
    pub trees: Vec<LostFiles>,
    pub commits: Vec<LostCommit>,
    /// How to keep the work, if a plain `git stash -u` would not.
    pub advice: Option<&'static str>,
}

/// The files of one working tree.
#[derive(Clone, Debug)]
pub struct LostFiles {
    pub root: PathBuf,
    pub files: Vec<LostFile>,
}

/// One version of a file.
#[derive(Clone, Debug)]
pub struct LostFile {
    /// From the root.
    pub path: PathBuf,
    /// The version in the index; `None` for the one on disk.
    pub staged: Option<Blob>,
    /// It is saved, but is no reason to refuse: its loss is not certain, or is only a side effect.
    pub is_incidental: bool,
}

/// A commit, with all that it reaches, and what held it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LostCommit {
    /// For an annotated tag, the id of the tag.
    pub id: ObjectId,
    pub kind: CommitKind,
    /// A ref's full name, or a stash's message.
    pub label: BString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitKind {
    Branch,
    Tag,
    Stash,
    /// Kept in case a concurrent command loses it. It is not put back.
    Spare,
}

impl LostCommit {
    pub fn new(id: ObjectId, kind: CommitKind, label: impl Into<BString>) -> Self {
        let label = label.into();
        Self { id, kind, label }
    }
}

impl CommitKind {
    pub const ALL: [Self; 4] = [Self::Branch, Self::Tag, Self::Stash, Self::Spare];

    pub fn name(self) -> &'static str {
        match self {
            Self::Branch => "branch",
            Self::Tag => "tag",
            Self::Stash => "stash",
            Self::Spare => "commit",
        }
    }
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

    pub fn add(&mut self, root: &Path, files: Vec<LostFile>) {
        if !files.is_empty() {
            let root = root.to_owned();
            self.trees.push(LostFiles { root, files });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.trees.is_empty() && self.commits.is_empty()
    }

    /// The absolute paths of the files that are, or are not, incidental.
    pub fn paths(&self, incidental: bool) -> impl Iterator<Item = PathBuf> {
        self.trees.iter().flat_map(move |tree| {
            let files = tree.files.iter();
            let files = files.filter(move |file| file.is_incidental == incidental);
            files.map(|file| tree.root.join(&file.path))
        })
    }
}

/// A file as an index or a tree holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blob {
    pub mode: u32,
    pub id: ObjectId,
}
