//! What is lost when files are put back from a tree or from the index.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::files::{self, Threatened};
use super::keepers::Keepers;
use super::scope::Scope;
use super::{Loss, LostFile};
use crate::git::porcelain::{self, ABSENT, Change, GITLINK};
use crate::git::query::QueryError;
use crate::git::repo::{Repo, Result};

const MAX_SUBMODULE_DEPTH: usize = 16;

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
    /// Untracked files go too, as when a whole worktree is removed.
    pub takes_untracked: bool,
    pub takes_ignored: bool,
    /// A submodule's whole directory goes, with its untracked files.
    pub removes_submodules: bool,
    /// Files marked skip-worktree are overwritten too.
    pub takes_skipped: bool,
    pub takes: Takes,
    /// `None` leaves it to `submodule.recurse`.
    pub recurses: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Source {
    #[default]
    Head,
    Index,
    Tree(String),
}

/// Which changed files are overwritten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Takes {
    #[default]
    Everything,
    /// Those that a plain `git rm` does not check.
    ConflictsAndHidden,
    Conflicts,
    AllButConflicts,
}

impl Overwrite {
    pub fn loss(&self, repo: &Repo) -> Result<Loss> {
        let mut loss = Loss::default();
        match self.add_loss(repo, &mut loss, MAX_SUBMODULE_DEPTH) {
            Err(QueryError::Failed { .. }) if self.fails_anyway(repo)? => Ok(loss),
            outcome => outcome.map(|()| loss),
        }
    }

    /// git has no working tree here, or rejects the pathspec.
    fn fails_anyway(&self, repo: &Repo) -> Result<bool> {
        Ok(repo.top()?.is_none()
            || repo
                .git("ls-files --killed --")?
                .args(&self.pathspec)
                .answer()?
                .is_none())
    }

    fn add_loss(&self, repo: &Repo, loss: &mut Loss, depth: usize) -> Result<()> {
        // A search for untracked files must not stray beyond what is named.
        let scope = if self.takes_untracked {
            Scope::exact(&self.pathspec)
        } else {
            Scope::widened(repo, &self.pathspec)?
        };
        let (mut changes, hidden) = match self.changes(repo, &scope) {
            // The fault, such as a broken submodule, may be in a neighbour that the command leaves alone.
            Err(QueryError::Failed { .. }) if scope.is_widened() => {
                self.changes(repo, &Scope::exact(&self.pathspec))?
            }
            found => found?,
        };
        changes.retain(|change| match self.takes {
            Takes::Everything => true,
            Takes::AllButConflicts => !matches!(change, Change::Unmerged { .. }),
            Takes::Conflicts | Takes::ConflictsAndHidden => {
                matches!(change, Change::Unmerged { .. })
            }
        });
        let (arriving, leaving) = match &self.source {
            Source::Tree(tree) => difference(repo, &scope, tree)?,
            Source::Head if !changes.is_empty() && repo.resolve("HEAD")?.is_some() => {
                difference(repo, &scope, "HEAD")?
            }
            Source::Head | Source::Index => Default::default(),
        };
        if changes.is_empty() && hidden.is_empty() && arriving.is_empty() {
            return Ok(());
        }
        let Some(root) = repo.top()? else {
            return Ok(());
        };
        let is_touched = |path: &Path| !(self.overlays && leaving.contains(path));
        let has_conflicts = changes
            .iter()
            .any(|change| matches!(change, Change::Unmerged { .. }));
        if self.keeps_edits && has_conflicts {
            // This is how a merge is aborted.
            return Ok(());
        }
        let in_the_way = |path: &Path| {
            files::in_the_way(root, path)
                .into_iter()
                .map(Threatened::on_disk)
        };
        let mut threatened: Vec<_> = hidden
            .iter()
            .filter(|path| is_touched(path) && !self.keeps_edits && self.takes != Takes::Conflicts)
            .flat_map(|path| in_the_way(path))
            .collect();
        threatened.extend(
            arriving
                .iter()
                .filter(|_| !self.keeps_edits)
                .flat_map(|path| in_the_way(path)),
        );
        let (mut submodules, mut conflicts) = (Vec::new(), BTreeSet::new());
        for change in changes {
            match change {
                Change::Tracked {
                    path, index, head, ..
                } if index.mode == GITLINK || head.mode == GITLINK => submodules.push(path),
                Change::Unmerged {
                    path,
                    is_submodule: true,
                } => submodules.push(path),
                Change::Tracked { path, .. } | Change::Unmerged { path, .. }
                    if !is_touched(&path) => {}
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
                    let is_new_mode = |mode: &str, old: &str| old != ABSENT && mode != old;
                    let loses_staged = !self.keeps_index && index != head && index.mode != ABSENT;
                    if loses_staged {
                        let has_new_mode = is_new_mode(&index.mode, &head.mode);
                        threatened.push(Threatened {
                            has_new_mode,
                            ..Threatened::staged(path.clone(), index.clone())
                        });
                    }
                    if disk_mode == ABSENT {
                        threatened.extend(in_the_way(&path).filter(|_| is_edited));
                    } else if is_edited || loses_staged {
                        let has_new_mode = is_new_mode(&disk_mode, &head.mode)
                            && (loses_staged || disk_mode != index.mode);
                        let differs_from =
                            (is_edited && disk_mode == index.mode).then_some(index.id);
                        threatened.push(Threatened {
                            has_new_mode,
                            differs_from,
                            ..Threatened::on_disk(path)
                        });
                    }
                }
                Change::Unmerged { path, .. } => {
                    threatened.extend(in_the_way(&path));
                    conflicts.insert(path);
                }
                Change::Untracked { path } => threatened.extend(in_the_way(&path)),
            }
        }
        if !threatened.is_empty() {
            let tree = match &self.source {
                Source::Tree(tree) => Some(tree.as_str()),
                Source::Head | Source::Index => None,
            };
            let keepers = Keepers::of_an_overwrite(repo, tree, self.keeps_index)?;
            let lost = files::not_kept(repo, root, threatened, &keepers)?;
            loss.add(
                root.to_owned(),
                without_untouched_conflicts(repo, root, lost, &conflicts)?,
            );
        }

        submodules.retain(|path| depth > 0 && root.join(path).join(".git").exists());
        if !submodules.is_empty()
            && self.recurses.map_or_else(
                || Ok::<_, QueryError>(repo.config()?.flag("submodule.recurse") == Some(true)),
                Ok,
            )?
        {
            let whole = Self {
                takes_untracked: self.takes_untracked || self.removes_submodules,
                recurses: Some(true),
                ..Self::default()
            };
            submodules
                .iter()
                .try_for_each(|path| whole.add_loss(&repo.at(&root.join(path)), loss, depth - 1))?;
        }
        Ok(())
    }

    /// What `git status` reports, and the files that it has been told not to look at.
    fn changes(&self, repo: &Repo, scope: &Scope) -> Result<(Vec<Change>, Vec<PathBuf>)> {
        let status = repo
            .git("status --porcelain=v2 -z --no-renames --no-branch --no-show-stash")?
            .arg(if self.takes_untracked {
                "-uall"
            } else {
                "-uno"
            })
            .args(self.takes_ignored.then_some("--ignored"))
            .arg(if self.recurses == Some(false) {
                "--ignore-submodules=dirty"
            } else {
                "--ignore-submodules=none"
            })
            .arg("--")
            .args(&scope.pathspec)
            .start()?;
        // By itself, ls-files stays below the current directory.
        let listing = match &scope.pathspec[..] {
            [] => repo.git("--no-literal-pathspecs ls-files -v -z --full-name -- :/")?,
            pathspec => repo.git("ls-files -v -z --full-name --")?.args(pathspec),
        };
        let mut hidden = Vec::new();
        let listed = listing.start()?.records(|record| match record {
            [b'h', b' ', path @ ..] => hidden.push(porcelain::path(path)),
            [b's' | b'S', b' ', path @ ..] if self.takes_skipped => {
                hidden.push(porcelain::path(path))
            }
            _ => {}
        });
        let (mut changes, mut is_garbled) = (Vec::new(), false);
        status.records(|record| match porcelain::change(record) {
            Some(change) => changes.push(change),
            None => is_garbled |= !record.starts_with(b"#"),
        })?;
        listed?;
        changes.retain(|change| scope.holds(change.path()));
        hidden.retain(|path| scope.holds(path));
        if is_garbled {
            Err(QueryError::Garbled("status"))
        } else {
            Ok((changes, hidden))
        }
    }
}

/// The files that only the tree has, and those that only the index has.
fn difference(repo: &Repo, scope: &Scope, tree: &str) -> Result<(Vec<PathBuf>, BTreeSet<PathBuf>)> {
    let query =
        repo.git("diff-index --cached --raw -z --no-renames --diff-filter=AD --ignore-submodules")?;
    let (mut arriving, mut leaving) = (Vec::new(), BTreeSet::new());
    let mut kind = None;
    query
        .args([tree, "--"])
        .args(&scope.pathspec)
        .start()?
        .records(|record| match kind.take() {
            None => kind = record.last().copied(),
            Some(b'D') => arriving.push(porcelain::path(record)),
            Some(_) => _ = leaving.insert(porcelain::path(record)),
        })?;
    arriving.retain(|path| scope.holds(path));
    leaving.retain(|path| scope.holds(path));
    Ok((arriving, leaving))
}

/// A conflict from `stash pop` or `merge --squash` leaves no operation in progress. Its markers can
/// be had again all the same, unless someone has edited them or our side was staged work.
fn without_untouched_conflicts(
    repo: &Repo,
    root: &Path,
    lost: Vec<LostFile>,
    conflicts: &BTreeSet<PathBuf>,
) -> Result<Vec<LostFile>> {
    let (conflicted, mut lost): (Vec<_>, Vec<_>) = lost
        .into_iter()
        .partition(|file| conflicts.contains(&file.path));
    if conflicted.is_empty() {
        return Ok(lost);
    }
    let sides = conflicted.iter().flat_map(|file| {
        [":2:", "HEAD:"]
            .map(|side| [side.as_bytes(), file.path.as_os_str().as_encoded_bytes()].concat())
    });
    let sides = repo.objects(&sides.collect::<Vec<_>>())?;
    let mut repeatable = Vec::new();
    for (file, sides) in conflicted.into_iter().zip(sides.chunks(2)) {
        if sides.first() == sides.last() {
            repeatable.push(Threatened::on_disk(file.path));
        } else {
            lost.push(file);
        }
    }
    lost.extend(files::not_kept(
        repo,
        root,
        repeatable,
        &Keepers::named(repo, &["AUTO_MERGE"])?,
    )?);
    Ok(lost)
}
