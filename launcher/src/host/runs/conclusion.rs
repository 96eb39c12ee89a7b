//! Completes a run's record once its last checkpoints have been taken.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ai_sandbox_checkpoints::{Change, Kind, changed_lines};
use ai_sandbox_support::message::some_of;

use super::record::{ChangedFile, MAX_FILES, MovedRef, Outcome, Refs, RunRecord, now};
use super::refs::DETACHED;
use super::{Recording, all};
use crate::config::{Name, Value};
use crate::host::checkpoints::Span;
use crate::host::checkpoints::notices::{Counts, LOST};
use crate::host::guard::{Standing, can_run_by_itself};
use crate::{Result, say, statement_on_paths, warn};

impl Recording {
    /// Adds what the run has changed on disk, and stores the record as ended.
    pub fn conclude(&mut self) {
        let record = &mut self.record;
        let is_untouched = |span: &Span| span.end.as_ref() == Some(&span.start);
        let may_differ =
            record.checkpoints.is_empty() || !record.checkpoints.iter().all(is_untouched);
        if let (Some(before), None, true) = (record.refs_at_start.take(), &record.clone, may_differ)
        {
            add_refs(record, &before);
        }
        for position in 0..record.checkpoints.len() {
            if let Err(error) = add_files(record, position) {
                warn("cannot tell what has changed", error);
                record.checkpoints[position].end = None;
            }
        }
        record.ended = Some(now());
        self.store();
    }
}

/// Concludes each run whose supervisor has died in this sandbox. The guard has just checked its workspace.
pub(in crate::host) fn of_lost(
    sandbox: &Name,
    alerts: &[String],
    standing: Standing,
) -> Result<()> {
    for mut record in all()? {
        if record.sandbox != Some(sandbox.text())
            || record.ended.is_some()
            || record.outcome != Outcome::Lost
        {
            continue;
        }
        for position in 0..record.checkpoints.len() {
            let checkpoints = record.checkpoints_of(&record.checkpoints[position])?;
            let message = "after its supervisor had died".to_owned();
            match checkpoints.take(checkpoints.label(Kind::End, message, standing), None) {
                Ok(saved) => record.checkpoints[position].end = Some(saved.checkpoint.id()),
                Err(error) => warn("no checkpoint was saved", error),
            }
        }
        record.alerts.extend_from_slice(alerts);
        Recording::resume(record)?.conclude();
    }
    Ok(())
}

/// Adds the branches and tags of the user's repository that have moved, apart from those that the user has in other working trees.
fn add_refs(record: &mut RunRecord, before: &Refs) {
    // A repository that the run has destroyed shows among its files.
    let Some((top, Ok(after))) = record
        .repository
        .as_deref()
        .map(|top| (top, Refs::read(top)))
    else {
        return;
    };
    let mut moved = before.moved(&after, |name| {
        !name.starts_with("refs/remotes/")
            && !before.elsewhere.contains(name)
            && !after.elsewhere.contains(name)
    });
    if after.head.branch.is_none() && after.head.commit != before.head.commit {
        moved.push(MovedRef {
            name: DETACHED.to_owned(),
            old: before.head.commit.clone(),
            new: after.head.commit.clone(),
            ..MovedRef::default()
        });
    }
    let mut checked_out = None;
    if !record.checkpoints.is_empty() {
        checked_out = Some(after.head.branch.as_deref().unwrap_or(DETACHED));
    }
    before.describe(top, &mut moved, checked_out);
    record.dropped_stashes.clone_from(&before.stashes);
    record
        .dropped_stashes
        .retain(|stash| after.stashes.iter().all(|it| it.id != stash.id));
    (record.refs, record.head) = (moved, Some((before.head.clone(), after.head)));
}

/// Compares the two checkpoints at this position in the record's list. Only the first pair's files are listed.
fn add_files(record: &mut RunRecord, position: usize) -> Result<()> {
    let span = &record.checkpoints[position];
    let Some(end) = span.end.as_ref().filter(|end| **end != span.start) else {
        return Ok(());
    };
    let checkpoints = record.checkpoints_of(span)?;
    let store = checkpoints.store()?;
    let (start, end) = (store.find(Some(&span.start))?, store.find(Some(end))?);
    let mut difference = store.changes_between(&start, &end)?;
    record.checkpoints[position].deleted = difference.count(Change::Deleted);
    if position > 0 {
        return Ok(());
    }
    // A repository whose branches have moved counts as changed, unless the record has those among its refs.
    for repository in BTreeSet::from_iter(difference.branches.iter().map(|it| &it.repository)) {
        let (is_top, path) = (repository.as_os_str().is_empty(), repository.join(".git"));
        let is_listed = difference.files.iter().any(|(listed, _)| *listed == path);
        if !is_listed && (!is_top || (record.refs.is_empty() && record.dropped_stashes.is_empty()))
        {
            difference.files.push((path, Change::Changed));
        }
    }
    record.file_counts = Counts::of(&difference);
    for (path, change) in difference.files.iter().take(MAX_FILES) {
        let (old, new) = (store.contents(&start, path)?, store.contents(&end, path)?);
        let lines = changed_lines(&old, &new).filter(|_| old != new);
        record.files.push(ChangedFile::new(path, *change, lines));
    }
    if let Some(sentence) = statement_on_paths(LOST, &difference.lost) {
        say(&sentence);
        record.alerts.push(sentence);
    }
    if record.clone.is_some() && record.undoes.is_none() {
        let written = difference
            .files
            .into_iter()
            .filter(|(_, change)| *change != Change::Deleted);
        name_what_can_run(record, written.map(|(path, _)| path).collect());
    }
    Ok(())
}

/// Names the files in a clone and on its branches that a tool of the user's would run once they are checked out.
fn name_what_can_run(record: &mut RunRecord, mut paths: BTreeSet<PathBuf>) {
    let on_branches = record.refs.iter().flat_map(|moved| &moved.files);
    paths.extend(
        on_branches
            .filter(|it| it.change != Change::Deleted)
            .map(|it| it.path.clone().into()),
    );
    paths.retain(|path| can_run_by_itself(path));
    for part in Vec::from_iter(paths).chunks(5).take(20) {
        let sentence = format!(
            "look at these before you check out the clone's work, since they can run by themselves: {}",
            some_of(part)
        );
        say(&sentence);
        record.alerts.push(sentence);
    }
}
