//! `run --list`: each sandbox, and each detached run of the last week whose sandbox is gone.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ai_sandbox_support::message::line;
use serde_json::{Value as Json, json};

use super::folder::{self, supervisor_of};
use super::record::Record;
use super::runs::json::time;
use super::runs::record::now;
use super::runs::wording::{age, count};
use super::runs::{self, Outcome, RunRecord};
use super::table;
use crate::Result;
use crate::config::places::SandboxFolder;
use crate::config::{EngineName, Value};

/// How long a run that has ended is listed, in milliseconds. Its requests wait as long.
const RECENT: u64 = 7 * 24 * 60 * 60 * 1000;

/// What `run --list` shows.
pub struct Listing(Vec<Row>);

struct Row {
    name: String,
    /// The state of the sandbox, unless its run says more.
    state: &'static str,
    workspace: PathBuf,
    /// The run that is going on there, or else the last.
    run: Option<RunRecord>,
    requests: Vec<String>,
}

/// Lists the sandboxes and runs, or those of one back end. The oldest come first.
pub fn list(engine: Option<EngineName>) -> Result<Listing> {
    let is_wanted = |record: &Record| {
        Ok::<_, crate::LaunchError>(engine.is_none() || record.options()?.engine == engine)
    };
    let mut latest = BTreeMap::<String, RunRecord>::new();
    for run in runs::all()? {
        let is_busy = |name: &String| {
            latest
                .get(name)
                .is_some_and(|it| it.outcome == Outcome::Running)
        };
        if let Some(name) = run.sandbox.clone().filter(|name| !is_busy(name)) {
            latest.insert(name, run);
        }
    }
    let mut rows = Vec::new();
    for name in folder::names()? {
        let (is_running, run) = (
            supervisor_of(&SandboxFolder::of(&name)?).is_some(),
            latest.remove(&name.text()),
        );
        let (state, workspace) = match Record::file(&name)?.load()? {
            Some(record) if !is_wanted(&record)? => continue,
            Some(record) if is_running => ("running", record.workspace),
            Some(record) if record.has_sidecar() => ("outdated", record.workspace),
            Some(record) => ("exited", record.workspace),
            None if is_running => continue,
            None => ("outdated", "?".into()),
        };
        rows.push(Row::new(name.text(), state, workspace, run));
    }
    for (name, run) in latest {
        let is_recent = now().saturating_sub(run.ended.unwrap_or(run.started)) < RECENT;
        if let (Some(settings), true) = (&run.settings, run.is_detached && is_recent)
            && is_wanted(&settings.sandbox)?
        {
            rows.push(Row::new(name, "exited", run.workspace.clone(), Some(run)));
        }
    }
    for waiting in runs::waiting_requests() {
        let is_its = |row: &&mut Row| Some(&row.name) == waiting.sandbox.as_ref();
        if let Some(row) = rows.iter_mut().find(is_its) {
            row.requests.push(waiting.id);
        }
    }
    rows.sort_by_key(|row| (row.run.as_ref().map(|run| run.started), row.name.clone()));
    Ok(Listing(rows))
}

impl Row {
    fn new(
        name: String,
        mut state: &'static str,
        workspace: PathBuf,
        run: Option<RunRecord>,
    ) -> Self {
        // A kept sandbox goes on after a detached run, whose fate is what the user wants to know.
        if let Some(run) = run.as_ref().filter(|run| run.is_detached) {
            state = match run.outcome {
                Outcome::Running => "running",
                Outcome::Exited if run.has_failed() => "failed",
                Outcome::Exited => "exited",
                Outcome::TimedOut => "timed-out",
                Outcome::Stopped => "stopped",
                Outcome::Lost => "lost",
            };
        }
        Self {
            name,
            state,
            workspace,
            run,
            requests: Vec::new(),
        }
    }
}

impl Listing {
    /// A line for each row, with its name, state, age, folder and requests.
    pub fn lines(&self) -> Vec<String> {
        let cells = |row: &Row| {
            let mut requests = String::new();
            if !row.requests.is_empty() {
                requests = count(row.requests.len(), "request waits", "requests wait");
            }
            let age = row
                .run
                .as_ref()
                .map_or("-".to_owned(), |run| age(run.started));
            vec![
                row.name.clone(),
                row.state.to_owned(),
                age,
                line(&row.workspace),
                requests,
            ]
        };
        table::lines(&Vec::from_iter(self.0.iter().map(cells)))
    }

    pub fn as_json(&self) -> Json {
        let object = |row: &Row| {
            let run = row.run.as_ref();
            json!({
                "name": row.name,
                "state": row.state,
                "run": run.map(|it| &it.id),
                "status": run.and_then(|it| it.status),
                "started": run.map(|it| time(it.started)),
                "ended": run.and_then(|it| it.ended).map(time),
                "project": row.workspace.to_string_lossy(),
                "requests": row.requests,
            })
        };
        self.0.iter().map(object).collect()
    }
}
