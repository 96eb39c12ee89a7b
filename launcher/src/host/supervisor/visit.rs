//! A visit: one command of the user's in the sandbox, from its first checkpoint to its summary.

use std::ffi::OsString;
use std::slice;

use ai_sandbox_decisions::log::{Origin, RUN_VARIABLE, new_run};
use ai_sandbox_gateway::access::{Purpose, Variables};

use super::door::Client;
use super::relay::relay;
use super::{Event, Supervisor};
use crate::config::project::Project;
use crate::config::{Layout, Sharing};
use crate::host::checkpoints::Recorder;
use crate::host::clone;
use crate::host::control::{Answer, Invocation};
use crate::host::guard::{Standing, copies};
use crate::host::report::Report;
use crate::link::messages::Command;
use crate::{LaunchError, Result, say};

pub(super) struct Visit {
    pub client: Client,
    pub recorders: Vec<Recorder>,
    pub report: Option<Report>,
    /// What the guard had counted when the first checkpoint was taken, if that is known.
    pub changes_at_start: Option<u64>,
}

impl Supervisor {
    /// Starts a further command in a kept sandbox.
    pub(super) fn enter(
        &mut self,
        client: Client,
        invocation: &Invocation,
    ) -> Result<(), (Client, LaunchError)> {
        if let Err(error) = self.record.check(&self.spec.config.name, invocation) {
            return Err((client, error));
        }
        self.begin_visit(client, invocation)
            .inspect_err(|_| self.rest_if_idle())
    }

    /// Starts a command, and the sandbox too if this is its first. A client whose command does not start is given back.
    pub(super) fn begin_visit(
        &mut self,
        client: Client,
        invocation: &Invocation,
    ) -> Result<(), (Client, LaunchError)> {
        let (heard, is_new_shift) = (client.listen(&self.folder), self.shift.is_none());
        let mut prepare = || {
            let mut variables = invocation.inputs.variables.clone();
            self.spec.config.gateway.withhold_from(&mut variables)?;
            self.recommend_secrets(&variables);
            let (project, run) = (Project::around(&self.spec.workspace.folder), new_run());
            let origin = Origin::here(&project.top().display().to_string(), &run);
            self.services.gateway.set_origin(origin);
            variables.insert(RUN_VARIABLE.to_owned(), run);
            clone::offer_refs(&self.spec)?;
            let recorders = self.join_shift(invocation)?;
            self.start(invocation.build)?;
            let stream = client.stream.try_clone().map_err(LaunchError::NoThread)?;
            let (command, report) = (
                self.command(invocation, variables)?,
                Report::from_now(&self.spec.config)?,
            );
            Ok::<_, LaunchError>((recorders, stream, command, report))
        };
        let (recorders, stream, command, report) = match prepare() {
            Ok(prepared) => prepared,
            Err(error) => return Err((client, error)),
        };
        drop(heard);
        client.answer(&Answer::Started);
        self.visit_count += 1;
        let (number, link, events) = (
            self.visit_count,
            self.services.link.clone(),
            self.events.clone(),
        );
        self.services.runtime.spawn(async move {
            let _ = relay(&link, command, stream, || _ = events.send(Event::Left)).await;
            let _ = events.send(Event::Ended(number));
        });
        let changes_at_start = is_new_shift.then_some(0);
        self.visits.insert(
            number,
            Visit {
                client,
                recorders,
                report: Some(report),
                changes_at_start,
            },
        );
        Ok(())
    }

    /// Sums up a command that has ended in a kept sandbox.
    pub(super) fn end_visit(&mut self, number: u64) {
        let Some(mut visit) = self.visits.remove(&number) else {
            return;
        };
        let mut heard = None;
        if !visit.client.is_gone() {
            heard = Some(visit.client.listen(&self.folder));
        }
        let is_idle = self.visits.is_empty() && self.is_idle();
        let collected = self.collect_work(slice::from_mut(&mut visit));
        let ended = match is_idle {
            true => self.end_shift(slice::from_mut(&mut visit)),
            false => self.leave_shift(&mut visit),
        };
        drop(heard);
        visit.client.answer(&ended.and(collected).into());
        drop(visit);
        self.rest_if_idle();
    }

    /// Sums up a visit while the shift goes on.
    fn leave_shift(&mut self, visit: &mut Visit) -> Result<()> {
        let Some(shift) = &mut self.shift else {
            return Ok(());
        };
        shift.guard.report(&self.spec);
        copies::bring_back(&self.folder);
        let is_last = self.visits.is_empty();
        let checked = if is_last { shift.guard.check() } else { Ok(()) };
        visit
            .recorders
            .iter_mut()
            .for_each(|recorder| recorder.finish(Standing::InUse));
        if is_last {
            shift.lingering = visit.recorders.drain(..).map(Recorder::resume).collect();
            let name = &self.spec.config.name;
            say(format_args!(
                "a process goes on in the sandbox, and is watched until it ends or you run `ai-sandbox run --stop {name}`"
            ));
        }
        checked
    }

    /// The order that runs an invocation's command. `own` has the variables that the user has given it.
    fn command(&self, invocation: &Invocation, own: Variables) -> Result<Command> {
        let (spec, mut given) = (&self.spec, self.spec.clone_variables()?);
        if invocation.streams.terminal.is_some() || spec.layout == Layout::Native {
            given.extend(invocation.terminal.clone());
        }
        given.extend(own);
        let mut arguments: Vec<OsString> =
            vec![format!("--linked={}", spec.umask(invocation.umask)).into()];
        if let (Some(checkout), Sharing::Folder) = (&spec.checkout, spec.config.sharing) {
            arguments.extend(["--hooks".into(), checkout.hooks.clone().into()]);
        }
        arguments.push("--".into());
        arguments.extend(invocation.command.iter().cloned());
        self.services
            .command(arguments, given, invocation.streams)
            .ok_or(LaunchError::Lost)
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
