//! The end of a visit's rounds and of the visit itself: its last checkpoint, its record and its summary.

use std::slice;
use std::sync::atomic::Ordering;

use super::Supervisor;
use super::door::Client;
use super::visit::Visit;
use crate::config::{Lifetime, Value};
use crate::host::checkpoints::{Checkpoints, Recorder};
use crate::host::control::Answer;
use crate::host::guard::{Standing, copies};
use crate::host::runs::activity::Activity;
use crate::host::runs::{Outcome, RunRecord, summary};
use crate::{Result, say, warn};

impl Supervisor {
    /// Takes the checkpoints after one round of a visit's command.
    pub(super) fn end_round(&mut self, number: u64) {
        let Some(visit) = self.visits.get_mut(&number) else {
            return;
        };
        let round = visit.progress.rounds.load(Ordering::SeqCst);
        visit.recorders.iter().for_each(|it| it.save_round(round));
        visit.recording.record.rounds = round;
        visit.recording.store();
    }

    /// Sums up a command that has ended in a sandbox which goes on.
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
        self.attribute_to_latest_visit();
        let ended = match is_idle {
            true => self.end_shift(slice::from_mut(&mut visit)),
            false => self.leave_shift(&mut visit),
        };
        let error = ended.and(collected).err().map(|error| error.to_string());
        let (client, answer) = self.conclude(visit, error);
        drop(heard);
        client.answer(&answer);
        drop(client);
        self.rest_if_idle();
    }

    /// Takes a visit's last checkpoints while the shift goes on.
    fn leave_shift(&mut self, visit: &mut Visit) -> Result<()> {
        let Some(shift) = &mut self.shift else {
            return Ok(());
        };
        shift.guard.report(&self.spec);
        copies::bring_back(&self.folder, &shift.guard.alerts);
        let is_last = self.visits.is_empty();
        let checked = if is_last { shift.guard.check() } else { Ok(()) };
        for recorder in &mut visit.recorders {
            recorder.finish(Standing::InUse);
        }
        visit.note_end(shift.guard.alerts.take());
        if is_last {
            shift.lingering = visit.recorders.drain(..).map(Recorder::resume).collect();
            let name = &self.spec.config.name;
            say(format_args!(
                "a process goes on in the sandbox, and is watched until it ends or you run `ai-sandbox run --stop {name}`"
            ));
        }
        checked
    }

    /// Completes a visit's record, and prints its summary. Returns its client with the last answer for that.
    pub(super) fn conclude(&self, mut visit: Visit, error: Option<String>) -> (Client, Answer) {
        let (record, progress) = (&mut visit.recording.record, &visit.progress);
        record.outcome = *progress.outcome.get_or_init(|| Outcome::Stopped);
        record.status = progress.status.get().copied();
        record.rounds = progress.rounds.load(Ordering::SeqCst);
        record.error.clone_from(&error);
        match Activity::of_run(&self.folder, &record.id, visit.log_offset) {
            Ok(activity) => record.activity = activity,
            Err(error) => warn("cannot sum up the run", error),
        }
        let requests = self.folder.requests();
        if let Some(Err(error)) = record.carries_out.as_ref().map(|id| requests.withdraw(id)) {
            warn("the approval may still be used", error);
        }
        visit.recording.conclude();

        let record = &visit.recording.record;
        let waiting = requests
            .waiting()
            .inspect_err(|error| warn("cannot list the requests", error));
        summary::print(record, &waiting.unwrap_or_default());
        visit.notifier.finish(record);
        if let Err(error) = self.remove_needless_clone(record) {
            warn("the run's clone was not removed", error);
        }
        (visit.client, error.map_or(Answer::Done, Answer::Failed))
    }

    /// Removes a clone that was made for this run alone, if the run has left nothing in it.
    fn remove_needless_clone(&self, record: &RunRecord) -> Result<()> {
        let (Some(clone), config) = (&self.spec.clone, &self.spec.config) else {
            return Ok(());
        };
        let is_own =
            config.lifetime == Lifetime::Once && clone.maker() == Some(&config.name.text());
        let is_empty = !record.has_changed_anything()
            && record.activity.requests.is_empty()
            && clone
                .returned()
                .load()?
                .is_some_and(|it| it.tips.is_empty());
        if is_own && is_empty && self.running.is_none() {
            clone.remove()?;
            Checkpoints::of(&self.spec.workspace.folder, config.policy.clone())
                .forget_clone(&clone.name)?;
        }
        Ok(())
    }
}

impl Visit {
    /// Notes in the record the last checkpoints, and what the guard has had to say.
    pub(super) fn note_end(&mut self, alerts: Vec<String>) {
        let record = &mut self.recording.record;
        record.checkpoints = self.recorders.iter().map(Recorder::span).collect();
        record.alerts.extend(alerts);
    }
}
