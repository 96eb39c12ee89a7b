//! What git reports of the files within a command's pathspec.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Overwrite, Source};
use crate::git::loss::difference::{self, Difference, EntryKind};
use crate::git::loss::filters;
use crate::git::loss::scope::Scope;
use crate::git::porcelain::{self, Change, GITLINK};
use crate::git::query::QueryError;
use crate::git::repo::{Repo, Result};

/// How the working tree, the index and the source of an overwrite differ.
#[derive(Default)]
pub(super) struct Changes {
    /// What `git status` reports.
    pub listed: Vec<Change>,
    /// The files that it has been told not to look at.
    pub hidden: Vec<PathBuf>,
    /// The skip-worktree files that stay, unless a pathspec takes them from a source that differs.
    skipped: BTreeSet<PathBuf>,
    /// The files that only the source has.
    pub arriving: Vec<PathBuf>,
    /// The paths that become a submodule, or stop being one.
    pub retyped: Vec<Difference>,
    /// The files that only the index has.
    pub leaving: BTreeSet<PathBuf>,
    /// Every untracked file, if the source cannot be read and so might have any of them.
    pub perhaps_replaced: Vec<PathBuf>,
    /// The files that would be written again, if there is a filter behind which they could hide edits.
    pub rewritten: Vec<PathBuf>,
    /// Every submodule, if the command goes into them. `git status` does not report one for its ignored files.
    pub submodules: Vec<PathBuf>,
    /// The resolved conflicts that would be brought back.
    pub resolved: BTreeSet<PathBuf>,
}

impl Changes {
    pub fn of(overwrite: &Overwrite, repo: &Repo, scope: &Scope) -> Result<Self> {
        let status = [
            "status --porcelain=v2 -z --no-renames --no-branch --no-show-stash",
            if overwrite.takes_untracked {
                "-uall --ignored"
            } else {
                "-uno"
            },
            if overwrite.recurses == Some(false) {
                "--ignore-submodules=dirty"
            } else {
                "--ignore-submodules=none"
            },
        ];
        let status = repo
            .git_as_given(&status.join(" "))?
            .arg("--")
            .args(&scope.pathspec)
            .start()?;
        let flags = repo
            .git_on("ls-files -v -s -z --full-name", &scope.pathspec)?
            .start()?;
        let (mut changes, has_filters) = (Self::default(), filters::any(repo)?);
        let recurses = overwrite
            .recurses
            .unwrap_or(repo.config()?.flag("submodule.recurse") == Some(true));
        flags.records(|record| match record {
            // The common case, for which no path is needed.
            [b'H', b' ', b'1', b'0' | b'2', ..] if !(has_filters && overwrite.removes) => {}
            _ => match porcelain::fields(record, b'\t') {
                Some(([_, GITLINK, _, _], path)) => {
                    changes.submodules.extend(recurses.then_some(path))
                }
                Some((["h", ..], path)) => changes.hidden.push(path),
                Some((["s" | "S", ..], path)) if overwrite.takes_skipped => {
                    changes.hidden.push(path)
                }
                Some((["s" | "S", ..], path)) => changes
                    .skipped
                    .extend((!overwrite.pathspec.is_empty()).then_some(path)),
                Some((_, path)) => changes
                    .rewritten
                    .extend((has_filters && overwrite.removes).then_some(path)),
                None => {}
            },
        })?;
        let mut is_garbled = false;
        status.records(|record| match porcelain::change(record) {
            Some(change) => changes.listed.push(change),
            None => is_garbled |= !record.starts_with(b"#"),
        })?;
        if is_garbled {
            return Err(QueryError::Garbled("status"));
        }

        // A submodule that only HEAD has is no longer in the index.
        let unstaged = changes.listed.iter().filter(|change| matches!(change, Change::Tracked { head, index, .. } if head.mode == GITLINK && index.mode != GITLINK));
        changes.submodules.extend(
            unstaged
                .filter(|_| recurses)
                .map(|change| change.path().to_owned()),
        );

        let list = |words| repo.git_on(words, &scope.pathspec)?.paths();
        if has_filters {
            changes
                .rewritten
                .extend(list("diff-files --name-only --no-relative -z")?);
        }
        if overwrite.redoes_conflicts {
            let entries = list("ls-files --resolve-undo -z --full-name")?;
            changes.resolved = entries
                .iter()
                .filter_map(|entry| {
                    Some(porcelain::index_entry(entry.as_os_str().as_encoded_bytes())?.0)
                })
                .collect();
        }
        let is_source_known = match &overwrite.source {
            Source::Tree(tree) => changes.compare(repo, scope, tree, has_filters).is_ok(),
            Source::Head if !changes.listed.is_empty() && repo.resolve("HEAD")?.is_some() => {
                changes.compare(repo, scope, "HEAD", has_filters).is_ok()
            }
            Source::Head | Source::Index => true,
            Source::Unknown => false,
        };
        if !is_source_known {
            changes.perhaps_replaced = list("ls-files --others -z --full-name")?;
            changes
                .perhaps_replaced
                .extend(changes.skipped.iter().cloned());
        }

        changes.listed.retain(|change| scope.holds(change.path()));
        changes
            .retyped
            .retain(|difference| scope.holds(&difference.path));
        for paths in [
            &mut changes.hidden,
            &mut changes.arriving,
            &mut changes.perhaps_replaced,
            &mut changes.rewritten,
            &mut changes.submodules,
        ] {
            paths.retain(|path| scope.holds(path));
        }
        changes.resolved.retain(|path| scope.holds(path));
        Ok(changes)
    }

    pub fn is_empty(&self) -> bool {
        let lists = [
            &self.hidden,
            &self.arriving,
            &self.perhaps_replaced,
            &self.rewritten,
            &self.submodules,
        ];
        self.listed.is_empty()
            && self.resolved.is_empty()
            && self.retyped.is_empty()
            && lists.iter().all(|paths| paths.is_empty())
    }

    /// Compares the index with a tree.
    fn compare(&mut self, repo: &Repo, scope: &Scope, tree: &str, has_filters: bool) -> Result<()> {
        for difference in difference::from_index(repo, tree, &scope.pathspec)? {
            let path = difference.path.clone();
            if has_filters && difference.in_index == EntryKind::File {
                self.rewritten.push(path.clone());
            }
            match (difference.in_tree, difference.in_index) {
                (EntryKind::File, EntryKind::Absent) => self.arriving.push(path),
                (EntryKind::File, EntryKind::Submodule)
                | (EntryKind::Submodule, EntryKind::Absent) => self.retyped.push(difference),
                (EntryKind::Absent, _) => _ = self.leaving.insert(path),
                _ => self.hidden.extend(self.skipped.take(&path)),
            }
        }
        Ok(())
    }
}
