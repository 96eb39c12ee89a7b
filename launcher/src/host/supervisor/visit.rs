//! A visit: one run in the sandbox, from its first checkpoint until its command has started. `farewell` has its end.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use ai_sandbox_decisions::approval::Waiting;
use ai_sandbox_decisions::log::{Origin, RUN_VARIABLE};
use ai_sandbox_decisions::places::LOG;
use ai_sandbox_gateway::access::{Purpose, Variables};
use ai_sandbox_support::At;

use super::door::Client;
use super::notifier::Notifier;
use super::relay::{Job, Progress};
use super::services::NO_TERMINAL;
use super::{Event, Supervisor, logout};
use crate::config::places::SandboxFolder;
use crate::config::project::Project;
use crate::config::{Layout, Sharing, Value};
use crate::host::checkpoints::Recorder;
use crate::host::clone;
use crate::host::control::{Answer, Invocation, Presence};
use crate::host::folder::busy_mark;
use crate::host::record::Record;
use crate::host::runs::record::Refs;
use crate::host::runs::{Recording, RunRecord, Settings};
use crate::link::messages::Command;
use crate::{LaunchError, Result, say};

pub(super) struct Visit {
    pub client: Client,
    pub recorders: Vec<Recorder>,
    pub recording: Recording,
    pub progress: Arc<Progress>,
    pub notifier: Notifier,
    /// The size of the sandbox's log when it began, in bytes.
    pub log_offset: u64,
    /// What the guard had counted when the first checkpoint was taken, if that is known.
    pub changes_at_start: Option<u64>,
}

/// A visit whose command is ready to start.
struct Prepared {
    recorders: Vec<Recorder>,
    recording: Recording,
    command: Command,
    until: Option<Command>,
    /// For a detached run, what stands in for its client.
    console: Option<Client>,
}

impl Supervisor {
    /// Starts a further command in a sandbox that is running.
    pub(super) fn enter(
        &mut self,
        client: Client,
        invocation: &Invocation,
    ) -> Result<(), (Client, LaunchError)> {
        if let Err(error) = self.record.check(&self.spec.config.name, invocation) {
            return Err((client, error));
        }
        self.begin_visit(client, invocation).inspect_err(|_| {
            self.attribute_to_latest_visit();
            self.rest_if_idle();
        })
    }

    /// Starts a command, and the sandbox too if this is its first. A client whose command does not start is given back.
    pub(super) fn begin_visit(
        &mut self,
        client: Client,
        invocation: &Invocation,
    ) -> Result<(), (Client, LaunchError)> {
        let (heard, is_new_shift) = (client.listen(&self.folder), self.shift.is_none());
        let log_offset = self
            .folder
            .gateway()
            .join(LOG)
            .metadata()
            .map_or(0, |it| it.len());
        let prepared = self.prepare(invocation).and_then(|prepared| {
            let attendant = prepared.console.as_ref().unwrap_or(&client);
            Ok((
                attendant
                    .stream
                    .try_clone()
                    .map_err(LaunchError::NoThread)?,
                prepared,
            ))
        });
        let (stream, prepared) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return Err((client, error)),
        };
        drop(heard);
        client.answer(&Answer::Started);
        let client = prepared.console.unwrap_or(client);

        self.visit_count += 1;
        let (number, events, progress) = (
            self.visit_count,
            self.events.clone(),
            Arc::<Progress>::default(),
        );
        let own_events = events.clone();
        let job = Job {
            link: self.services.link.clone(),
            command: prepared.command,
            until: prepared.until,
            schedule: invocation.schedule.clone(),
            progress: Arc::clone(&progress),
            after_round: Box::new(move |done| _ = own_events.send(Event::Round(number, done))),
        };
        self.services.runtime.spawn(async move {
            let _ = job
                .run(stream, || _ = events.send(Event::Left(number)))
                .await;
            let _ = events.send(Event::Ended(number));
        });
        let notify = invocation
            .options
            .get("notify")
            .map(|values| values.concat());
        let (requests, announced) = (self.folder.requests(), Arc::clone(&self.announced));
        let visit = Visit {
            notifier: Notifier::start(
                &prepared.recording.record,
                notify,
                &client.stderr,
                requests,
                announced,
            ),
            client,
            recorders: prepared.recorders,
            recording: prepared.recording,
            progress,
            log_offset,
            changes_at_start: (is_new_shift && self.spec.clone.is_none()).then_some(0),
        };
        self.visits.insert(number, visit);
        Ok(())
    }

    fn prepare(&mut self, invocation: &Invocation) -> Result<Prepared> {
        let mut variables = invocation.inputs.variables.clone();
        self.spec.config.gateway.withhold_from(&mut variables)?;
        self.recommend_secrets(&variables);
        variables.insert(RUN_VARIABLE.to_owned(), invocation.run.clone());
        let mut record = self.new_record(invocation);
        self.attribute_to(&record);
        self.name_neighbours();

        let mut recorders = self.join_shift(invocation)?;
        let mut clone_arguments = None;
        if let Some(checkout) = &self.spec.checkout {
            let refs = Refs::read(&checkout.top);
            if self.spec.clone.is_some() {
                let refs = refs?;
                clone_arguments = Some(clone::offer(&self.spec, checkout, &refs)?);
                record.refs_at_start = Some(refs);
            } else {
                // The agent may be asked to mend a repository that git cannot read.
                record.refs_at_start = refs.ok();
            }
        }
        self.start(invocation.build)?;
        if let Some(arguments) = clone_arguments {
            let mut command = self.command(invocation, arguments, variables.clone())?;
            command.streams = NO_TERMINAL;
            self.services.prepare_clone(command)?;
            if !invocation.options.contains_key("no-checkpoints") {
                recorders.extend(Recorder::for_clone(&self.spec, &invocation.command)?);
            }
            self.check_signals()?;
        }
        record.checkpoints = recorders.iter().map(Recorder::span).collect();

        let approved = invocation
            .approved
            .as_deref()
            .map(serde_json::from_str::<Waiting>);
        let approved = approved.transpose().at("read", "the request")?;
        record.carries_out = approved.as_ref().map(|waiting| waiting.id.clone());
        let (command, until) = self.commands(invocation, approved.as_ref(), &variables)?;
        let recording = Recording::begin(record)?;
        let console = self.console_for(invocation)?;
        let (requests, name) = (self.folder.requests(), self.spec.config.name.text());
        match &approved {
            Some(waiting) => requests.grant(waiting, &name)?,
            None => self
                .spec
                .workspace
                .requests()?
                .pass_grants_to(&requests, &name)?,
        }
        Ok(Prepared {
            recorders,
            recording,
            command,
            until,
            console,
        })
    }

    fn new_record(&self, invocation: &Invocation) -> RunRecord {
        let (spec, gateway) = (&self.spec, &self.spec.config.gateway);
        let env_files = invocation.options.get("env-file").into_iter().flatten();
        RunRecord {
            sandbox: Some(spec.config.name.text()),
            workspace: spec.workspace.folder.clone(),
            project: Project::around(&spec.workspace.folder).top().to_owned(),
            repository: spec.checkout.as_ref().map(|it| it.top.clone()),
            clone: spec.clone.as_ref().map(|it| it.name.clone()),
            is_detached: invocation.presence == Presence::Detached,
            has_terminal: invocation.streams.terminal.is_some(),
            rounds: 1,
            settings: Some(Settings {
                sandbox: self.record.clone(),
                env_files: env_files.map(Into::into).collect(),
                destinations: gateway.destinations.clone(),
                repositories: gateway.allowlist.repositories.clone().unwrap_or_default(),
            }),
            ..RunRecord::new(&invocation.run, &invocation.command)
        }
    }

    /// Puts a run's id on the log's further entries. The gateway cannot tell two commands in one sandbox apart.
    fn attribute_to(&self, record: &RunRecord) {
        let origin = Origin::here(&record.project.display().to_string(), &record.id);
        self.services.gateway.set_origin(origin);
    }

    pub(super) fn attribute_to_latest_visit(&self) {
        if let Some(visit) = self.visits.values().next_back() {
            self.attribute_to(&visit.recording.record);
        }
    }

    fn console_for(&self, invocation: &Invocation) -> Result<Option<Client>> {
        if invocation.presence == Presence::Foreground {
            return Ok(None);
        }
        let started = self
            .services
            .consoles
            .start(&invocation.run, invocation.streams);
        let (stream, summary) = started.at("keep the output of", &invocation.run)?;
        logout::warning().into_iter().for_each(say);
        let stderr = summary.into();
        Ok(Some(Client { stream, stderr }))
    }

    /// The orders that run an invocation's command, and its `until`.
    fn commands(
        &self,
        invocation: &Invocation,
        approved: Option<&Waiting>,
        own: &Variables,
    ) -> Result<(Command, Option<Command>)> {
        let order = |mut arguments: Vec<OsString>, words: &[OsString]| {
            if let Some(subfolder) = self
                .spec
                .subfolder_in_clone()
                .filter(|it| it.file_name().is_some())
            {
                arguments.extend(["--subfolder".into(), Path::new(".").join(subfolder).into()]);
            }
            arguments.push("--".into());
            arguments.extend_from_slice(words);
            self.command(invocation, arguments, own.clone())
        };
        let mut arguments = Vec::new();
        if let (Some(checkout), Sharing::Folder) = (&self.spec.checkout, self.spec.config.sharing) {
            arguments.extend(["--hooks".into(), checkout.hooks.clone().into()]);
        }
        if let Some(waiting) = approved {
            let json = serde_json::to_string(&waiting.request).at("write", "the request")?;
            arguments.push(format!("--approved={json}").into());
        }
        let until = invocation.schedule.until.as_ref();
        let until = until.map(|text| order(Vec::new(), &["sh".into(), "-c".into(), text.into()]));
        Ok((order(arguments, &invocation.command)?, until.transpose()?))
    }

    /// The order that runs `enter` with these arguments for an invocation. `own` has the variables that the user has given.
    fn command(
        &self,
        invocation: &Invocation,
        mut arguments: Vec<OsString>,
        own: Variables,
    ) -> Result<Command> {
        let mut given = Variables::new();
        if invocation.streams.terminal.is_some() || self.spec.layout == Layout::Native {
            given.extend(invocation.terminal.clone());
        }
        given.extend(own);
        arguments.insert(
            0,
            format!("--linked={}", self.spec.umask(invocation.umask)).into(),
        );
        let command = self.services.command(arguments, given, invocation.streams);
        command.ok_or(LaunchError::Lost)
    }

    /// Says which other sandboxes are at work in the same files.
    fn name_neighbours(&self) {
        let (own, config) = (&self.spec.workspace.folder, &self.spec.config);
        if config.sharing == Sharing::Clone {
            return;
        }
        for (name, other) in Record::all().unwrap_or_default() {
            let overlaps = other.workspace.starts_with(own) || own.starts_with(&other.workspace);
            let is_busy =
                || SandboxFolder::of(&name).is_ok_and(|folder| busy_mark(&folder).exists());
            if name != config.name && overlaps && !other.has_clone() && is_busy() {
                say(format_args!(
                    "the run in the sandbox {name} works in this folder too, so each sees the other's changes, and `undo` cannot tell them apart; --clone gives a run its own copy"
                ));
            }
        }
    }

    /// Says which well-known tokens the agent will be able to read, although a gateway could hold them.
    fn recommend_secrets(&self, variables: &Variables) {
        let tokens = variables
            .iter()
            .filter(|(name, value)| Purpose::of(name).is_some() && !value.is_empty());
        let names = Vec::from_iter(tokens.map(|(name, _)| name.as_str()));
        if self.spec.config.has_proxy() && !names.is_empty() {
            say(format_args!(
                "the agent can read {}; --secret keeps a token outside the sandbox",
                names.join(" and ")
            ));
        }
    }
}
