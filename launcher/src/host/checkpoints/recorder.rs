//! Takes checkpoints around a command, and while it runs. The command does not start without the first, and no later
//! failure stops it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ai_sandbox_checkpoints::{Change, Checkpoint, Kind, Reason, Saved, Way};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_support::clock;
use ai_sandbox_support::message::word;
use serde::{Deserialize, Serialize};

use super::{Checkpoints, child, notices};
use crate::config::Spec;
use crate::config::checkout::Checkout;
use crate::host::guard::Standing;
use crate::host::guard::hard_links::Suspects;
use crate::host::periodic::Periodic;
use crate::{LaunchError, Result, say, warn};

/// The time between two checkpoints while a command runs.
const PAUSE: Duration = Duration::from_secs(60);

pub(in crate::host) struct Recorder {
    checkpoints: Checkpoints,
    subject: Subject,
    /// The command, for the checkpoints' messages.
    message: String,
    start: Saved,
    /// The last checkpoint, once that has been taken.
    end: Option<Checkpoint>,
    periodic: Option<Periodic<LaunchError>>,
}

/// The first and the last checkpoint of a run in one store.
#[derive(Clone, Deserialize, Serialize)]
pub(in crate::host) struct Span {
    /// The folder to which the store belongs. A clone's checkpoints are in the store of its workspace.
    pub folder: PathBuf,
    pub start: String,
    /// `None` while the run goes on, or if its last checkpoint has failed. It is `start` if nothing has changed.
    pub end: Option<String>,
    /// The number of files in it that the run has deleted.
    pub deleted: usize,
}

/// What a recorder's folder is to the command.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Workspace,
    /// A repository's git folder that lies outside the workspace.
    GitFolder,
}

/// Runs a command of this machine's between checkpoints of the current project, and ends as the command has.
pub fn with_checkpoints(policy: Policy, message: String, command: &mut Command) -> Result<u8> {
    let checkpoints = Checkpoints::here(policy).map_err(LaunchError::no_first_checkpoint)?;
    let (folder, policy) = (&checkpoints.workspace.folder, &checkpoints.policy);
    let git_folder = Checkout::around(folder).map(|checkout| checkout.common);
    let mut subjects = vec![(checkpoints.clone(), Subject::Workspace)];
    if let Some(outside) = git_folder.filter(|it| !it.starts_with(folder)) {
        subjects.push((
            Checkpoints::of(&outside, policy.clone()),
            Subject::GitFolder,
        ));
    }
    // Nothing is set aside after a command that no sandbox confines, so each of its checkpoints counts as checked.
    let standing = Standing::Checked;
    let mut recorders = Vec::new();
    for (checkpoints, subject) in subjects {
        let recorder = Recorder::start(checkpoints, subject, message.clone(), standing)?;
        recorders.push(recorder.saving_each_minute(standing));
    }
    let ending = child::run(command);
    for mut recorder in recorders {
        recorder.finish(standing);
        if let Err(error) = recorder.sum_up() {
            warn("cannot tell what has changed", error);
        }
    }
    Ok(ending?.imitate())
}

impl Recorder {
    /// Starts a recorder for each folder that the agent can write to.
    pub fn for_sandbox(spec: &Spec, command: &[OsString], standing: Standing) -> Result<Vec<Self>> {
        let message = message_for(command);
        let mut recorders = Vec::new();
        for folder in spec.writable_folders() {
            let checkpoints = Checkpoints::of(&folder.source, spec.config.policy.clone());
            let subject = match folder.source == spec.workspace.folder {
                true => Subject::Workspace,
                false => Subject::GitFolder,
            };
            let recorder = Self::start(checkpoints, subject, message.clone(), standing)?;
            recorders.push(recorder.saving_each_minute(Standing::InUse));
        }
        Ok(recorders)
    }

    /// Starts a recorder for the sandbox's clone, if it has one. The host never runs what is in that.
    pub fn for_clone(spec: &Spec, command: &[OsString]) -> Result<Option<Self>> {
        let Some(clone) = &spec.clone else {
            return Ok(None);
        };
        let checkpoints = Checkpoints::of(&spec.workspace.folder, spec.config.policy.clone());
        let (checkpoints, standing) =
            (checkpoints.for_clone(Some(&clone.name))?, Standing::Checked);
        let recorder = Self::start(
            checkpoints,
            Subject::Workspace,
            message_for(command),
            standing,
        )?;
        Ok(Some(recorder.saving_each_minute(standing)))
    }

    pub fn span(&self) -> Span {
        Span {
            folder: self.checkpoints.workspace.folder.clone(),
            start: self.start.checkpoint.id(),
            end: self.end.as_ref().map(Checkpoint::id),
            deleted: 0,
        }
    }

    /// What is too large for the first checkpoint to bring back after an overwrite, as absolute paths.
    ///
    /// A repository is not among them, since the agent has to commit.
    pub fn too_large_to_keep(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for left_out in &self.start.left_out {
            let is_at_risk = matches!(
                left_out.reason,
                Reason::TooLarge(_) | Reason::KeptBeside(_, Way::Link)
            );
            if is_at_risk && !left_out.path.ends_with(".git") {
                paths.push(self.checkpoints.workspace.folder.join(&left_out.path));
            }
        }
        paths
    }

    /// Where in the folder a file may have more than one name.
    pub fn suspects(&self) -> Suspects {
        Suspects {
            folder: self.checkpoints.workspace.folder.clone(),
            paths: self.start.may_be_linked.clone(),
        }
    }

    fn start(
        checkpoints: Checkpoints,
        subject: Subject,
        message: String,
        standing: Standing,
    ) -> Result<Self> {
        let start = checkpoints.take(
            checkpoints.label(Kind::Start, message.clone(), standing),
            None,
        );
        let start = start.map_err(LaunchError::no_first_checkpoint)?;
        notices::of_save(&start, None);
        Ok(Self {
            checkpoints,
            subject,
            message,
            start,
            end: None,
            periodic: None,
        })
    }

    fn saving_each_minute(mut self, standing: Standing) -> Self {
        let label = self
            .checkpoints
            .label(Kind::Periodic, self.message.clone(), standing);
        let checkpoints = self.checkpoints.clone();
        let mut last = self.start.checkpoint.clone();
        let started = Periodic::start(clock::pause(PAUSE), move |errors| {
            match checkpoints.take(label.clone(), Some(&last)) {
                Ok(saved) => last = saved.checkpoint,
                Err(error) => errors.push(error),
            }
        });
        match started {
            Ok(periodic) => self.periodic = Some(periodic),
            Err(error) => warn("no checkpoint is taken during the run", error),
        }
        self
    }

    /// Stops the checkpoints in between.
    pub fn pause(&mut self) {
        if let Some(periodic) = self.periodic.take()
            && let Some(error) = periodic.stop().last()
        {
            warn("a checkpoint during the run failed", error);
        }
    }

    /// Takes a checkpoint after one of the command's rounds.
    pub fn save_round(&self, round: u32) {
        let message = format!("{}, after round {round}", self.message);
        let label = self
            .checkpoints
            .label(Kind::Manual, message, Standing::InUse);
        if let Err(error) = self.checkpoints.take(label, None) {
            warn("no checkpoint was saved after a round", error);
        }
    }

    /// Ends with no further checkpoint, since nothing has changed.
    pub fn finish_untouched(&mut self) {
        self.pause();
        self.end = Some(self.start.checkpoint.clone());
    }

    /// Goes on taking checkpoints after `finish`, for what the command has left running.
    pub fn resume(self) -> Self {
        self.saving_each_minute(Standing::InUse)
    }

    /// Takes a checkpoint of what such a process has left.
    pub fn finish_resumed(mut self, standing: Standing) {
        self.pause();
        let label = self
            .checkpoints
            .label(Kind::End, self.message.clone(), standing);
        if let Err(error) = self.checkpoints.take(label, None) {
            warn("no checkpoint was saved", error);
        }
    }

    /// Takes the last checkpoint.
    pub fn finish(&mut self, standing: Standing) {
        self.pause();
        let label = self
            .checkpoints
            .label(Kind::End, self.message.clone(), standing);
        match self.checkpoints.take(label, None) {
            Ok(end) => {
                notices::of_save(&end, Some(&self.start));
                self.end = Some(end.checkpoint);
            }
            Err(error) => warn("no checkpoint was saved", error),
        }
    }

    /// Says what has changed since the first checkpoint.
    fn sum_up(&self) -> Result<()> {
        let start = &self.start.checkpoint;
        let undo = format!("ai-sandbox checkpoint restore {}", start.id());
        if let Some(end) = &self.end {
            let difference = self.checkpoints.store()?.changes_between(start, end)?;
            if self.subject != Subject::GitFolder {
                notices::of_run(&difference, &undo);
                return Ok(());
            }
            // Every commit adds to a git folder, so only a loss is worth a word.
            if difference.count(Change::Deleted) == 0 {
                return Ok(());
            }
        }
        let folder = word(&self.checkpoints.workspace.folder);
        say(format_args!(
            "to undo this run in {folder}, run there: {undo}"
        ));
        Ok(())
    }
}

/// What the checkpoints of a sandbox's command say about it.
fn message_for(command: &[OsString]) -> String {
    command.first().map_or("shell".to_owned(), word)
}
