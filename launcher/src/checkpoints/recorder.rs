//! Takes checkpoints around a command, and while it runs. No failure here stops the command.

use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ai_sandbox_checkpoints::{Change, Checkpoint, Kind, Label, Saved};
use ai_sandbox_support::message::word;

use super::{Checkpoints, tell};
use crate::foreground::SignalGuard;
use crate::{LaunchError, Result, say};

const PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Recorder {
    checkpoints: Checkpoints,
    /// The command, for the checkpoints' messages.
    message: String,
    start: Option<Saved>,
    periodic: Option<(Sender<()>, JoinHandle<Option<LaunchError>>)>,
}

/// Runs a command of this machine's, and returns its exit status.
pub fn with_checkpoints(
    checkpoints: Checkpoints,
    message: String,
    command: &mut Command,
) -> Result<u8> {
    let recorder = Recorder::start(checkpoints, message, true, false);
    let status = SignalGuard::install().and_then(|mut signals| signals.run_child(command));
    recorder.finish(true);
    status
}

impl Recorder {
    /// The folder `is_checked` if no sandbox is running in it. With `is_sandboxed`, one is about to.
    pub fn start(
        checkpoints: Checkpoints,
        message: String,
        is_checked: bool,
        is_sandboxed: bool,
    ) -> Self {
        let mut recorder = Self {
            checkpoints,
            message,
            start: None,
            periodic: None,
        };
        recorder.start = recorder.save(Kind::Start, is_checked);
        let label = Label {
            kind: Kind::Periodic,
            message: recorder.message.clone(),
            is_checked: !is_sandboxed,
        };
        let (checkpoints, (stop, stopped)) = (recorder.checkpoints.clone(), channel());
        let mut last = recorder
            .start
            .as_ref()
            .map(|start| start.checkpoint.clone());
        let save_each_minute = move || {
            let mut failure = None;
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                match checkpoints
                    .store()
                    .and_then(|mut store| Ok(store.save(label.clone(), None, last.as_ref())?))
                {
                    Ok(saved) => last = Some(saved.checkpoint),
                    Err(error) => failure = Some(error),
                }
            }
            failure
        };
        recorder.periodic = thread::Builder::new()
            .stack_size(8 << 20)
            .spawn(save_each_minute)
            .ok()
            .map(|thread| (stop, thread));
        recorder
    }

    /// Takes the last checkpoint, and says what has changed since the first.
    pub fn finish(mut self, is_checked: bool) {
        let failure = self.periodic.take().and_then(|(stop, thread)| {
            drop(stop);
            thread.join().ok()?
        });
        if let Some(error) = failure {
            say(format_args!(
                "warning: a checkpoint during the run failed: {error}"
            ));
        }
        let end = self.save(Kind::End, is_checked);
        if let Some(start) = &self.start
            && let Err(error) = self.sum_up(&start.checkpoint, end.map(|end| end.checkpoint))
        {
            say(format_args!(
                "warning: cannot tell what has changed: {error}"
            ));
        }
    }

    fn save(&self, kind: Kind, is_checked: bool) -> Option<Saved> {
        let label = Label {
            kind,
            message: self.message.clone(),
            is_checked,
        };
        let told: Vec<PathBuf> = self
            .start
            .iter()
            .flat_map(|start| &start.left_out)
            .map(|left_out| left_out.path.clone())
            .collect();
        let saved = self
            .checkpoints
            .store()
            .and_then(|mut store| Ok(store.save(label, None, None)?));
        saved
            .inspect(|saved| tell(saved, &told))
            .inspect_err(|error| say(format_args!("warning: no checkpoint was saved: {error}")))
            .ok()
    }

    fn sum_up(&self, start: &Checkpoint, end: Option<Checkpoint>) -> Result<()> {
        let folder = &self.checkpoints.project.folder;
        let undo = format!("ai-sandbox checkpoint restore {}", start.id());
        let difference = end
            .map(|end| {
                Ok::<_, LaunchError>(self.checkpoints.store()?.changes_between(start, &end)?)
            })
            .transpose()?;
        match difference {
            Some(difference) if self.checkpoints.is_workspace => {
                let [added, changed, deleted, left_out] = [
                    Change::Added,
                    Change::Changed,
                    Change::Deleted,
                    Change::LeftOut,
                ]
                .map(|change| difference.count(change));
                let left_out = if left_out > 0 {
                    format!(", {left_out} no longer saved")
                } else {
                    String::new()
                };
                let moved = difference.branches.len();
                if !difference.files.is_empty() || moved > 0 {
                    say(format_args!(
                        "files: {added} added, {changed} changed, {deleted} deleted{left_out}; branches: {moved} moved; see `ai-sandbox checkpoint diff`"
                    ));
                    say(format_args!("to undo that, run: {undo}"));
                }
            }
            // Every commit adds to a git folder.
            Some(difference) if difference.count(Change::Deleted) == 0 => {}
            _ => say(format_args!(
                "to undo this run in {}, run there: {undo}",
                word(folder)
            )),
        }
        Ok(())
    }
}
