//! What is lost when files are put back from a tree or from the index, or are removed.

mod changes;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;

use self::changes::Changes;
use super::copies::{SurvivingCopies, Version};
use super::revision::Revision;
use super::scope::{self, Scope};
use super::{disk, everything, filters, ignored};
use crate::git::porcelain::{ABSENT, Change, GITLINK};
use crate::git::query::QueryError;
use crate::git::repo::{Repo, Result};

/// Advice for the states in which `git stash -u` fails, or leaves the work where it is.
const ADD_FIRST: &str = "run git add -u and git stash -u first";
const BY_NAME: &str = "first discard each of those files by name, which saves it: git restore --staged --worktree FILE, or git clean -fx FILE if it is untracked";
pub(super) const IN_SUBMODULE: &str =
    "commit the work in the submodule, or run git stash -u there first";

/// What one of git's commands does to the files that it reaches.
#[derive(Clone, Debug, Default)]
pub(super) struct Overwrite {
    pub source: Source,
    /// Empty for the whole tree.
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
    /// `None` leaves it to `submodule.recurse`.
    pub recurses: Option<bool>,
}

/// Where the new contents come from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Source {
    #[default]
    Head,
    Index,
    Tree(String),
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
        self.predict(repo, policy).or_else(|_| {
            everything::uncommitted(
                repo,
                policy,
                &scope::reach(repo, &self.pathspec)?,
                self.takes_untracked,
            )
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
            Err(QueryError::Failed { .. }) if scope.is_widened() => {
                Changes::of(self, repo, &Scope::exact(&self.pathspec))?
            }
            found => found?,
        };
        let Some(root) = (if changes.is_empty() {
            None
        } else {
            repo.top()?
        }) else {
            return Ok(Loss::default());
        };
        let blocks_stash = changes.listed.iter().any(blocks_stash);
        changes.listed.retain(|change| self.affects(change));

        let unseen = self.unseen_versions(repo, policy, root, &changes)?;
        let unseen_paths: HashSet<_> = unseen
            .iter()
            .map(|version| version.file.path.clone())
            .collect();
        let mut versions = self.listed_versions(repo, policy, root, &changes);
        versions.extend(unseen);
        let copies = SurvivingCopies {
            trees: if let Source::Tree(tree) = &self.source {
                vec![tree.clone()]
            } else {
                Vec::new()
            },
            index: self.keeps_index && !self.redoes_conflicts,
            without_reflogs: self.takes_untracked,
        };
        let lost = copies.lost(repo, root, versions);
        let has_unseen = lost
            .iter()
            .any(|file| !file.is_incidental && unseen_paths.contains(&file.path));
        let mut loss = Loss::of_files(root, lost);
        loss.advice = has_unseen
            .then_some(BY_NAME)
            .or(blocks_stash.then_some(ADD_FIRST));

        changes.submodules.dedup();
        for path in changes
            .submodules
            .iter()
            .filter(|path| everything::is_checked_out(root, path))
        {
            let whole = if self.removes {
                Self::removal()
            } else {
                Self {
                    recurses: Some(true),
                    ..Self::default()
                }
            };
            let inner = whole.loss(&repo.at(&root.join(path)), policy)?;
            loss.advice = loss
                .advice
                .or(inner.paths(false).next().and(Some(IN_SUBMODULE)));
            loss.trees.extend(inner.trees);
        }
        Ok(loss)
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
        let in_the_way = |paths: &[PathBuf]| -> Vec<_> {
            paths
                .iter()
                .filter(|path| self.touches(changes, path))
                .flat_map(|path| disk::in_the_way(root, path))
                .collect()
        };
        let untracked = |paths| ignored::without_rebuildable(repo, policy, root, paths);
        let mut certain = untracked(in_the_way(&changes.arriving));
        let mut incidental = untracked(in_the_way(&changes.perhaps_replaced));
        incidental.retain(|path| !disk::is_git_folder(path));
        let displaced = changes
            .retyped
            .iter()
            .flat_map(|difference| difference.displaced(root));
        // git takes the folder of a submodule that is not checked out for empty.
        let unopened = changes
            .submodules
            .iter()
            .filter(|path| self.removes && !everything::is_checked_out(root, path));
        incidental.extend(untracked(
            displaced
                .chain(unopened.flat_map(|path| disk::in_submodule(root, path)))
                .collect(),
        ));
        incidental.extend(in_the_way(&Vec::from_iter(filters::filtered(
            repo,
            root,
            changes.rewritten.iter().map(PathBuf::as_path),
        )?)));
        if self.keeps_edits {
            // git stops at an untracked file in its way, unless that is ignored.
            let ignored = ignored::are_ignored(repo, root, &certain)?;
            incidental.extend(
                certain
                    .drain(..)
                    .zip(ignored)
                    .filter_map(|(path, is_ignored)| is_ignored.then_some(path)),
            );
        } else if self.affected != Affected::Conflicts {
            certain.extend(in_the_way(&changes.hidden));
        }
        let incidental = incidental
            .into_iter()
            .map(|path| Version::on_disk(path).incidental());
        Ok(certain
            .into_iter()
            .map(Version::on_disk)
            .chain(incidental)
            .collect())
    }

    /// The versions at risk that `git status` reports.
    fn listed_versions(
        &self,
        repo: &Repo,
        policy: &Policy,
        root: &Path,
        changes: &Changes,
    ) -> Vec<Version> {
        let in_the_way = |path: &Path| {
            disk::in_the_way(root, path)
                .into_iter()
                .map(Version::on_disk)
        };
        let (mut versions, mut untracked, mut ignored) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes
            .listed
            .iter()
            .filter(|change| !is_submodule(change) && self.touches(changes, change.path()))
        {
            let is_redone = changes.resolved.contains(change.path());
            let first = versions.len();
            match change {
                Change::Tracked {
                    is_edited: true, ..
                } if self.keeps_edits => {}
                Change::Tracked {
                    path,
                    head,
                    index,
                    disk_mode,
                    is_edited,
                } => {
                    let is_new_mode = |mode: &str| head.mode != ABSENT && mode != head.mode;
                    let loses_staged = (!self.keeps_index || is_redone)
                        && index != head
                        && ![ABSENT, GITLINK].contains(&index.mode.as_str());
                    if loses_staged {
                        versions.push(Version {
                            has_new_mode: is_new_mode(&index.mode),
                            ..Version::staged(path.clone(), index.clone())
                        });
                    }
                    if disk_mode == ABSENT {
                        versions.extend(in_the_way(path).filter(|_| *is_edited));
                    } else if *is_edited || loses_staged {
                        versions.extend(in_the_way(path).map(|version| Version {
                            has_new_mode: is_new_mode(disk_mode)
                                && (loses_staged || *disk_mode != index.mode),
                            differs_from:
                                (*is_edited && *disk_mode == index.mode).then(|| index.id.clone()),
                            ..version
                        }));
                    }
                }
                Change::Unmerged { path, ours, .. } => {
                    versions.extend(in_the_way(path).map(|version| Version {
                        is_conflicted: true,
                        ..version
                    }));
                    versions.extend(
                        (!self.keeps_index && ours.mode != ABSENT)
                            .then(|| Version::staged(path.clone(), ours.clone())),
                    );
                }
                Change::Untracked {
                    path,
                    is_ignored: false,
                } => untracked.extend(disk::below(root, path)),
                Change::Untracked {
                    path,
                    is_ignored: true,
                } => ignored.extend(disk::below(root, path)),
            }
            if is_redone || (self.redoes_conflicts && matches!(change, Change::Unmerged { .. })) {
                versions[first..]
                    .iter_mut()
                    .for_each(|version| version.file.is_incidental = true);
            }
        }
        let work = |paths| {
            ignored::without_rebuildable(repo, policy, root, paths)
                .into_iter()
                .map(Version::on_disk)
        };
        versions.extend(work(untracked).chain(work(ignored).map(Version::incidental)));
        versions
    }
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
            let holds_no_file = |mode: &str| mode == GITLINK || mode == ABSENT;
            (index.mode == GITLINK || head.mode == GITLINK)
                && holds_no_file(&index.mode)
                && holds_no_file(disk_mode)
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
        } => index.mode == ABSENT && disk_mode != ABSENT,
        Change::Unmerged { .. } => true,
        Change::Untracked { .. } => false,
    }
}
