//! Puts a push on record: in the log before it is sent, and then with what has become of each ref.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::rules::{PUSH, PUSH_REJECTED, PUSH_SENT};
use ai_sandbox_decisions::targets::MAX_LISTED;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_git::{HashKind, ObjectId};
use ai_sandbox_support::Lock;
use ai_sandbox_support::message::some_of;
use tokio::runtime::Handle;

use super::pack::History;
use super::record::Records;
use super::remote::Remote;
use super::report::Fate;
use super::request::Command;
use crate::attempt::Attempt;

/// A push that may be sent, with all that it takes to put it on record. Its methods block.
pub(super) struct Allowed {
    pub attempt: Attempt,
    /// The repository's path as the client wrote it.
    pub path: String,
    pub hash: HashKind,
    pub repository: String,
    pub records: Records,
    pub updates: Vec<Update>,
    pub history: History,
    pub new_commits: BTreeSet<ObjectId>,
    pub _reliance: OnceCell<Lock>,
}

/// One ref of an allowed push.
pub(super) struct Update {
    pub command: Command,
    /// The ref's floor once the forge has accepted the command.
    pub floor: Option<ObjectId>,
    /// Whether the forge had the ref at the command's old id. Only then does the new id show that the push set it.
    pub had_old_id: bool,
}

impl Allowed {
    /// Logs that the push is about to be sent.
    pub fn announce(&self) {
        self.log(PUSH_SENT, "sending", &Vec::from_iter(&self.updates));
    }

    /// Logs and remembers what has become of each ref. Where `reported` does not say, the forge is asked.
    pub fn settle(self, reported: impl Fn(&str) -> Option<Fate>) {
        let (mut accepted, mut rejected, mut unreported) = (Vec::new(), Vec::new(), Vec::new());
        for update in &self.updates {
            match reported(&update.command.name) {
                Some(Fate::Accepted) => accepted.push(update),
                Some(Fate::Rejected) => rejected.push(update),
                None => unreported.push(update),
            }
        }
        accepted.extend(self.that_have_landed(unreported));
        self.remember(&accepted);
        self.log(PUSH, "pushed", &accepted);
        self.log(PUSH_REJECTED, "the forge rejected", &rejected);
    }

    /// Those of `updates` that the forge shows to be done. It may still be at work on the others.
    fn that_have_landed<'u>(&self, mut updates: Vec<&'u Update>) -> Vec<&'u Update> {
        updates.retain(|update| update.had_old_id && update.command.old != update.command.new);
        if updates.is_empty() {
            return updates;
        }
        let names = Vec::from_iter(updates.iter().map(|update| update.command.name.as_str()));
        let Ok(refs) = Remote::new(&self.attempt, &self.path, self.hash).refs(&names) else {
            return Vec::new();
        };
        updates.retain(|Update { command, .. }| {
            refs.get(&command.name).and_then(|found| found.id) == command.new
        });
        updates
    }

    /// Logs some refs under `rule`, and waits for that to reach the file.
    fn log(&self, rule: &'static str, verb: &str, updates: &[&Update]) {
        for part in updates.chunks(MAX_LISTED) {
            let commands = part.iter().map(|update| &update.command);
            let names = some_of(commands.clone().map(|command| &command.name));
            let reason = format!("{verb} {names}");
            let mut finding = Finding::new(rule, Class::RemoteWrite, Action::Allow, reason, "");
            let targets = commands.map(|command| command.target(&self.repository));
            finding.targets.extend(targets);
            self.attempt.record(&finding, Vec::new());
        }
        Handle::current().block_on(self.attempt.gateway.journal.flush());
    }

    /// Records the accepted refs, and the commits that they brought.
    fn remember(&self, accepted: &[&Update]) {
        if accepted.is_empty() {
            return;
        }
        let tips = accepted.iter().filter_map(|update| update.command.new);
        let brought = &self.history.ancestry(tips).inside & &self.new_commits;
        // A record that cannot be written costs a needless save later, and is no reason to fail a push that is done.
        let _ = self.records.update(|record| {
            for update in accepted {
                record.note(&update.command, update.floor);
            }
            record.add_commits(brought);
        });
    }
}
