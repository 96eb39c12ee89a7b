//! `approve --run`: carries out a request once, as the run that has made it would have.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use ai_sandbox_decisions::approval::{Request, Retry, Store, Waiting};
use ai_sandbox_denylist::Target;
use ai_sandbox_support::At;
use ai_sandbox_support::message::{line, some_of};

use super::errand::Errand;
use super::record::Record;
use super::runs::{self, Outcome, Recording, RunFolder, RunRecord};
use super::{client, run};
use crate::config::clones::{CloneChoice, CloneFolder};
use crate::config::places::Workspace;
use crate::config::{Lifetime, Name, Value};
use crate::{LaunchError, Result, print, say};

/// The most characters of a forge's reply that are shown.
const MAX_REPLY: usize = 1000;

/// A request that can be carried out.
pub struct Approved {
    store: Store,
    id: String,
    retry: Retry,
    /// The run that has made it.
    run: RunRecord,
}

impl Approved {
    /// Checks that a request in `store` can still be carried out. It changes nothing.
    pub fn check(store: &Store, waiting: &Waiting) -> Result<Self> {
        let refuse = |why: &str| Err(LaunchError::CannotCarryOut(why.to_owned()));
        if waiting.request.host().is_some() {
            return refuse(
                "it is for a host, which `ai-sandbox run --allow-host` lets the next run reach",
            );
        }
        let Some(retry) = waiting.request.retry.clone() else {
            return refuse(
                "not all of it is on record, as when it holds a secret; approve it without --run, for a retry",
            );
        };
        let mut runs = runs::all()?;
        runs.retain(|run| run.sandbox.is_some() && run.sandbox == waiting.sandbox);
        // A flood of refusals may have kept the request out of the log.
        let position = runs
            .iter()
            .rposition(|run| run.has_made(waiting))
            .or(runs.len().checked_sub(1));
        let Some(run) = position.map(|position| runs.swap_remove(position)) else {
            return refuse(
                "it was not made under `ai-sandbox run`; approve it without --run, for a retry",
            );
        };
        if matches!(retry, Retry::Push { .. })
            && waiting.request.targets().all(|it| it.reference.is_none())
        {
            return refuse("its refs are not on record; approve it without --run, for a retry");
        }
        if !matches!(retry, Retry::Http { .. }) {
            env::set_current_dir(&run.workspace).at("enter", &run.workspace)?;
            if let Some(name) = &run.clone
                && !CloneFolder::named(name)?.is_made()
            {
                return refuse("the clone in which it was made is gone");
            }
            check_files(&run, &waiting.request)?;
        }
        Ok(Self {
            store: store.clone(),
            id: waiting.id.clone(),
            retry,
            run,
        })
    }

    /// Carries it out, and returns its exit status. If it fails before it has changed anything, the request waits again.
    pub fn carry_out(self) -> Result<u8> {
        let id = Name::random()?;
        let Some(waiting) = self.store.take(&self.id)? else {
            return Err(LaunchError::CannotCarryOut(
                "another command has just dealt with it".to_owned(),
            ));
        };
        let status = match &self.retry {
            Retry::Command { .. } => self.run_command(&id, &waiting, waiting.request.words.clone()),
            Retry::Push { url } => {
                self.run_command(&id, &waiting, push_command(url, &waiting.request))
            }
            Retry::Http {
                url,
                content_type,
                has_body,
            } => {
                let words = &waiting.request.words;
                let body = words.last().filter(|_| *has_body);
                self.send(
                    &id,
                    &waiting,
                    url,
                    content_type.as_deref(),
                    body.map_or("", String::as_str),
                )
            }
        };
        let has_had_effect = match RunFolder::of(&id.text())?.load()? {
            Some(record) => record.has_changed_anything() || record.outcome != Outcome::Exited,
            None => false,
        };
        if !matches!(status, Ok(0)) && !has_had_effect {
            self.put_back(waiting)?;
        }
        status
    }

    fn put_back(&self, waiting: Waiting) -> Result<()> {
        // The sandbox may have ended meanwhile, and its store with it.
        match self.store.file().exists() {
            true => self.store.put_back(waiting)?,
            false => Workspace::at(&self.run.workspace)
                .requests()?
                .put_back(waiting)?,
        }
        say(format_args!(
            "that has failed and changed nothing, so the request {} still waits",
            self.id
        ));
        Ok(())
    }

    /// Runs a command in the run's sandbox if that is still there, and otherwise in a new one like it.
    fn run_command(&self, id: &Name, waiting: &Waiting, words: Vec<String>) -> Result<u8> {
        client::fill_standard_streams();
        let (Some(settings), Some(earlier)) = (&self.run.settings, self.run.sandbox_name()) else {
            return Err(LaunchError::Unusable(
                "the run's record does not describe its sandbox",
            ));
        };
        let ((mut options, inputs), mut name) = (settings.revive()?, id.clone());
        if let Some(record) = Record::file(&earlier)?.load()?
            && record.workspace == self.run.workspace
            && record.has_clone() == self.run.clone.is_some()
        {
            if record.lifetime == Lifetime::Kept {
                options.name = Some(earlier.clone());
            }
            name = earlier;
        }
        let clone = self
            .run
            .clone
            .clone()
            .map_or(CloneChoice::Own, CloneChoice::Exactly);
        let command = words.into_iter().map(OsString::from).collect();
        let mut invocation = run::invocation(
            id,
            Workspace::at(&self.run.workspace),
            options,
            inputs,
            command,
            clone,
        );
        invocation.approved = Some(serde_json::to_string(waiting).at("write", "the request")?);
        client::run(&name, invocation)
    }

    /// Sends a request to an API. The gateway judges it again, so the grant holds only if it still means the same.
    fn send(
        &self,
        id: &Name,
        waiting: &Waiting,
        url: &str,
        content_type: Option<&str>,
        body: &str,
    ) -> Result<u8> {
        let _ = env::set_current_dir(&self.run.workspace);
        let errand = Errand::start(&self.run, id)?;
        errand.requests().grant(waiting, &id.text())?;
        let method = waiting.request.words.first().map_or("", String::as_str);
        let mut recording = Recording::begin(RunRecord {
            carries_out: Some(waiting.id.clone()),
            ..self.run.sequel(&id.text(), &[method, url])
        })?;
        let reply = errand.with(|gateway| gateway.send(method, url, content_type, body));
        let activity = errand.activity()?;
        // GraphQL's clients get a refusal with the status of a success.
        let is_done = reply
            .as_ref()
            .is_ok_and(|(status, _)| (200..300).contains(status))
            && activity.refusal_count == 0;
        let record = &mut recording.record;
        (record.outcome, record.status) = (Outcome::Exited, Some(u8::from(!is_done)));
        record.activity = activity;
        recording.conclude();
        let (status, text) = reply.at("send a request to", url)?;
        print(format_args!(
            "{status} {}",
            line(String::from_iter(text.trim().chars().take(MAX_REPLY)))
        ))?;
        Ok(u8::from(!is_done))
    }
}

/// Fails if the operation may act on files, and those are no longer as the run left them. The grant covers only names and ids.
fn check_files(run: &RunRecord, request: &Request) -> Result<()> {
    let is_about_refs = |target: &Target| {
        target.reference.is_some() || target.number.is_some() || target.head.is_some()
    };
    if request.targets().next().is_some() && request.targets().all(is_about_refs) {
        return Ok(());
    }
    let refuse = |why: String| {
        Err(LaunchError::CannotCarryOut(format!(
            "{why}; approve it without --run, for a retry"
        )))
    };
    let Some((span, Some(end))) = run
        .checkpoints
        .first()
        .map(|span| (span, span.end.as_ref()))
    else {
        return refuse(
            "it acts on files, and its run has no last checkpoint to compare them with".to_owned(),
        );
    };
    let checkpoints = run.checkpoints_of(span)?;
    let mut store = checkpoints.store()?;
    let end = store.find(Some(end))?;
    let mut changed = Vec::from_iter(
        store
            .changes_since(&end)?
            .files
            .into_iter()
            .map(|(path, _)| path),
    );
    changed.retain(|path| path != Path::new(".git"));
    match changed.is_empty() {
        true => Ok(()),
        false => refuse(format!(
            "it acts on files, and these have changed since its run: {}",
            some_of(changed)
        )),
    }
}

/// The command that makes a push again, for only the refs that were refused, and only from the ids that they had.
fn push_command(url: &str, request: &Request) -> Vec<String> {
    let mut options =
        Vec::from(["git", "push", "--no-verify", "--no-follow-tags"].map(String::from));
    let mut refspecs = Vec::new();
    for target in request.targets() {
        let Some(name) = &target.reference else {
            continue;
        };
        let [old, new] = [&target.old, &target.new].map(|id| id.as_deref().unwrap_or_default());
        let refspec = format!("{new}:{name}");
        if !refspecs.contains(&refspec) {
            options.push(format!("--force-with-lease={name}:{old}"));
            refspecs.push(refspec);
        }
    }
    [options, vec!["--".to_owned(), url.to_owned()], refspecs].concat()
}
