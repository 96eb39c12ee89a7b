//! Divides the work of one save into what may go on a ref, and what has to stay private.
//!
//! A file is private if git ignores it and HEAD does not have it. So is a stash that holds such a file, and
//! anything about which git cannot be asked.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::{CommitKind, Deletions, LostCommit, LostFile, LostFiles};

use crate::{GitError, ObjectId, Repo, Result, porcelain};

/// What one save is to hold.
#[derive(Default)]
pub(super) struct Plan<'a> {
    /// The working tree that the files are from.
    pub root: Option<&'a Path>,
    pub public: Part,
    pub private: Part,
    pub commits: &'a [LostCommit],
    /// The stashes among `commits` that are private.
    pub private_stashes: BTreeSet<ObjectId>,
}

/// The files in one of the two parts of a save.
#[derive(Default)]
pub(super) struct Part {
    pub files: Vec<LostFile>,
    pub deletions: Deletions,
}

impl<'a> Plan<'a> {
    /// `known_private` are paths in `tree` that are private whatever the ignore rules say now.
    pub fn new(
        repo: &Repo,
        tree: Option<&'a LostFiles>,
        commits: &'a [LostCommit],
        known_private: &BTreeSet<PathBuf>,
    ) -> Self {
        let mut plan = Self {
            commits,
            private_stashes: private_stashes(repo, commits),
            ..Self::default()
        };
        let Some(tree) = tree else { return plan };
        plan.root = Some(&tree.root);
        let files = tree.files.iter().chain(&tree.also_undone.versions);
        let Deletions { on_disk, staged } = &tree.also_undone.deletions;
        let paths = files.clone().map(|file| &file.path).chain(on_disk);
        let ignored = ignored_and_uncommitted(repo, &tree.root, paths.cloned().collect());
        let is_private = |path: &PathBuf| {
            known_private.contains(path) || ignored.as_ref().map_or(true, |all| all.contains(path))
        };
        (plan.private.files, plan.public.files) =
            files.cloned().partition(|file| is_private(&file.path));
        let (private, public) = (&mut plan.private.deletions, &mut plan.public.deletions);
        (private.on_disk, public.on_disk) = on_disk.iter().cloned().partition(is_private);
        // Only a file that HEAD has can have its deletion staged.
        public.staged = staged.clone();
        plan
    }

    pub fn has_private_work(&self) -> bool {
        !self.private.files.is_empty()
            || !self.private.deletions.is_empty()
            || !self.private_stashes.is_empty()
    }
}

/// Those of `paths` that the working tree at `root` ignores, and that its HEAD does not have.
fn ignored_and_uncommitted(
    repo: &Repo,
    root: &Path,
    paths: BTreeSet<PathBuf>,
) -> Result<HashSet<PathBuf>> {
    let other = repo.at(root);
    let owner = if repo.top()? == Some(root) {
        repo
    } else if other.top()? == Some(root) {
        &other
    } else {
        return Err(GitError::garbled("rev-parse"));
    };
    let mut ignored = ignored(owner, root, paths.into_iter().collect())?;
    if !ignored.is_empty() && owner.resolve("HEAD")?.is_some() {
        let committed = owner.git("ls-tree -r -z --name-only --full-tree HEAD");
        committed.records(|path| _ = ignored.remove(&porcelain::path(path)))?;
    }
    Ok(ignored)
}

/// Those of `paths` that are ignored, with or without the settings that the command has been given.
fn ignored(repo: &Repo, root: &Path, paths: Vec<PathBuf>) -> Result<HashSet<PathBuf>> {
    let mut ignored = HashSet::new();
    if let Some(plain) = repo.without_overrides() {
        ignored.extend(plain.only_ignored(root, paths.clone())?);
    }
    ignored.extend(repo.only_ignored(root, paths)?);
    Ok(ignored)
}

/// The stashes that hold an ignored file, as after `git stash --all`.
fn private_stashes(repo: &Repo, commits: &[LostCommit]) -> BTreeSet<ObjectId> {
    let is_stash = |it: &&LostCommit| matches!(it.kind, CommitKind::Stash | CommitKind::Spare);
    let mut stashes = Vec::from_iter(commits.iter().filter(is_stash).map(|it| it.id));
    let may_be_private = |ids: &[ObjectId]| adds_ignored_file(repo, ids).unwrap_or(true);
    // One question about all of them nearly always settles it.
    if stashes.is_empty() || !may_be_private(&stashes) {
        return BTreeSet::new();
    }
    stashes.retain(|id| may_be_private(&[*id]));
    stashes.into_iter().collect()
}

/// Whether any of the stashes may have an ignored file that the commit which it was made on lacks.
fn adds_ignored_file(repo: &Repo, stashes: &[ObjectId]) -> Result<bool> {
    let added = changed_by(repo, stashes, "A")?;
    if added.is_empty() {
        return Ok(false);
    }
    // A stash that holds a `.gitignore` has taken its rules out of the working tree.
    let changed = changed_by(repo, stashes, "AM")?;
    let holds_rules = changed.iter().any(|path| path.ends_with(".gitignore"));
    match repo.top()? {
        Some(top) if !holds_rules => Ok(!ignored(repo, top, added)?.is_empty()),
        _ => Ok(true),
    }
}

/// The paths that the stashes change in one of the ways that the letters of `filter` name.
fn changed_by(repo: &Repo, stashes: &[ObjectId], filter: &str) -> Result<Vec<PathBuf>> {
    // A stash's second parent holds the index, and its third the untracked files.
    let commits = stashes.iter().map(|id| format!("{id}\n{id}^2\n{id}^3\n"));
    let query = repo.git("log --no-walk --ignore-missing --stdin --format= --no-show-signature");
    let diff = format!("--root --diff-merges=first-parent --diff-filter={filter} --no-renames");
    let query = query.args(diff.split(' '));
    let query = query.args(["--name-only", "--no-relative", "-z"]);
    query.input(String::from_iter(commits)).paths()
}
