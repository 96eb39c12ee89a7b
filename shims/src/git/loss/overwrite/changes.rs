//! What git reports of the files within a command's pathspec.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ai_sandbox_git::porcelain::{self, Change, GITLINK};
use ai_sandbox_git::{GitError, Repo, Result, filters};

use super::{Overwrite, Source};
use crate::git::loss::difference::{self, Difference, EntryKind};
use crate::git::loss::scope::Scope;

const STATUS: &str = "status --porcelain=v2 -z --no-renames --no-branch --no-show-stash";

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
    /// Whether the config has a filter that may leave things out.
    has_filters: bool,
}

impl Changes {
    pub fn of(overwrite: &Overwrite, repo: &Repo, scope: &Scope) -> Result<Self> {
        let untracked = if overwrite.takes_untracked {
            "-uall --ignored"
        } else {
            "-uno"
        };
        let submodules = if overwrite.recurses == Some(false) {
            "dirty"
        } else {
            "none"
        };
        let status = format!("{STATUS} {untracked} --ignore-submodules={submodules} --");
        let status = repo.git_as_given(&status).args(&scope.pathspec).start()?;
        let flags = repo.git_on("ls-files -v -s -z --full-name", &scope.pathspec);
        let flags = flags.start()?;
        let mut changes = Self {
            has_filters: filters::any(repo)?,
            ..Self::default()
        };
        flags.records(|record| changes.add_index_entry(overwrite, record))?;
        let mut is_garbled = false;
        status.records(|record| match porcelain::change(record) {
            Some(change) => changes.add_listed(change),
            None => is_garbled |= !record.starts_with(b"#"),
        })?;
        if is_garbled {
            return Err(GitError::garbled("status"));
        }
        let configured = repo.config()?.flag("submodule.recurse");
        if overwrite.recurses.or(configured) != Some(true) {
            changes.submodules.clear();
        }
        changes.add_unlisted(overwrite, repo, scope)?;
        changes.narrow(scope);
        Ok(changes)
    }

    /// Notes one record of `ls-files -v -s`.
    fn add_index_entry(&mut self, overwrite: &Overwrite, record: &[u8]) {
        let rewrites_all = self.has_filters && overwrite.removes;
        // The common case, for which no path is needed.
        if !rewrites_all && matches!(record, [b'H', b' ', b'1', b'0' | b'2', ..]) {
            return;
        }
        match porcelain::flagged_entry(record) {
            Some((_, GITLINK, path)) => self.submodules.push(path),
            Some(("h", _, path)) => self.hidden.push(path),
            Some(("s" | "S", _, path)) if overwrite.takes_skipped => self.hidden.push(path),
            Some(("s" | "S", ..)) if overwrite.pathspec.is_empty() => {}
            Some(("s" | "S", _, path)) => _ = self.skipped.insert(path),
            Some((_, _, path)) if rewrites_all => self.rewritten.push(path),
            _ => {}
        }
    }

    fn add_listed(&mut self, change: Change) {
        // A submodule that only HEAD has is no longer in the index.
        if let Change::Tracked { head, index, .. } = &change
            && head.mode == GITLINK
            && index.mode != GITLINK
        {
            self.submodules.push(change.path().to_owned());
        }
        self.listed.push(change);
    }

    /// Adds what takes further queries: edits behind a filter, resolved conflicts, and how the source differs.
    fn add_unlisted(&mut self, overwrite: &Overwrite, repo: &Repo, scope: &Scope) -> Result<()> {
        let list = |words| repo.git_on(words, &scope.pathspec);
        if self.has_filters {
            let edited = list("diff-files --name-only --no-relative -z").paths()?;
            self.rewritten.extend(edited);
        }
        if overwrite.redoes_conflicts {
            list("ls-files --resolve-undo -z --full-name").records(|record| {
                let entry = porcelain::index_entry(record);
                self.resolved.extend(entry.map(|(path, _)| path));
            })?;
        }
        let is_source_known = match overwrite.source {
            Source::Tree(tree) => self.compare(repo, scope, &tree.to_string()).is_ok(),
            Source::Head if !self.listed.is_empty() && repo.resolve("HEAD")?.is_some() => {
                self.compare(repo, scope, "HEAD").is_ok()
            }
            Source::Head | Source::Index => true,
            Source::Unknown => false,
        };
        if !is_source_known {
            self.perhaps_replaced = list("ls-files --others -z --full-name").paths()?;
            self.perhaps_replaced.extend(self.skipped.iter().cloned());
        }
        Ok(())
    }

    /// Drops what git has reported from outside the command's own pathspec.
    fn narrow(&mut self, scope: &Scope) {
        self.listed.retain(|change| scope.holds(change.path()));
        self.retyped.retain(|retyped| scope.holds(&retyped.path));
        self.resolved.retain(|path| scope.holds(path));
        for paths in [
            &mut self.hidden,
            &mut self.arriving,
            &mut self.perhaps_replaced,
            &mut self.rewritten,
            &mut self.submodules,
        ] {
            paths.retain(|path| scope.holds(path));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
            && self.hidden.is_empty()
            && self.arriving.is_empty()
            && self.retyped.is_empty()
            && self.perhaps_replaced.is_empty()
            && self.rewritten.is_empty()
            && self.submodules.is_empty()
            && self.resolved.is_empty()
    }

    /// Compares the index with a tree.
    fn compare(&mut self, repo: &Repo, scope: &Scope, tree: &str) -> Result<()> {
        for difference in difference::from_index(repo, tree, &scope.pathspec)? {
            let path = difference.path.clone();
            if self.has_filters && difference.in_index == EntryKind::File {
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
