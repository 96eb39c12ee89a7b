//! What a run has done through its gateway, summed up from the sandbox's log.

use std::collections::{BTreeMap, BTreeSet};

use ai_sandbox_decisions::log::{Entry, Opened, OpenedKind, Reader};
use ai_sandbox_decisions::places::LOG;
use ai_sandbox_decisions::rules::{
    ALLOWED_HOST, API_WRITE, DENIED_HOST, PULL_REQUEST, PUSH, PUSH_REJECTED, PUSH_SENT,
};
use ai_sandbox_denylist::{Action, Target};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::config::places::SandboxFolder;

/// The most different refusals, hosts and writes that are kept. The agent can cause any number of them.
const MAX_KEPT: usize = 200;
const MAX_REQUESTS: usize = 10_000;

#[derive(Clone, Default, Deserialize, Serialize)]
pub(in crate::host) struct Activity {
    /// The pushes that a forge has accepted, in order.
    pub pushes: Vec<Push>,
    /// For each push that has been sent, the refs whose fate is not known. It leaves the list with the last of them.
    pub unanswered: Vec<Push>,
    pub opened: Vec<Item>,
    /// For an `undo`, what it has closed. What it has opened again is in `opened`.
    pub closed: Vec<Item>,
    /// The number of pull requests, which includes those of which the forge's answer told nothing.
    pub pull_requests: usize,
    /// The first of its other writes to a forge's API, each as its method, its URL and any details.
    pub writes: Vec<Vec<String>>,
    /// The number of all pushes and writes, by repository.
    pub written: BTreeMap<String, usize>,
    /// The refs on which work was saved before a discard.
    pub saves: Vec<String>,
    pub save_count: usize,
    /// The refused operations, apart from those of a host.
    pub refusals: Vec<Refusal>,
    /// The number of all refusals.
    pub refusal_count: usize,
    pub reached_hosts: BTreeSet<String>,
    pub denied_hosts: BTreeMap<String, usize>,
    /// The ids of its requests for approval.
    pub requests: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(in crate::host) struct Push {
    /// The URL that it was sent to.
    pub url: String,
    /// Each ref, with its repository and its ids before and after.
    pub targets: Vec<Target>,
}

/// A pull request or an issue.
#[derive(Clone, Deserialize, Serialize)]
pub(in crate::host) struct Item {
    #[serde(flatten)]
    pub opened: Opened,
    /// The URL of the request that has opened it, which leads to its forge's API.
    pub via: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub(in crate::host) struct Refusal {
    pub rule: String,
    pub words: Vec<String>,
    pub count: usize,
}

impl Activity {
    /// Sums up the entries of one run, none of which comes before the byte `offset` of the sandbox's log.
    pub fn of_run(sandbox: &SandboxFolder, run: &str, offset: u64) -> Result<Self> {
        let (log, mut activity) = (sandbox.gateway().join(LOG), Self::default());
        Reader::starting_at(&log, offset).read(&[log], |entry| -> Result<()> {
            if entry.origin.run.as_deref() == Some(run) {
                activity.add(entry);
            }
            Ok(())
        })?;
        Ok(activity)
    }

    /// Whether the run has, or may have, changed anything on a remote.
    pub fn has_written(&self) -> bool {
        !self.written.is_empty()
            || !self.writes.is_empty()
            || !self.unanswered.is_empty()
            || !self.opened.is_empty()
    }

    fn add(&mut self, entry: Entry) {
        if entry.is(Action::Save) {
            self.save_count += 1;
            self.saves.extend(entry.saved.iter().cloned());
            self.saves.truncate(MAX_KEPT);
        }
        if entry.is(Action::Block) {
            self.add_refusal(&entry);
            return;
        }
        if [PUSH, PULL_REQUEST, API_WRITE].contains(&entry.rule.as_str()) {
            let repositories = entry.targets.iter().flat_map(|it| &it.repository);
            for repository in BTreeSet::from_iter(repositories) {
                *self.written.entry(repository.clone()).or_default() += 1;
            }
        }
        let push = || Push {
            url: entry.argv.get(1).cloned().unwrap_or_default(),
            targets: entry.targets.clone(),
        };
        match entry.rule.as_str() {
            PUSH_SENT => self.unanswered.push(push()),
            PUSH_REJECTED => self.settle(&entry.targets),
            PUSH => {
                self.settle(&entry.targets);
                self.pushes.push(push());
            }
            ALLOWED_HOST if self.reached_hosts.len() < MAX_KEPT => {
                self.reached_hosts.insert(entry.argv.concat());
            }
            PULL_REQUEST | API_WRITE => {
                self.pull_requests += usize::from(entry.rule == PULL_REQUEST);
                let via = entry.argv.get(1).cloned().unwrap_or_default();
                // One GraphQL request can have further mutations, whose names follow its URL.
                let does_more = entry.argv.len() > 2 + entry.opened.len();
                if (entry.opened.is_empty() || does_more) && self.writes.len() < MAX_KEPT {
                    self.writes.push(entry.argv);
                }
                let item = |opened| Item {
                    opened,
                    via: via.clone(),
                };
                self.opened.extend(entry.opened.into_iter().map(item));
            }
            _ => {}
        }
    }

    fn add_refusal(&mut self, entry: &Entry) {
        self.refusal_count += 1;
        if self.requests.len() < MAX_REQUESTS {
            self.requests.extend(entry.request.clone());
        }
        if entry.rule == DENIED_HOST {
            let host = entry.argv.concat();
            if self.denied_hosts.len() < MAX_KEPT || self.denied_hosts.contains_key(&host) {
                *self.denied_hosts.entry(host).or_default() += 1;
            }
            return;
        }
        let is_same = |it: &&mut Refusal| it.rule == entry.rule && it.words == entry.argv;
        if let Some(earlier) = self.refusals.iter_mut().find(is_same) {
            earlier.count += 1;
        } else if self.refusals.len() < MAX_KEPT {
            self.refusals.push(Refusal {
                rule: entry.rule.clone(),
                words: entry.argv.clone(),
                count: 1,
            });
        }
    }

    /// Takes refs whose fate is known out of the latest push that has sent them.
    fn settle(&mut self, targets: &[Target]) {
        for target in targets {
            let mut latest_first = self.unanswered.iter_mut().rev();
            if let Some(sent) = latest_first.find(|sent| sent.targets.contains(target)) {
                sent.targets.retain(|other| other != target);
            }
        }
        self.unanswered.retain(|sent| !sent.targets.is_empty());
    }
}

impl Item {
    pub fn noun(&self) -> &'static str {
        match self.opened.kind {
            OpenedKind::PullRequest => "pull request",
            OpenedKind::Issue => "issue",
        }
    }
}

impl Push {
    /// The names of its refs, in short if they are branches.
    pub fn branches(&self) -> impl Iterator<Item = &str> {
        let names = self.targets.iter().flat_map(|target| &target.reference);
        names.map(|name| name.trim_start_matches("refs/heads/"))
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

    fn branches(pushes: &[Push]) -> Vec<Vec<&str>> {
        Vec::from_iter(pushes.iter().map(|push| push.branches().collect()))
    }

    #[test]
    fn a_push_counts_once_by_what_became_of_it() {
        let mut activity = Activity::default();
        for entry in [
            entry(PUSH_SENT, &["taken", "declined"]),
            entry(PUSH_SENT, &["lost"]),
            entry(PUSH, &["taken"]),
            entry(PUSH_REJECTED, &["declined"]),
            entry(PUSH_SENT, &["declined"]),
            entry(PUSH_REJECTED, &["declined"]),
        ] {
            activity.add(entry);
        }
        assert_eq!(branches(&activity.pushes), [["taken"]]);
        assert_eq!(branches(&activity.unanswered), [["lost"]]);
    }
}
