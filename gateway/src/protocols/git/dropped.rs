//! Works out which commits a push would drop from a ref, and whose they are.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io;

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_git::ObjectId;
use ai_sandbox_support::Lock;

use super::commits::Commits;
use super::record::{Record, Records};
use super::remote::Remote;
use super::request::{Command, PushRequest};
use crate::attempt::Attempt;
use crate::limits;

/// A push, as far as it has been read.
pub(super) struct Push<'a> {
    pub request: &'a PushRequest,
    pub commits: Commits,
    pub remote: Remote<'a>,
    pub record: Record,
    pub records: &'a Records,
    pub attempt: &'a Attempt,
    /// Set once it counts on another ref to keep a commit.
    pub reliance: OnceCell<Lock>,
}

impl Push<'_> {
    /// The commits that `command` would drop, and that this sandbox may not.
    ///
    /// It may drop its own. It may also drop what it put on this ref from elsewhere, such as the commits of a
    /// branch that it merged, so long as another ref still holds them. That is also all that a deletion has to meet.
    pub fn others_commits(&self, command: &Command) -> io::Result<BTreeSet<ObjectId>> {
        let found = self.others_commits_at_most(command);
        match &self.commits.cut_short {
            Some(error) if !found.as_ref().is_ok_and(BTreeSet::is_empty) => {
                Err(io::Error::other(error.to_string()))
            }
            _ => found,
        }
    }

    /// The same, as far as the pack has been read. A commit that has not been read can only keep more of them.
    fn others_commits_at_most(&self, command: &Command) -> io::Result<BTreeSet<ObjectId>> {
        let Some(old) = command.old else {
            return Ok(BTreeSet::new());
        };
        let kept = self.commits.history.ancestry(command.new);
        if kept.inside.contains(&old) || kept.edge.contains(&old) {
            return Ok(BTreeSet::new());
        }
        let own = self.record.own_commits();
        // A deletion keeps nothing, so this question would be about all of the branch's history.
        if command.new.is_some() || !self.may_rely_on_other_refs() {
            let dropped = &self.remote.commits_only_in(old, kept.edge.clone())? - &kept.inside;
            let floor = self.record.floor(command);
            let crosses_floor = floor.is_some_and(|floor| dropped.contains(&floor));
            let others = &dropped - &own;
            if others.is_empty() || crosses_floor || !self.may_rely_on_other_refs() {
                return Ok(others);
            }
        }
        let (remote, commands) = (&self.remote, &self.request.commands);
        let mut refs = remote.refs(&["refs/heads/", "refs/tags/", SAVED_WORK])?;
        refs.retain(|name, found| {
            found.target.is_none() && commands.iter().all(|command| command.name != *name)
        });
        let tips = refs.values().filter_map(|found| found.id);
        let holders = kept.edge.into_iter().chain(tips.take(limits::REFS));
        let held_nowhere = remote.commits_only_in(old, holders)?;
        Ok(&(&held_nowhere - &kept.inside) - &own)
    }

    /// Whether this push may count on other refs to keep a commit. Only one at a time may, and any other saves instead.
    fn may_rely_on_other_refs(&self) -> bool {
        if self.reliance.get().is_some() {
            return true;
        }
        let turn = self.records.take_turn();
        turn.is_some_and(|turn| self.reliance.set(turn).is_ok())
    }

    /// The commits of the pack that are new to the forge. A client can send any commit again, so the forge is asked.
    pub fn new_commits(&self) -> io::Result<BTreeSet<ObjectId>> {
        let tips = self.request.commands.iter().filter_map(|own| own.new);
        let history = &self.commits.history;
        let sent = history.ancestry(tips).inside;
        Ok(&sent - &history.ancestry(self.remote.known(&sent)?).inside)
    }
}
