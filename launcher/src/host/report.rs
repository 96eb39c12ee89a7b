//! What `run` says when the command has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_decisions::log::{Entry, Reader};
use ai_sandbox_decisions::places::LOG;
use ai_sandbox_decisions::rules::{
    API_WRITE, DENIED_HOST, PULL_REQUEST, PUSH, PUSH_REJECTED, PUSH_SENT,
};
use ai_sandbox_denylist::{Action, Target};
use ai_sandbox_support::message::{some_of, word};

use crate::config::places::SandboxFolder;
use crate::config::{Config, Lifetime};
use crate::{Result, say, warn};

/// The most hosts and requests that get a line each.
const MAX_LINES: usize = 20;

/// The part of a sandbox's log that one command adds.
pub(super) struct Report {
    /// The gateway's folder.
    folder: PathBuf,
    lifetime: Lifetime,
    reader: Reader,
}

#[derive(Default)]
struct Counts {
    pushed: BTreeSet<String>,
    pushes: usize,
    /// For each push that has been sent, the refs whose fate is not known. It leaves the list with the last of them.
    unanswered: Vec<Vec<Target>>,
    pull_requests: usize,
    saves: usize,
    refusals: usize,
    denied_hosts: BTreeMap<String, usize>,
    /// The number of writes to each repository.
    written: BTreeMap<String, usize>,
}

impl Report {
    pub fn from_now(config: &Config) -> Result<Self> {
        let folder = SandboxFolder::of(&config.name)?.gateway();
        let log = folder.join(LOG);
        let reader = Reader::starting_at(&log, log.metadata().map_or(0, |it| it.len()));
        Ok(Self {
            folder,
            lifetime: config.lifetime,
            reader,
        })
    }

    /// Sums up the log, and names the requests that wait. It says nothing if nothing has happened.
    pub fn print(self) {
        if let Err(error) = self.try_print() {
            warn("cannot sum up the run", error);
        }
    }

    fn try_print(mut self) -> Result<()> {
        let (mut counts, log) = (Counts::default(), [self.folder.join(LOG)]);
        self.reader.read(&log, |entry| -> Result<()> {
            counts.add(&entry);
            Ok(())
        })?;
        counts.print();
        let fate = match self.lifetime {
            Lifetime::Kept => "waits for approval",
            Lifetime::Once => "was still waiting for approval, and ends with the sandbox",
        };
        let mut waiting = Store::in_folder(&self.folder).waiting()?;
        waiting.retain(|waiting| waiting.request.host().is_none());
        for waiting in waiting.iter().take(MAX_LINES) {
            let words = Vec::from_iter(waiting.request.words.iter().map(word)).join(" ");
            say(format_args!("request {} {fate}: {words}", waiting.id));
        }
        Ok(())
    }
}

impl Counts {
    fn add(&mut self, entry: &Entry) {
        self.saves += usize::from(entry.is(Action::Save));
        self.refusals += usize::from(entry.is(Action::Block));
        if [PUSH, PULL_REQUEST, API_WRITE].contains(&entry.rule.as_str()) {
            for repository in
                BTreeSet::from_iter(entry.targets.iter().flat_map(|it| &it.repository))
            {
                *self.written.entry(repository.clone()).or_default() += 1;
            }
        }
        match entry.rule.as_str() {
            PUSH_SENT => self.unanswered.push(entry.targets.clone()),
            PUSH_REJECTED => self.settle(&entry.targets),
            PUSH => {
                self.settle(&entry.targets);
                self.pushes += 1;
                self.pushed.extend(entry.targets.iter().flat_map(branch));
            }
            PULL_REQUEST => self.pull_requests += 1,
            DENIED_HOST => *self.denied_hosts.entry(entry.argv.concat()).or_default() += 1,
            _ => {}
        }
    }

    /// Takes refs whose fate is known out of the latest push that has sent them.
    fn settle(&mut self, targets: &[Target]) {
        for target in targets {
            let mut latest_first = self.unanswered.iter_mut().rev();
            if let Some(sent) = latest_first.find(|sent| sent.contains(target)) {
                sent.retain(|other| other != target);
            }
        }
        self.unanswered.retain(|sent| !sent.is_empty());
    }

    fn print(&self) {
        let unanswered = self.unanswered.iter().flatten().flat_map(branch);
        let unanswered = format!(" ({})", some_of(BTreeSet::from_iter(unanswered)));
        let (pushed, mut parts) = (format!(" ({})", some_of(&self.pushed)), Vec::new());
        for (count, one, many, detail) in [
            (self.pushes, "push", "pushes", pushed.as_str()),
            (
                self.unanswered.len(),
                "push with no answer",
                "pushes with no answer",
                unanswered.as_str(),
            ),
            (self.pull_requests, "pull request", "pull requests", ""),
            (self.saves, "save", "saves", ""),
            (self.refusals, "refusal", "refusals", ""),
        ] {
            match count {
                0 => {}
                1 => parts.push(format!("1 {one}{detail}")),
                _ => parts.push(format!("{count} {many}{detail}")),
            }
        }
        if !parts.is_empty() {
            let parts = parts.join(", ");
            say(format_args!(
                "this run had {parts}; see `ai-sandbox log --all`"
            ));
        }
        for (repository, count) in self.written.iter().take(MAX_LINES) {
            say(format_args!(
                "it wrote to {} {}",
                word(repository),
                times(*count)
            ));
        }
        for (host, count) in self.denied_hosts.iter().take(MAX_LINES) {
            let times = times(*count);
            say(format_args!(
                "the proxy refused {} {times}; --allow-host would let it through",
                word(host)
            ));
        }
    }
}

/// The name of a target's ref, in short if it is a branch.
fn branch(target: &Target) -> Option<String> {
    let name = target.reference.as_ref()?;
    Some(name.trim_start_matches("refs/heads/").to_owned())
}

fn times(count: usize) -> String {
    match count {
        1 => "once".to_owned(),
        _ => format!("{count} times"),
    }
}

#[cfg(test)]
mod tests {
    use ai_sandbox_decisions::Finding;
    use ai_sandbox_denylist::Class;

    use super::*;

    fn entry(rule: &'static str, branches: &[&str]) -> Entry {
        let mut finding = Finding::new(rule, Class::RemoteWrite, Action::Allow, String::new(), "");
        finding.targets.extend(branches.iter().map(|name| Target {
            reference: Some(format!("refs/heads/{name}")),
            ..Target::default()
        }));
        Entry::new(&finding, Vec::new(), String::new(), Vec::new())
    }

    #[test]
    fn a_push_counts_once_by_what_became_of_it() {
        let mut counts = Counts::default();
        for entry in [
            entry(PUSH_SENT, &["taken", "declined"]),
            entry(PUSH_SENT, &["lost"]),
            entry(PUSH, &["taken"]),
            entry(PUSH_REJECTED, &["declined"]),
            entry(PUSH_SENT, &["declined"]),
            entry(PUSH_REJECTED, &["declined"]),
        ] {
            counts.add(&entry);
        }
        assert_eq!(counts.pushes, 1);
        assert_eq!(Vec::from_iter(counts.pushed), ["taken"]);
        assert_eq!(counts.unanswered, [entry(PUSH_SENT, &["lost"]).targets]);
    }
}
