//! What is lost when files are put back from a tree or from the index, or are removed.

mod also_undone;
mod changes;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_git::copies::{SurvivingCopies, Version};
use ai_sandbox_git::porcelain::{ABSENT, Change, GITLINK};
use ai_sandbox_git::{GitError, ObjectId, Repo, Result, disk, filters};

use self::changes::Changes;
use super::everything::{self, Nested};
use super::ignored;
use super::revision::Revision;
use super::scope::{self, Scope};

/// Advice for the states in which `git stash -u` fails, or leaves the work where it is.
const ADD_FIRST: &str = "run git add -u and git stash -u first";
const BY_NAME: &str = "first discard each of those files by name, which saves it: git restore --staged --worktree FILE, or git clean -fx FILE if it is untracked";
pub(super) const IN_SUBMODULE: &str =
    "commit the work in the submodule, or run git stash -u there first";

/// What one of git's commands does to the files that it reaches.
#[derive(Clone, Debug, Default)]
pub(super) struct Overwrite {
    pub source: Source,
    /// The paths that it is given. With none, it takes the whole tree.
    pub pathspec: Vec<OsString>,
    /// The staged versions stay, as with `git restore --source`.
    pub keeps_index: bool,
    /// Files that the source lacks stay.
    pub overlays: bool,
    /// Edits on disk stay, and so do the files that have them, as with `git reset --merge`.
    pub keeps_edits: bool,
    /// The files go whether they have changed or not, and so does a submodule's whole directory.
    pub removes: bool,
    /// Untracked and ignored files go too, as when a whole worktree is removed.
    pub takes_untracked: bool,
    /// Files marked skip-worktree are overwritten too.
    pub takes_skipped: bool,
    /// Conflict markers are written again, even over a resolution, as with `git checkout --merge`.
    pub redoes_conflicts: bool,
    pub affected: Affected,
    /// Whether it goes into submodules; `None` leaves that to `submodule.recurse`.
    pub recurses: Option<bool>,
}

/// Where the new contents come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Source {
    #[default]
    Head,
    Index,
    Tree(ObjectId),
    /// A name that did not resolve. That is no proof that the command will fail.
    Unknown,
}

/// Which changed files are overwritten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Affected {
    #[default]
    Everything,
    /// Those that a plain `git rm` does not check.
    ConflictsAndHidden,
    Conflicts,
    AllButConflicts,
}

impl From<Revision> for Source {
    fn from(revision: Revision) -> Self {
        match revision {
            Revision::Found(id) => Self::Tree(id),
            Revision::Missing | Revision::Unknown => Self::Unknown,
        }
    }
}

impl Overwrite {
    /// The removal of a whole working tree.
    pub fn removal() -> Self {
        Self {
            removes: true,
            takes_untracked: true,
            takes_skipped: true,
            recurses: Some(true),
            ..Self::default()
        }
    }

    pub fn loss(&self, repo: &Repo, policy: &Policy) -> Result<Loss> {
        let nested = if self.takes_untracked {
            Nested::Removed
        } else {
            Nested::Spared
        };
        self.predict(repo, policy).or_else(|_| {
            let reach = scope::reach(repo, &self.pathspec)?;
            everything::within(repo, policy, &reach, nested)
        })
    }

    fn predict(&self, repo: &Repo, policy: &Policy) -> Result<Loss> {
        // A search for untracked files must not stray beyond what is named.
        let scope = if self.takes_untracked {
            Scope::exact(&self.pathspec)
        } else {
            Scope::widened(repo, &self.pathspec)?
        };
        let mut changes = match Changes::of(self, repo, &scope) {
            // The fault, such as a broken submodule, may be in a neighbour that the command leaves alone.
            Err(GitError::Failed { .. }) if scope.is_widened() => {
                Changes::of(self, repo, &Scope::exact(&self.pathspec))?
            }
            found => found?,
        };
        if changes.is_empty() {
            return Ok(Loss::default());
        }
        let Some(root) = repo.top()? else {
            return Ok(Loss::default());
        };
        let blocks_stash = changes.listed.iter().any(blocks_stash);
        changes.listed.retain(|change| self.affects(change));

        let unseen = self.unseen_versions(repo, policy, root, &changes)?;
        let unseen_paths: HashSet<_> = unseen.iter().map(|it| root.join(&it.file.path)).collect();
        let mut versions = self.listed_versions(repo, policy, root, &changes);
        versions.extend(unseen);
        let mut loss = self.surviving_copies().loss(repo, root, versions);
        for tree in &mut loss.trees {
            tree.also_undone = self.also_undone(&changes, tree);
        }
        if loss
            .decisive_paths()
            .any(|path| unseen_paths.contains(&path))
        {
            loss.advice = Some(BY_NAME);
        } else if blocks_stash {
            loss.advice = Some(ADD_FIRST);
        }

        changes.submodules.dedup();
        for path in changes.submodules {
            if everything::is_checked_out(root, &path) {
                let inner = self
                    .in_submodule()
                    .loss(&repo.at(&root.join(path)), policy)?;
                if inner.has_decisive_files() {
                    loss.advice.get_or_insert(IN_SUBMODULE);
                }
                loss.trees.extend(inner.trees);
            }
        }
        Ok(loss)
    }

    fn surviving_copies(&self) -> SurvivingCopies {
        SurvivingCopies {
            trees: match self.source {
                Source::Tree(tree) => vec![tree.to_string()],
                _ => Vec::new(),
            },
            index: self.keeps_index && !self.redoes_conflicts,
            without_reflogs: self.takes_untracked,
        }
    }

    /// What becomes of a submodule that this goes into.
    fn in_submodule(&self) -> Self {
        if self.removes {
            return Self::removal();
        }
        Self {
            recurses: Some(true),
            ..Self::default()
        }
    }

    fn affects(&self, change: &Change) -> bool {
        let is_conflict = matches!(change, Change::Unmerged { .. });
        match self.affected {
            Affected::Everything => true,
            Affected::AllButConflicts => !is_conflict,
            Affected::Conflicts | Affected::ConflictsAndHidden => is_conflict,
        }
    }

    fn touches(&self, changes: &Changes, path: &Path) -> bool {
        !(self.overlays && changes.leaving.contains(path))
    }

    /// The versions at risk that `git status` does not report.
    fn unseen_versions(
        &self,
        repo: &Repo,
        policy: &Policy,
        root: &Path,
        changes: &Changes,
    ) -> Result<Vec<Version>> {
        let in_the_way = |paths: &[PathBuf]| {
            disk::in_the_way_of(root, paths.iter().filter(|it| self.touches(changes, it)))
        };
        let work = |paths| ignored::without_rebuildable(repo, policy, root, paths);
        let mut certain = work(in_the_way(&changes.arriving));
        let mut incidental = work(in_the_way(&changes.perhaps_replaced));
        incidental.retain(|version| !disk::is_git_folder(&version.file.path));
        let mut displaced =
            Vec::from_iter(changes.retyped.iter().flat_map(|it| it.displaced(root)));
        for path in &changes.submodules {
            // git takes the folder of a submodule that is not checked out for empty.
            if self.removes && !everything::is_checked_out(root, path) {
                displaced.extend(disk::in_submodule(root, path));
            }
        }
        incidental.extend(work(displaced));
        let filtered = filters::filtered(repo, root, &changes.rewritten)?;
        incidental.extend(on_disk(in_the_way(&Vec::from_iter(filtered))));
        if self.keeps_edits {
            // git stops at an untracked file in its way, unless that is ignored.
            let paths = certain.drain(..).map(|it| it.file.path).collect();
            incidental.extend(on_disk(repo.only_ignored(root, paths)?));
        } else if self.affected != Affected::Conflicts {
            certain.extend(on_disk(in_the_way(&changes.hidden)));
        }
        certain.extend(incidental.into_iter().map(Version::incidental));
        Ok(certain)
    }

    /// The versions at risk that `git status` reports.
    fn listed_versions(
        &self,
        repo: &Repo,
        policy: &Policy,
        root: &Path,
        changes: &Changes,
    ) -> Vec<Version> {
        let (mut versions, mut untracked, mut ignored) = (Vec::new(), Vec::new(), Vec::new());
        for change in &changes.listed {
            if is_submodule(change) || !self.touches(changes, change.path()) {
                continue;
            }
            match change {
                Change::Untracked { path, is_ignored } if *is_ignored => {
                    ignored.extend(disk::below(root, path))
                }
                Change::Untracked { path, .. } => untracked.extend(disk::below(root, path)),
                _ => versions.extend(self.tracked_versions(root, changes, change)),
            }
        }
        let work = |paths| ignored::without_rebuildable(repo, policy, root, paths);
        versions.extend(work(untracked));
        versions.extend(work(ignored).into_iter().map(Version::incidental));
        versions
    }

    /// The versions at risk of one tracked file.
    fn tracked_versions(&self, root: &Path, changes: &Changes, change: &Change) -> Vec<Version> {
        let path = change.path();
        let in_the_way = || on_disk(disk::in_the_way(root, path));
        let (mut versions, mut is_redone) = (Vec::new(), changes.resolved.contains(path));
        match *change {
            Change::Tracked { is_edited, .. } if is_edited && self.keeps_edits => {}
            Change::Tracked {
                head,
                index,
                disk_mode,
                is_edited,
                ..
            } => {
                let is_new_mode = |mode| head.mode != ABSENT && mode != head.mode;
                let loses_staged =
                    (!self.keeps_index || is_redone) && index != head && holds_a_file(index.mode);
                if loses_staged {
                    versions.push(Version {
                        has_new_mode: is_new_mode(index.mode),
                        ..Version::staged(path.into(), index)
                    });
                }
                if disk_mode == ABSENT && is_edited {
                    versions.extend(in_the_way());
                } else if disk_mode != ABSENT && (is_edited || loses_staged) {
                    let is_as_staged = disk_mode == index.mode;
                    versions.extend(in_the_way().map(|version| Version {
                        has_new_mode: is_new_mode(disk_mode) && (loses_staged || !is_as_staged),
                        differs_from: (is_edited && is_as_staged).then_some(index.id),
                        ..version
                    }));
                }
            }
            Change::Unmerged { ours, .. } => {
                is_redone |= self.redoes_conflicts;
                versions.extend(in_the_way().map(|version| Version {
                    is_conflicted: true,
                    ..version
                }));
                if !self.keeps_index && ours.mode != ABSENT {
                    versions.push(Version::staged(path.into(), ours));
                }
            }
            Change::Untracked { .. } => {}
        }
        for version in &mut versions {
            version.file.is_incidental = is_redone;
        }
        versions
    }
}

fn on_disk(paths: Vec<PathBuf>) -> impl Iterator<Item = Version> {
    paths.into_iter().map(Version::on_disk)
}

fn holds_a_file(mode: u32) -> bool {
    mode != GITLINK && mode != ABSENT
}

/// Whether the change is of a submodule alone, with no file staged or on disk in its place.
fn is_submodule(change: &Change) -> bool {
    match change {
        Change::Tracked {
            index,
            head,
            disk_mode,
            ..
        } => {
            (index.mode == GITLINK || head.mode == GITLINK)
                && !holds_a_file(index.mode)
                && !holds_a_file(*disk_mode)
        }
        Change::Unmerged { is_submodule, .. } => *is_submodule,
        Change::Untracked { .. } => false,
    }
}

/// `git stash` fails on a conflict, and on a file that is only marked with `git add --intent-to-add`.
fn blocks_stash(change: &Change) -> bool {
    match change {
        Change::Tracked {
            index, disk_mode, ..
        } => index.mode == ABSENT && *disk_mode != ABSENT,
        Change::Unmerged { .. } => true,
        Change::Untracked { .. } => false,
    }
}
