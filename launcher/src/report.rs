//! What `run` says when the command has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_decisions::log::{Entry, Reader};
use ai_sandbox_decisions::places::LOG;
use ai_sandbox_decisions::rules::{DENIED_HOST, PULL_REQUEST, PUSH};
use ai_sandbox_denylist::Action;
use ai_sandbox_support::message::{some_of, word};

/// The most hosts and requests that get a line each.
const MAX_LINES: usize = 20;

/// The part of a sandbox's log that one command adds.
pub(crate) struct Report {
    /// The gateway's folder.
    folder: PathBuf,
    reader: Reader,
}

#[derive(Default)]
struct Counts {
    pushed: BTreeSet<String>,
    pushes: usize,
    pull_requests: usize,
    saves: usize,
    refusals: usize,
    denied_hosts: BTreeMap<String, usize>,
}

impl Report {
    pub fn from_now(folder: PathBuf) -> Self {
        let mut reader = Reader::default();
        reader.skip(&folder.join(LOG));
        Self { folder, reader }
    }

    /// Says nothing if nothing has happened. A request can be approved only while its sandbox `is_kept`.
    pub fn print(mut self, is_kept: bool) {
        let mut counts = Counts::default();
        let _ =
            self.reader
                .read::<ai_sandbox_support::PathError>(&[self.folder.join(LOG)], |entry| {
                    counts.add(&entry);
                    Ok(())
                });
        let mut lines = counts.lines();
        let waiting = Store::in_folder(&self.folder).waiting().unwrap_or_default();
        for waiting in waiting
            .iter()
            .filter(|waiting| waiting.request.host().is_none())
            .take(MAX_LINES)
        {
            let words = waiting
                .request
                .words
                .iter()
                .map(word)
                .collect::<Vec<_>>()
                .join(" ");
            lines.push(match is_kept {
                true => format!("request {} waits for approval: {words}", waiting.id),
                false => format!(
                    "request {} was still waiting for approval, and ends with the sandbox: {words}",
                    waiting.id
                ),
            });
        }
        let _ = lines
            .iter()
            .try_for_each(|line| writeln!(io::stderr(), "ai-sandbox: {line}"));
    }
}

impl Counts {
    fn add(&mut self, entry: &Entry) {
        self.saves += usize::from(entry.is(Action::Save));
        self.refusals += usize::from(entry.is(Action::Block));
        match entry.rule.as_str() {
            PUSH => {
                self.pushes += 1;
                self.pushed
                    .extend(entry.targets.iter().filter_map(|target| {
                        Some(
                            target
                                .reference
                                .as_ref()?
                                .trim_start_matches("refs/heads/")
                                .to_owned(),
                        )
                    }));
            }
            PULL_REQUEST => self.pull_requests += 1,
            DENIED_HOST => *self.denied_hosts.entry(entry.argv.concat()).or_default() += 1,
            _ => {}
        }
    }

    fn lines(&self) -> Vec<String> {
        let counted = |count, one, many| {
            (count > 0).then(|| format!("{count} {}", if count == 1 { one } else { many }))
        };
        let parts = [
            counted(self.pushes, "push", "pushes")
                .map(|text| format!("{text} ({})", some_of(&self.pushed))),
            counted(self.pull_requests, "pull request", "pull requests"),
            counted(self.saves, "save", "saves"),
            counted(self.refusals, "refusal", "refusals"),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        let summary = (!parts.is_empty()).then(|| {
            format!(
                "this run had {}; see `ai-sandbox log --all`",
                parts.join(", ")
            )
        });
        let denial = |(host, count): (&String, &usize)| {
            let times = if *count == 1 {
                "once".to_owned()
            } else {
                format!("{count} times")
            };
            format!(
                "the proxy refused {} {times}; --allow-host would let it through",
                word(host)
            )
        };
        summary
            .into_iter()
            .chain(self.denied_hosts.iter().take(MAX_LINES).map(denial))
            .collect()
    }
}
