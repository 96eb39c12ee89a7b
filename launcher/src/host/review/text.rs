//! A review in words.

use std::collections::{BTreeMap, BTreeSet};

use ai_sandbox_decisions::approval::Waiting;
use ai_sandbox_support::message::{line, some_of, word};
use ai_sandbox_support::quote::escape;

use super::Review;
use super::page::{BAD, GOOD, HEADING, ID, NOTE, Page};
use crate::config::clones::CloneFolder;
use crate::host::runs::activity::{Activity, Push};
use crate::host::runs::record::{ChangedFile, MovedRef};
use crate::host::runs::wording::{
    age, command_line, count, cut, duration, fate, short_id, short_ref, some_words, times,
};
use crate::host::runs::{Outcome, RunRecord};
use crate::host::table;

/// The most lines of one list. `--json` and `--patch` have more.
const MAX_LINES: usize = 40;

/// Adds the requests, the failures and the files that run by themselves.
pub(super) fn needs(review: &Review, page: &mut Page) {
    let runs = Vec::from_iter(review.others.iter().chain(&review.runs));
    let needs_a_look = |run: &&&RunRecord| run.has_failed() || !run.alerts.is_empty();
    let troubled = Vec::from_iter(
        runs.iter()
            .filter(needs_a_look)
            .filter(|it| !review.undone.contains_key(&it.id)),
    );
    if review.requests.is_empty() && troubled.is_empty() {
        return;
    }
    page.line(page.paint(HEADING, "Needs you"));
    let mut hosts = BTreeMap::new();
    for (waiting, run) in &review.requests {
        match waiting.request.host() {
            Some(host) => _ = hosts.insert(host, waiting),
            None => request(waiting, run, page),
        }
    }
    for run in troubled {
        let name = format!("Run {}", page.paint(ID, &run.id));
        if run.has_failed() {
            page.line(format_args!(
                "  {name} {}: {}",
                page.paint(BAD, ending(run)),
                command_line(run)
            ));
            failure(run, page);
        }
        for alert in &run.alerts {
            page.line(format_args!("  {name}: {}", escape(alert)));
        }
    }
    refused_hosts(&hosts, page);
}

/// Agents try some hosts at every start, so each has one line, whichever runs asked for it.
fn refused_hosts(hosts: &BTreeMap<&str, &Waiting>, page: &mut Page) {
    if hosts.is_empty() {
        return;
    }
    page.line(format_args!(
        "  Refused hosts. To let a later run reach one: {}",
        page.paint(NOTE, "ai-sandbox run --allow-host HOST")
    ));
    for (host, waiting) in hosts {
        let id = page.paint(ID, line(&waiting.id));
        page.line(format_args!("    {id}  {}", word(host)));
    }
}

fn request(waiting: &Waiting, run: &str, page: &mut Page) {
    let (id, request) = (line(&waiting.id), &waiting.request);
    page.line(format_args!(
        "  Request {} of run {run}: {}",
        page.paint(ID, &id),
        some_words(&request.words)
    ));
    // The first line has the words, in full.
    for text in request.to_string().lines().skip(1).take(MAX_LINES) {
        let indented = text.len() - text.trim_start().len();
        page.line(format_args!(
            "  {}{}",
            &text[..indented],
            cut(text.trim_start().to_owned())
        ));
    }
    let (lead, command) = match request.retry {
        Some(_) => ("To carry it out", format!("ai-sandbox approve {id} --run")),
        None => ("To allow a retry", format!("ai-sandbox approve {id}")),
    };
    page.line(format_args!("    {lead}: {}", page.paint(NOTE, command)));
}

/// What has become of a run, where an error of ours counts as a failure.
fn ending(run: &RunRecord) -> String {
    match (&run.error, run.status) {
        (Some(_), Some(0)) => "ended with an error".to_owned(),
        _ => fate(run),
    }
}

/// Adds where to look after a failure.
fn failure(run: &RunRecord, page: &mut Page) {
    if let Some(error) = &run.error {
        page.line(format_args!("    {}", escape(error)));
    }
    if run.is_detached {
        page.line(format_args!(
            "    Its output: {}",
            page.paint(NOTE, format!("ai-sandbox run --attach {}", run.id))
        ));
    }
    if let (Some(Ok(clone)), Outcome::Lost) =
        (run.clone.as_deref().map(CloneFolder::named), run.outcome)
    {
        let command = format!("ai-sandbox run {} -- true", clone.way_back());
        page.line(format_args!(
            "    To bring back its branches: {}",
            page.paint(NOTE, command)
        ));
    }
}

/// Adds all that one run has done.
pub(super) fn run(run: &RunRecord, review: &Review, page: &mut Page) {
    page.gap();
    let style = if run.has_failed() { BAD } else { GOOD };
    let title = format!("{} {}", page.paint(HEADING, "Run"), page.paint(ID, &run.id));
    page.line(format_args!(
        "{title} {}{}",
        page.paint(style, ending(run)),
        circumstances(run, review)
    ));
    page.line(format_args!("  $ {}", command_line(run)));
    for moved in &run.refs[..run.refs.len().min(MAX_LINES)] {
        branch(moved, page);
    }
    more(run.refs.len(), "refs have moved", page);
    for stash in run.dropped_stashes.iter().take(MAX_LINES) {
        page.line(format_args!(
            "  Popped or dropped the stash {}",
            word(&stash.subject)
        ));
    }
    if !run.files.is_empty() {
        page.line(format_args!("  Files: {}", run.file_counts));
        files(&run.files, run.file_counts.total(), page);
    }
    activity(&run.activity, page);
    if run.outcome == Outcome::Running {
        page.line("  Its commits and files are listed once it has ended.");
    } else if let Some(undo) = review.undone.get(&run.id) {
        page.line(format_args!(
            "  It has been undone by {}.",
            page.paint(ID, undo)
        ));
    } else if run.has_changed_anything() {
        let is_on_remote = !run.activity.pushes.is_empty() || !run.activity.opened.is_empty();
        let command = format!(
            "ai-sandbox undo {}{}",
            run.id,
            if is_on_remote { " --remote" } else { "" }
        );
        page.line(format_args!(
            "  To take it back: {}",
            page.paint(NOTE, command)
        ));
    } else if run.checkpoints.is_empty() && run.sandbox.is_some() {
        page.line("  It took no checkpoints, so what it did to the files is not known.");
    } else {
        page.line("  It changed nothing.");
    }
}

/// When and where a run was, to follow its fate.
fn circumstances(run: &RunRecord, review: &Review) -> String {
    let mut text = match (run.ended, run.outcome) {
        (None, _) | (_, Outcome::Lost) => format!(", started {} ago", age(run.started)),
        (Some(ended), _) => format!(
            ", {} ago, after {}",
            age(ended),
            duration(ended.saturating_sub(run.started))
        ),
    };
    if run.rounds > 1 {
        text += &format!(" and {} rounds", run.rounds);
    }
    if let Some(name) = run.sandbox.as_ref().filter(|name| **name != run.id) {
        text += &format!(", in the sandbox {}", word(name));
    }
    if run.clone.is_some() {
        text += ", in a clone";
    }
    if review.spans_projects {
        text += &format!(", in {}", word(&run.project));
    }
    text
}

fn branch(moved: &MovedRef, page: &mut Page) {
    let name = word(short_ref(&moved.name));
    let [old, new] = [&moved.old, &moved.new].map(|id| id.as_deref().map(short_id));
    page.line(match (moved.commit_count, old, new) {
        (1.., ..) => format!(
            "  {} on {name}",
            count(moved.commit_count, "commit", "commits")
        ),
        (0, Some(old), Some(new)) => format!("  Moved {name} from {old} to {new}"),
        (0, Some(old), None) => format!("  Deleted {name}, which was at {old}"),
        (0, None, new) => format!("  Made {name} at {}", new.unwrap_or_default()),
    });
    for commit in moved.commits.iter().take(MAX_LINES) {
        page.line(format_args!(
            "    {} {}",
            page.paint(ID, short_id(&commit.id)),
            cut(line(&commit.subject))
        ));
    }
    more(moved.commit_count, "commits", page);
    if !moved.files.is_empty() {
        page.line(format_args!(
            "  Files on {name}, which was not checked out at the end:"
        ));
        files(&moved.files, moved.files.len(), page);
    }
}

/// Lists the first files of `total`.
fn files(files: &[ChangedFile], total: usize, page: &mut Page) {
    let row = |file: &ChangedFile| {
        let (added, removed) = match file.lines {
            Some((added, removed)) => (format!("+{added}"), format!("-{removed}")),
            None => (" ".to_owned(), " ".to_owned()),
        };
        vec![
            file.change.name().to_owned(),
            page.paint(GOOD, added),
            page.paint(BAD, removed),
            cut(word(&file.path)),
        ]
    };
    for text in table::lines(&Vec::from_iter(files.iter().take(MAX_LINES).map(row))) {
        page.line(format_args!("    {text}"));
    }
    more(total, "files", page);
}

/// Says how many of `total` a list has left out, if any.
fn more(total: usize, things: &str, page: &mut Page) {
    if total > MAX_LINES {
        page.line(format_args!("    and {} more {things}", total - MAX_LINES));
    }
}

fn activity(activity: &Activity, page: &mut Page) {
    let mut lines = pushes(&activity.pushes, "Pushed");
    lines.extend(pushes(
        &activity.unanswered,
        "With no answer from the forge, pushed",
    ));
    for (verb, items) in [("Opened", &activity.opened), ("Closed", &activity.closed)] {
        lines.extend(
            items
                .iter()
                .map(|it| format!("{verb} the {} {}", it.noun(), cut(line(&it.opened.url)))),
        );
    }
    lines.extend(
        activity
            .writes
            .iter()
            .take(MAX_LINES)
            .map(|words| format!("Sent {}", some_words(words))),
    );
    if activity.save_count > 0 {
        lines.push(format!(
            "Saved work before discarding it {}: {}",
            times(activity.save_count),
            some_of(&activity.saves)
        ));
    }
    for refusal in activity.refusals.iter().take(MAX_LINES) {
        let (verb, rule) = (page.paint(BAD, "Refused"), cut(line(&refusal.rule)));
        lines.push(format!(
            "{verb} {} [{rule}]: {}",
            times(refusal.count),
            some_words(&refusal.words)
        ));
    }
    let listed = |hosts: Vec<&String>| {
        let names = Vec::from_iter(
            hosts
                .iter()
                .take(MAX_LINES)
                .map(|it| word(it.trim_end_matches(":443"))),
        );
        let rest = if hosts.len() > MAX_LINES {
            " and more"
        } else {
            ""
        };
        names.join(", ") + rest
    };
    if !activity.reached_hosts.is_empty() {
        lines.push(format!(
            "Reached {}",
            listed(activity.reached_hosts.iter().collect())
        ));
    }
    if !activity.denied_hosts.is_empty() {
        let hosts = listed(activity.denied_hosts.keys().collect());
        lines.push(format!("{} the way to {hosts}", page.paint(BAD, "Refused")));
    }
    lines
        .iter()
        .for_each(|text| page.line(format_args!("  {text}")));
}

/// A line for each ref that was pushed, with its last id.
fn pushes(pushes: &[Push], verb: &str) -> Vec<String> {
    let (mut seen, mut lines) = (BTreeSet::new(), Vec::new());
    for target in pushes.iter().flat_map(|push| &push.targets).rev() {
        let [name, repository] =
            [&target.reference, &target.repository].map(|it| it.as_deref().unwrap_or_default());
        if seen.insert((name, repository)) && lines.len() < MAX_LINES {
            let (name, repository) = (word(short_ref(name)), word(repository));
            lines.push(match &target.new {
                Some(id) => format!("{verb} {name} to {repository}, at {}", short_id(id)),
                None => format!("{verb} the deletion of {name} to {repository}"),
            });
        }
    }
    lines.reverse();
    lines
}

/// Adds a line or two for each run that is not shown in full.
pub(super) fn others(review: &Review, page: &mut Page) {
    if review.others.is_empty() {
        return;
    }
    page.gap();
    page.line(page.paint(HEADING, "Other runs of the last day"));
    for run in &review.others {
        let commits = run.refs.iter().map(|moved| moved.commit_count).sum();
        let mut parts = vec![ending(run)];
        for (number, one, many) in [
            (commits, "commit", "commits"),
            (run.file_counts.total(), "file", "files"),
        ] {
            if number > 0 {
                parts.push(count(number, one, many));
            }
        }
        let branches = BTreeSet::from_iter(run.activity.pushes.iter().flat_map(Push::branches));
        if !branches.is_empty() {
            parts.push(format!("pushed {}", some_of(branches)));
        }
        parts.extend(
            run.activity
                .opened
                .iter()
                .take(3)
                .map(|it| cut(line(&it.opened.url))),
        );
        if review.undone.contains_key(&run.id) {
            parts.push("undone".to_owned());
        }
        page.line(format_args!(
            "  {}  $ {}",
            page.paint(ID, &run.id),
            command_line(run)
        ));
        page.line(format_args!("    {}", parts.join(", ")));
    }
    page.line(format_args!(
        "  To see them in full: {}",
        page.paint(NOTE, "ai-sandbox review --since 24h")
    ));
}
