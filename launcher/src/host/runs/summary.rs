//! What `run` says when the command has ended. It says nothing if nothing has happened.

use std::collections::BTreeSet;

use ai_sandbox_decisions::approval::Waiting;
use ai_sandbox_support::message::{some_of, word};

use super::activity::{Activity, Push};
use super::record::{Outcome, RunRecord};
use super::wording::{count, times};
use crate::say;

/// The most repositories, hosts and requests that get a line each.
const MAX_LINES: usize = 20;

/// `waiting` has the requests of the run's sandbox.
pub(in crate::host) fn print(record: &RunRecord, waiting: &[Waiting]) {
    if record.outcome == Outcome::TimedOut {
        say("the command ran out of time, and was ended");
    }
    print_activity(&record.activity, &record.id);
    let operations = waiting.iter().filter(|it| it.request.host().is_none());
    for Waiting { id, request, .. } in operations.take(MAX_LINES) {
        let words = Vec::from_iter(request.words.iter().map(word)).join(" ");
        say(format_args!("request {id} waits for approval: {words}"));
    }
    print_changes(record);
}

fn print_activity(activity: &Activity, run: &str) {
    let branches = |pushes: &[Push]| {
        let names = BTreeSet::from_iter(pushes.iter().flat_map(Push::branches));
        format!(" ({})", some_of(names))
    };
    let (pushes, unanswered, mut parts) = (&activity.pushes, &activity.unanswered, Vec::new());
    for (number, one, many, detail) in [
        (pushes.len(), "push", "pushes", branches(pushes)),
        (
            unanswered.len(),
            "push with no answer",
            "pushes with no answer",
            branches(unanswered),
        ),
        (
            activity.pull_requests,
            "pull request",
            "pull requests",
            String::new(),
        ),
        (activity.save_count, "save", "saves", String::new()),
        (activity.refusal_count, "refusal", "refusals", String::new()),
    ] {
        if number > 0 {
            parts.push(count(number, one, many) + &detail);
        }
    }
    if !parts.is_empty() {
        say(format_args!(
            "this run had {}; see `ai-sandbox review {run}`",
            parts.join(", ")
        ));
    }
    for (repository, count) in activity.written.iter().take(MAX_LINES) {
        say(format_args!(
            "it wrote to {} {}",
            word(repository),
            times(*count)
        ));
    }
    for (host, count) in activity.denied_hosts.iter().take(MAX_LINES) {
        say(format_args!(
            "the proxy refused {} {}; --allow-host would let it through",
            word(host),
            times(*count)
        ));
    }
}

fn print_changes(record: &RunRecord) {
    let (run, spans) = (&record.id, &record.checkpoints);
    let branches = record
        .refs
        .iter()
        .filter(|it| !it.name.starts_with("refs/tags/"));
    let can_be_undone = !spans.is_empty() && spans.iter().all(|span| span.end.is_some());
    if can_be_undone && record.has_changed_the_disk() {
        say(format_args!(
            "files: {}; branches: {} moved; see `ai-sandbox review {run}`",
            record.file_counts,
            branches.count()
        ));
        say(format_args!("to undo that, run: ai-sandbox undo {run}"));
    }
    for (position, span) in spans.iter().enumerate() {
        let restore = format!("ai-sandbox checkpoint restore {}", span.start);
        // Every commit adds to a git folder, so only a loss there is worth a word.
        if span.end.is_none() || (position > 0 && span.deleted > 0) {
            say(format_args!(
                "to undo this run in {}, run there: {restore}",
                word(&span.folder)
            ));
        } else if position == 0 && record.has_changed_the_disk() {
            say(format_args!(
                "to go back to exactly the start, without any later work, run: {restore}"
            ));
        }
    }
    if !record.activity.pushes.is_empty() || !record.activity.opened.is_empty() {
        say(format_args!(
            "to undo it on the remote too, run: ai-sandbox undo {run} --remote"
        ));
    }
}
