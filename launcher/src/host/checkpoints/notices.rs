//! What the user is told of a save, of a restore, and of what a run has changed.

use std::fmt::{self, Display};
use std::path::PathBuf;

use ai_sandbox_checkpoints::{Change, Difference, LaterCommits, Restored, Saved};
use ai_sandbox_support::message::word;
use serde::{Deserialize, Serialize};

use crate::{say, say_paths, warn};

/// The most lines that one kind of notice takes.
const MAX_LINES: usize = 20;

/// Says what a save has left out, apart from what the user was told of at an `earlier` one, and what else befell it.
pub(in crate::host) fn of_save(saved: &Saved, earlier: Option<&Saved>) {
    let mut new = Vec::from_iter(&saved.left_out);
    if let Some(earlier) = earlier {
        new.retain(|own| earlier.left_out.iter().all(|told| told.path != own.path));
    }
    say_some(new, "are left out");
    say_paths(
        "these kept changing, so the checkpoint's copy of them may be torn or missing",
        &saved.unsettled,
    );
    if saved.given_up > 0 {
        let count = saved.given_up;
        say(format_args!(
            "the disk is short of room; old checkpoints deleted: {count}"
        ));
    }
    of_damaged(&saved.damaged);
    if let Some(error) = &saved.pruning_error {
        warn("old checkpoints were not deleted", error);
    }
}

pub(super) fn of_damaged(ids: &[String]) {
    let ids = Vec::from_iter(ids.iter().map(PathBuf::from));
    say_paths(
        "these checkpoints were damaged, and have been deleted",
        &ids,
    );
}

pub(in crate::host) fn of_restore(restored: &Restored) {
    for path in &restored.moved_aside {
        say(format_args!(
            "{} was in the way, and holds what no checkpoint does or is still being written, so it has that new name",
            word(path)
        ));
    }
    say_paths(
        "these kept changing while the checkpoint was taken, so they may be torn or missing",
        &restored.unsettled,
    );
    say_paths(
        "these were kept as hard links, and are back with the changes that were made after the checkpoint",
        &restored.overwritten,
    );
    let later = restored.later_commits.iter().map(describe);
    say_some(later.collect(), "have later commits");
    say_some(restored.failures.iter().collect(), "could not be restored");
}

fn describe(later: &LaterCommits) -> String {
    match later {
        LaterCommits::Kept {
            repository,
            name,
            kept_as,
        } => {
            let (name, kept_as) = (word(name), word(kept_as));
            match repository.to_str() {
                Some("" | ".git") => format!("the later commits of {name} are kept as {kept_as}"),
                _ => format!(
                    "the later commits of {name} in {} are kept as {kept_as}",
                    word(repository)
                ),
            }
        }
        LaterCommits::Worktree { path } => format!(
            "the worktree {} lies outside this folder, so it keeps its branch and its later commits",
            word(path)
        ),
        LaterCommits::Unreferenced { repository } => format!(
            "the later commits in {} are kept without a ref; `git fsck --lost-found` lists them",
            word(repository)
        ),
        LaterCommits::Removed { repository } => format!(
            "the repository {} is newer than the checkpoint; undo this restore to get its commits back",
            word(repository)
        ),
    }
}

/// What is said of the files that a run has deleted for good.
pub(in crate::host) const LOST: &str = "these were in no checkpoint, and have been deleted";

/// The number of files for each kind of change.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(in crate::host) struct Counts {
    pub added: usize,
    pub changed: usize,
    pub deleted: usize,
    pub left_out: usize,
}

impl Counts {
    pub fn of(difference: &Difference) -> Self {
        Self {
            added: difference.count(Change::Added),
            changed: difference.count(Change::Changed),
            deleted: difference.count(Change::Deleted),
            left_out: difference.count(Change::LeftOut),
        }
    }

    pub fn total(self) -> usize {
        self.added + self.changed + self.deleted + self.left_out
    }
}

impl Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            added,
            changed,
            deleted,
            left_out,
        } = self;
        write!(f, "{added} added, {changed} changed, {deleted} deleted")?;
        match left_out {
            0 => Ok(()),
            count => write!(f, ", {count} no longer saved"),
        }
    }
}

/// Sums up a command of `exec`. `undo` is the command that restores its start.
pub(super) fn of_run(difference: &Difference, undo: &str) {
    say_paths(LOST, &difference.lost);
    let (files, moved) = (Counts::of(difference), difference.branches.len());
    if files.total() == 0 && moved == 0 {
        return;
    }
    say(format_args!(
        "files: {files}; branches: {moved} moved; see `ai-sandbox checkpoint diff`"
    ));
    say(format_args!("to undo that, run: {undo}"));
}

/// Says the first notices, and then how many more there are of which `predicate` is true.
fn say_some(notices: Vec<impl Display>, predicate: &str) {
    notices.iter().take(MAX_LINES).for_each(say);
    if notices.len() > MAX_LINES {
        say(format_args!(
            "{} more {predicate}",
            notices.len() - MAX_LINES
        ));
    }
}
