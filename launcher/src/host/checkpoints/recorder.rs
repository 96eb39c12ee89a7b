//! Takes checkpoints around a command, and while it runs. No failure here stops the command.

use std::process::Command;
use std::time::Duration;

use ai_sandbox_checkpoints::{Change, Checkpoint, Difference, Kind, Saved};
use ai_sandbox_support::clock;
use ai_sandbox_support::message::word;

use super::{Checkpoints, label, tell};
use crate::config::Spec;
use crate::config::places::Workspace;
use crate::host::guard::Standing;
use crate::host::periodic::Periodic;
use crate::signals::Signals;
use crate::{LaunchError, Result, say, warn};

/// The time between two checkpoints while a command runs.
const PAUSE: Duration = Duration::from_secs(60);

pub(in crate::host) struct Recorder {
    checkpoints: Checkpoints,
    subject: Subject,
    /// The command, for the checkpoints' messages.
    message: String,
    start: Option<Saved>,
    periodic: Option<Periodic<LaunchError>>,
}

/// What a recorder's folder is to the command.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    /// The folder of a command that runs on the host.
    Unsandboxed,
    Workspace,
    /// A repository's git folder that lies outside the workspace.
    GitFolder,
}

/// Runs a command of this machine's between checkpoints, and returns its exit status.
pub fn with_checkpoints(
    checkpoints: Checkpoints,
    message: String,
    command: &mut Command,
) -> Result<u8> {
    let recorder = Recorder::start(
        checkpoints,
        Subject::Unsandboxed,
        message,
        Standing::Checked,
    );
    let status = Signals::defer().and_then(|mut signals| signals.run_child(command));
    recorder.finish(Standing::Checked);
    status
}

impl Recorder {
    /// Starts a recorder for each folder that the agent can write to.
    pub fn for_sandbox(spec: &Spec, standing: Standing) -> Vec<Self> {
        let message = spec.config.command.first().map(word).unwrap_or_default();
        let mut recorders = Vec::new();
        for folder in spec.writable_folders() {
            let checkpoints = Checkpoints {
                workspace: Workspace::at(&folder.source),
                policy: spec.config.policy.clone(),
            };
            let subject = match folder.source == spec.workspace.folder {
                true => Subject::Workspace,
                false => Subject::GitFolder,
            };
            recorders.push(Self::start(checkpoints, subject, message.clone(), standing));
        }
        recorders
    }

    fn start(
        checkpoints: Checkpoints,
        subject: Subject,
        message: String,
        standing: Standing,
    ) -> Self {
        let mut recorder = Self {
            checkpoints,
            subject,
            message,
            start: None,
            periodic: None,
        };
        recorder.start = recorder.save(Kind::Start, standing);
        match recorder.save_each_minute() {
            Ok(periodic) => recorder.periodic = Some(periodic),
            Err(error) => warn("no checkpoint is taken during the run", error),
        }
        recorder
    }

    fn save_each_minute(&self) -> Result<Periodic<LaunchError>> {
        let standing = match self.subject {
            Subject::Unsandboxed => Standing::Checked,
            Subject::Workspace | Subject::GitFolder => Standing::InUse,
        };
        let label = label(Kind::Periodic, self.message.clone(), standing);
        let checkpoints = self.checkpoints.clone();
        let mut last = self.start.as_ref().map(|start| start.checkpoint.clone());
        Periodic::start(clock::pause(PAUSE), move |errors| {
            match checkpoints.take(label.clone(), last.as_ref()) {
                Ok(saved) => last = Some(saved.checkpoint),
                Err(error) => errors.push(error),
            }
        })
    }

    /// Takes the last checkpoint, and says what has changed since the first.
    pub fn finish(mut self, standing: Standing) {
        if let Some(periodic) = self.periodic.take()
            && let Some(error) = periodic.stop().last()
        {
            warn("a checkpoint during the run failed", error);
        }
        let end = self.save(Kind::End, standing);
        if let Some(start) = &self.start
            && let Err(error) = self.sum_up(&start.checkpoint, end)
        {
            warn("cannot tell what has changed", error);
        }
    }

    fn save(&self, kind: Kind, standing: Standing) -> Option<Saved> {
        let label = label(kind, self.message.clone(), standing);
        let saved = self.checkpoints.take(label, None);
        match &saved {
            Ok(saved) => tell(saved, self.start.as_ref()),
            Err(error) => warn("no checkpoint was saved", error),
        }
        saved.ok()
    }

    fn sum_up(&self, start: &Checkpoint, end: Option<Saved>) -> Result<()> {
        let undo = format!("ai-sandbox checkpoint restore {}", start.id());
        if let Some(end) = end {
            let difference = (self.checkpoints.store()?).changes_between(start, &end.checkpoint)?;
            if self.subject != Subject::GitFolder {
                tell_changes(&difference, &undo);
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

fn tell_changes(difference: &Difference, undo: &str) {
    let moved = difference.branches.len();
    if difference.files.is_empty() && moved == 0 {
        return;
    }
    let [added, changed, deleted] =
        [Change::Added, Change::Changed, Change::Deleted].map(|change| difference.count(change));
    let left_out = match difference.count(Change::LeftOut) {
        0 => String::new(),
        count => format!(", {count} no longer saved"),
    };
    say(format_args!(
        "files: {added} added, {changed} changed, {deleted} deleted{left_out}; branches: {moved} moved; see `ai-sandbox checkpoint diff`"
    ));
    say(format_args!("to undo that, run: {undo}"));
}
