//! The work that a command would destroy, in enough detail to save it.

use std::collections::BTreeSet;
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
    pub also_undone: AlsoUndone,
}

/// The changes that a command undoes without losing anything. They call for no save, but go into one that is
/// made anyway, so that a restore leaves `git status` as it was.
#[derive(Clone, Debug, Default)]
pub struct AlsoUndone {
    /// The versions that git holds elsewhere too.
    pub versions: Vec<LostFile>,
    pub deletions: Deletions,
}

/// The tracked files that have been deleted, by their paths from the root. A rename is a deletion and a new file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deletions {
    pub on_disk: BTreeSet<PathBuf>,
    /// The files that HEAD has and the index lacks.
    pub staged: BTreeSet<PathBuf>,
}

impl Deletions {
    pub fn is_empty(&self) -> bool {
        self.on_disk.is_empty() && self.staged.is_empty()
    }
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
            self.trees.push(LostFiles {
                root: root.to_owned(),
                files,
                also_undone: AlsoUndone::default(),
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.trees.is_empty() && self.commits.is_empty()
    }

    /// The absolute paths of the files that are a reason to refuse: those that are not incidental.
    pub fn decisive_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.trees.iter().flat_map(|tree| {
            let files = tree.files.iter().filter(|file| !file.is_incidental);
            files.map(|file| tree.root.join(&file.path))
        })
    }

    pub fn has_decisive_files(&self) -> bool {
        self.decisive_paths().next().is_some()
    }

    /// The absolute paths that the loss is judged by: the decisive ones or, if there are none, all.
    pub fn chief_paths(&self) -> Vec<PathBuf> {
        if self.has_decisive_files() {
            return self.decisive_paths().collect();
        }
        let mut paths = Vec::new();
        for tree in &self.trees {
            paths.extend(tree.files.iter().map(|file| tree.root.join(&file.path)));
        }
        paths
    }
}

/// A file as an index or a tree holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blob {
    pub mode: u32,
    pub id: ObjectId,
}
