//! `review`: what runs have done, and first what needs the person.

mod page;
mod patch;
mod text;

use std::collections::BTreeMap;
use std::env;

use ai_sandbox_decisions::approval::Waiting;
use ai_sandbox_support::At;
use jiff::Timestamp;
use serde_json::json;

use self::page::Page;
use super::runs::json::{FORMAT, request_as_json, run_as_json};
use super::runs::record::now;
use super::runs::{self, Outcome, RunRecord};
use crate::config::project::Project;
use crate::{Result, print};

/// How long after its end a run is mentioned beside the last one, in milliseconds.
const RECENT: u64 = 24 * 60 * 60 * 1000;

/// Which runs are to be shown.
pub enum Selection {
    /// The last one that has ended and changed anything, and a line for each other recent one.
    Latest,
    Run(String),
    Since(Timestamp),
}

/// The form in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Text,
    TextWithPatch,
    Json,
}

#[derive(Default)]
struct Review {
    /// The runs that are shown in full, and those that get a line. The oldest come first.
    runs: Vec<RunRecord>,
    others: Vec<RunRecord>,
    /// Each request that waits, with the id of its run.
    requests: Vec<(Waiting, String)>,
    /// The id of the undo that has taken back each run, if that still stands.
    undone: BTreeMap<String, String>,
    /// Whether the runs may be of several projects.
    spans_projects: bool,
}

pub fn review(selection: &Selection, form: Form) -> Result<()> {
    let review = Review::of(selection)?;
    if form == Form::Json {
        let requests = review
            .requests
            .iter()
            .map(|(waiting, run)| request_as_json(waiting, run));
        let mut runs = Vec::from_iter(review.runs.iter().chain(&review.others));
        runs.sort_by_key(|run| run.started);
        let runs = Vec::from_iter(runs.into_iter().map(run_as_json));
        let json = json!({ "version": FORMAT, "requests": Vec::from_iter(requests), "runs": runs });
        return print(format_args!("{json:#}"));
    }
    let mut page = Page::new();
    text::needs(&review, &mut page);
    for run in &review.runs {
        text::run(run, &review, &mut page);
        if form == Form::TextWithPatch {
            patch::add(run, &mut page);
        }
    }
    text::others(&review, &mut page);
    if page.is_empty() {
        page.line(match selection {
            Selection::Since(_) => {
                "There has been no run in that time, and nothing is waiting for you."
            }
            _ => "There has been no run here, and nothing is waiting for you.",
        });
    }
    page.show()
}

impl Review {
    fn of(selection: &Selection) -> Result<Self> {
        let (mut all, mut review) = (runs::all()?, Self::default());
        for undo in &all {
            if let (Some(run), true) = (
                &undo.undoes,
                undo.has_changed_anything() && !undo.is_partial,
            ) {
                review.undone.retain(|_, earlier| earlier != run);
                review.undone.insert(run.clone(), undo.id.clone());
            }
        }
        let project = Project::around(&env::current_dir().at("read", ".")?);
        let is_here = |run: &RunRecord| run.project == project.top();
        if let Selection::Run(word) = selection {
            all = vec![runs::find(word)?];
            review.spans_projects = !all.iter().all(is_here);
        } else if project.top().join(".git").exists() || all.iter().any(is_here) {
            all.retain(is_here);
        } else {
            review.spans_projects = true;
        }
        let by_sandbox = BTreeMap::from_iter(
            all.iter()
                .filter_map(|run| Some((run.sandbox.as_ref()?, run))),
        );
        for waiting in runs::waiting_requests() {
            let maker = all.iter().rfind(|run| run.has_made(&waiting));
            let last_there = waiting
                .sandbox
                .as_ref()
                .and_then(|name| by_sandbox.get(name).copied());
            if let Some(run) =
                maker.or(last_there.filter(|_| !matches!(selection, Selection::Run(_))))
            {
                let id = run.id.clone();
                review.requests.push((waiting, id));
            }
        }
        let last_seen = |run: &RunRecord| run.ended.unwrap_or_else(now);
        match selection {
            Selection::Run(_) => review.runs = all,
            Selection::Since(time) => {
                all.retain(|run| last_seen(run) as i64 >= time.as_millisecond());
                review.runs = all;
            }
            Selection::Latest => {
                // There is little to show of a run that goes on.
                let has_news =
                    |run: &RunRecord| run.has_changed_anything() && run.outcome != Outcome::Running;
                let position = all.iter().rposition(has_news);
                review.runs.extend(
                    position
                        .or(all.len().checked_sub(1))
                        .map(|it| all.remove(it)),
                );
                all.retain(|run| now().saturating_sub(last_seen(run)) < RECENT);
                all.retain(|run| {
                    run.is_detached || run.has_changed_anything() || !run.alerts.is_empty()
                });
                review.others = all;
            }
        }
        Ok(review)
    }
}
