//! The part of an undo that is on this machine's disk.

use std::path::{Path, PathBuf};

use ai_sandbox_checkpoints::{Change, Checkpoint, GitFolder, Kind, Reversal, Store, Undoing};
use ai_sandbox_support::message::word;

use super::Plan;
use super::index::IndexPlan;
use super::refs::RefPlan;
use crate::config::checkout::Checkout;
use crate::config::clones::CloneFolder;
use crate::config::places::Workspace;
use crate::git::wary_git;
use crate::host::checkpoints::{Span, notices};
use crate::host::guard::{Guard, Standing, ownership};
use crate::host::runs::{Outcome, Recording, RunRecord};
use crate::{LaunchError, Result, say};

pub(super) struct Disk<'a> {
    run: &'a RunRecord,
    /// The paths to take back, from the folder of the run's working files. With none, it is everything.
    paths: Vec<PathBuf>,
    /// The run's spans whose folders are to be changed.
    spans: Vec<&'a Span>,
    /// The user's repository, if its refs are to be put back.
    repository: Option<Repository>,
    /// What has checked the folder, and keeps a new run from starting in it meanwhile.
    guard: Guard,
}

struct Repository {
    top: PathBuf,
    /// The folder with its objects and refs, and that with the state of the run's working tree.
    common: PathBuf,
    own: PathBuf,
}

/// Turns paths from the current folder into paths from that of a run's working files.
pub(super) fn paths_in(run: &RunRecord, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    match run.checkpoints.first() {
        Some(span) if !paths.is_empty() => run.checkpoints_of(span)?.inside(paths),
        _ => Ok(paths.to_vec()),
    }
}

impl<'a> Disk<'a> {
    /// Adds to the plan what is to be done on disk. Returns `None` if that is nothing.
    pub fn plan(run: &'a RunRecord, paths: Vec<PathBuf>, plan: &mut Plan) -> Result<Option<Self>> {
        if run.checkpoints.is_empty() && run.clone.is_none() {
            if run.undoes.is_none() && run.sandbox.is_some() {
                plan.left
                    .push("the run's files and commits, since it took no checkpoints".to_owned());
            }
            return Ok(None);
        }
        if !run.workspace.exists() {
            plan.left.push(format!(
                "the run's files, since {} is gone",
                word(&run.workspace)
            ));
            return Ok(None);
        }
        let guard = Guard::claim(&Workspace::at(&run.workspace))?;
        let mut disk = Self {
            run,
            spans: run.checkpoints.iter().collect(),
            repository: None,
            paths,
            guard,
        };
        if let Some(name) = &run.clone
            && !CloneFolder::named(name)?.is_made()
        {
            disk.spans.clear();
        }
        if disk.paths.is_empty() {
            disk.repository = Repository::of(run);
        } else {
            disk.spans.truncate(1);
        }
        let mut has_steps = false;
        for span in &disk.spans {
            let checkpoints = run.checkpoints_of(span)?;
            let mut store = checkpoints.store()?;
            let (start, end) = ends_of(&store, span)?;
            if let Some(path) = disk.unknown_path(&store, &start, &end)? {
                return Err(LaunchError::bad_path(path, "was not changed by that run"));
            }
            let reversal = store.preview(&disk.undoing(span, &start, &end))?;
            has_steps |= reversal.changes_anything();
            disk.describe(span, &reversal, plan);
        }
        if let Some(repository) = &disk.repository {
            let refs = RefPlan::new(run, &repository.top);
            let mut steps = refs.steps();
            if refs.moves_this_worktree {
                match disk.index_plan(repository)? {
                    IndexPlan::Nothing => {}
                    IndexPlan::Unreadable => plan.left.push(
                        "what is staged, since git cannot read a version of its index".to_owned(),
                    ),
                    _ => steps.push("stage again what was staged before the run".to_owned()),
                }
            }
            has_steps |= !steps.is_empty();
            plan.add("In the repository, it will:", steps);
            plan.left.extend(refs.left);
        }
        if has_steps && run.clone.is_none() {
            disk.warn_of_others();
        }
        Ok(has_steps.then_some(disk))
    }

    /// Changes the files, then the refs and the index, between two checkpoints of each folder.
    pub fn carry_out(self, recording: &mut Recording) -> Result<()> {
        let (run, mut befores) = (self.run, Vec::new());
        let mut _clone_lock = None;
        if let (Some(name), false) = (&run.clone, self.spans.is_empty()) {
            _clone_lock =
                Some(CloneFolder::named(name)?.lock_for_change(&Workspace::at(&run.workspace))?);
        }
        let message = format!("undo {}", run.id);
        for span in &self.spans {
            let checkpoints = run.checkpoints_of(span)?;
            let mut store = checkpoints.store()?;
            let (start, _) = ends_of(&store, span)?;
            let label =
                checkpoints.label(Kind::BeforeRestore, message.clone(), self.guard.standing());
            let before = store.save_before(&start, &[], label, None)?;
            notices::of_save(&before, None);
            // A checkpoint from the middle of another run may bring back what that one's agent had written for git to run.
            if !start.label.is_checked && run.clone.is_none() {
                self.guard.note_baseline()?;
            }
            recording.record.checkpoints.push(Span {
                start: before.checkpoint.id(),
                end: None,
                deleted: 0,
                ..(*span).clone()
            });
            befores.push(before);
        }
        recording.store();

        let mut failures = 0;
        for (span, before) in self.spans.iter().zip(&befores) {
            let checkpoints = run.checkpoints_of(span)?;
            let store = checkpoints.store()?;
            let (start, end) = ends_of(&store, span)?;
            let (_, restored) = store.undo(before, &self.undoing(span, &start, &end))?;
            notices::of_restore(&restored);
            failures += restored.failures.len();
        }
        let in_git = self.put_back_refs(&mut recording.record);
        let standing = self.guard.release()?;
        for (position, before) in befores.iter().enumerate() {
            let checkpoints = run.checkpoints_of(self.spans[position])?;
            let label = checkpoints.label(Kind::Manual, format!("after {message}"), standing);
            let after = checkpoints.store()?.save_like(&before.checkpoint, label)?;
            recording.record.checkpoints[position].end = Some(after.checkpoint.id());
        }
        match failures {
            0 => in_git,
            count => Err(LaunchError::NotRestored(count)),
        }
    }

    /// The refs are looked at anew, since git may be able to read more of them now that the files are back.
    fn put_back_refs(&self, record: &mut RunRecord) -> Result<()> {
        let Some(repository) = &self.repository else {
            return Ok(());
        };
        let refs = RefPlan::new(self.run, &repository.top);
        let mut outcome = refs.carry_out(&repository.top, record);
        if outcome.is_ok() && refs.moves_this_worktree {
            outcome = self
                .index_plan(repository)
                .and_then(|it| it.carry_out(&repository.top, &repository.own.join("index")));
        }
        if repository.common.exists() {
            ownership::return_to_owner(&repository.common)?;
        }
        outcome
    }

    fn undoing<'u>(
        &'u self,
        span: &Span,
        start: &'u Checkpoint,
        end: &'u Checkpoint,
    ) -> Undoing<'u> {
        let git_folder = self
            .repository
            .as_ref()
            .filter(|_| self.run.clone.is_none())
            .and_then(|it| {
                Some(GitFolder {
                    common: it.common.strip_prefix(&span.folder).ok()?.to_owned(),
                    own: it.own.strip_prefix(&it.common).ok()?.to_owned(),
                })
            });
        Undoing {
            start,
            end,
            paths: &self.paths,
            git_folder,
        }
    }

    /// The first of the chosen paths at and below which the run has changed nothing, as when it is mistyped.
    fn unknown_path(
        &self,
        store: &Store,
        start: &Checkpoint,
        end: &Checkpoint,
    ) -> Result<Option<&Path>> {
        if self.paths.is_empty() {
            return Ok(None);
        }
        if self
            .paths
            .iter()
            .any(|path| path.iter().any(|part| part == ".git"))
        {
            return Err(LaunchError::Unusable(
                "a part of a repository cannot be undone by itself; leave out the paths",
            ));
        }
        let changed = store.changes_between(start, end)?.files;
        let is_unknown = |path: &&PathBuf| !changed.iter().any(|(own, _)| own.starts_with(path));
        Ok(self.paths.iter().find(is_unknown).map(PathBuf::as_path))
    }

    /// How to take back what the run has staged or committed.
    fn index_plan(&self, repository: &Repository) -> Result<IndexPlan> {
        let index = repository.own.join("index");
        for span in &self.spans {
            if let Ok(path) = index.strip_prefix(&span.folder) {
                let checkpoints = self.run.checkpoints_of(span)?;
                let store = checkpoints.store()?;
                let (start, end) = ends_of(&store, span)?;
                return IndexPlan::new(&repository.top, &store, [&start, &end], path);
            }
        }
        Ok(IndexPlan::Nothing)
    }

    fn describe(&self, span: &Span, reversal: &Reversal, plan: &mut Plan) {
        let is_first = self
            .spans
            .first()
            .is_some_and(|first| first.folder == span.folder);
        let shown = |path: &Path| {
            if is_first {
                word(path)
            } else {
                word(span.folder.join(path))
            }
        };
        let step = |(path, change): &(PathBuf, Change)| {
            let verb = match change {
                Change::Added => "bring back",
                Change::Changed | Change::LeftOut => "put back  ",
                Change::Deleted => "remove    ",
            };
            format!("{verb}  {}", shown(path))
        };
        let heading = match self.run.clone {
            Some(_) => "In the run's clone, it will:",
            None if is_first => "In the folder, it will:",
            None => "In git's own folder, it will:",
        };
        if is_first {
            plan.add(heading, reversal.files.iter().map(step).collect());
        } else if reversal.changes_anything() {
            plan.add(
                heading,
                vec![format!(
                    "put back what the run changed in {}",
                    word(&span.folder)
                )],
            );
        }
        let conflict = |path: &PathBuf| {
            format!(
                "{}, which has been changed again in the same place",
                shown(path)
            )
        };
        plan.left.extend(reversal.conflicts.iter().map(conflict));
        let unsaved =
            |path: &PathBuf| format!("{}, which the checkpoints do not hold", shown(path));
        plan.left.extend(reversal.unsaved.iter().map(unsaved));
    }

    /// Says whose changes may be among those that are taken back.
    fn warn_of_others(&self) {
        if self.run.undoes.is_none() {
            let until = if self.run.outcome == Outcome::Lost {
                "or before the next ai-sandbox command after it "
            } else {
                ""
            };
            say(format_args!(
                "your own edits in this folder during the run {until}cannot be told from the agent's, so they are taken back too"
            ));
        }
        if self.guard.standing() == Standing::InUse {
            say("another run is at work in this folder, and will see these changes");
        }
    }
}

impl Repository {
    /// The repository that a run was started in, if it is still there.
    fn of(run: &RunRecord) -> Option<Self> {
        let checkout = Checkout::around(&run.workspace)
            .filter(|it| Some(&it.top) == run.repository.as_ref())?;
        let own = wary_git(&checkout.top)
            .command("rev-parse --absolute-git-dir")
            .path()
            .ok()?;
        Some(Self {
            own: own.canonicalize().ok()?,
            top: checkout.top,
            common: checkout.common,
        })
    }
}

fn ends_of(store: &Store, span: &Span) -> Result<(Checkpoint, Checkpoint)> {
    let Some(end) = &span.end else {
        return Err(LaunchError::NoLastCheckpoint(span.start.clone()));
    };
    let find = |id: &String| match store.find(Some(id)) {
        Err(ai_sandbox_checkpoints::Error::NoSuchCheckpoint(_)) => Err(LaunchError::Unusable(
            "the run's checkpoints have been deleted for their age or for room, so its files cannot be taken back",
        )),
        found => Ok(found?),
    };
    Ok((find(&span.start)?, find(end)?))
}
