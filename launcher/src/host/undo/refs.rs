//! Puts back each ref of the user's repository that is still where a run has left it.

use std::path::Path;

use ai_sandbox_git::GitError;
use ai_sandbox_support::message::word;

use crate::git::wary_git;
use crate::host::runs::RunRecord;
use crate::host::runs::record::{Commit, Head, MovedRef, Refs};
use crate::host::runs::refs::DETACHED;
use crate::host::runs::wording::{short_id, short_ref};
use crate::{LaunchError, Result};

/// The folder of the refs that keep the commits which an undo takes off a branch.
const KEPT: &str = "refs/before-undo";

#[derive(Default)]
pub(super) struct RefPlan {
    /// Each ref with its id now, and the one that it is to have.
    moves: Vec<MovedRef>,
    /// `HEAD` now and as it is to be, if the run's working tree is where the run has left it.
    head: Option<(Head, Head)>,
    /// Whether that is so, and the index therefore goes back too.
    pub moves_this_worktree: bool,
    /// The stashes to bring back, the oldest first.
    stashes: Vec<Commit>,
    pub left: Vec<String>,
}

impl RefPlan {
    pub fn new(run: &RunRecord, top: &Path) -> Self {
        let mut plan = Self::default();
        let Ok(now) = Refs::read(top) else {
            plan.left
                .push("the branches, which git cannot list".to_owned());
            return plan;
        };
        let ends = run
            .head
            .clone()
            .filter(|(before, after)| *after == now.head && can_return(run, before, &now));
        plan.moves_this_worktree = ends.is_some();
        plan.head = ends.map(|(before, after)| (after, before));
        for moved in run.refs.iter().filter(|it| it.name != DETACHED) {
            let (name, present) = (&moved.name, now.ids.get(&moved.name));
            let is_checked_out = now.elsewhere.contains(name)
                || (now.within.contains(name) && !moved.is_in_worktree)
                || (now.head.branch.as_ref() == Some(name) && plan.head.is_none());
            if present == moved.old.as_ref() {
                continue;
            } else if present != moved.new.as_ref() {
                plan.left.push(format!(
                    "{}, which has moved on since the run",
                    word(short_ref(name))
                ));
            } else if is_checked_out {
                plan.left
                    .push(format!("{}, which is checked out", word(short_ref(name))));
            } else {
                plan.moves.push(MovedRef {
                    name: name.clone(),
                    old: moved.new.clone(),
                    new: moved.old.clone(),
                    ..MovedRef::default()
                });
            }
        }
        let is_gone = |stash: &&Commit| now.stashes.iter().all(|it| it.id != stash.id);
        plan.stashes = run
            .dropped_stashes
            .iter()
            .rev()
            .filter(is_gone)
            .cloned()
            .collect();
        plan
    }

    /// A line for each step.
    pub fn steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        match &self.head {
            Some((
                now,
                Head {
                    branch: Some(branch),
                    ..
                },
            )) if now.branch.as_ref() != Some(branch) => {
                steps.push(format!("switch back to {}", word(short_ref(branch))));
            }
            Some((
                now,
                wanted @ Head {
                    branch: None,
                    commit: Some(id),
                },
            )) if now != wanted => {
                steps.push(format!("switch back to {}", short_id(id)));
            }
            _ => {}
        }
        steps.extend(
            self.moves
                .iter()
                .map(|it| describe(&it.name, it.old.as_deref(), it.new.as_deref())),
        );
        let bring_back = |it: &Commit| format!("bring back the stash {}", word(&it.subject));
        steps.extend(self.stashes.iter().map(bring_back));
        steps
    }

    /// Moves the refs, and notes that in the undo's own record. git refuses to move one that has moved meanwhile.
    pub fn carry_out(&self, top: &Path, record: &mut RunRecord) -> Result<()> {
        let git = wary_git(top);
        let message = format!(
            "ai-sandbox undo {}",
            record.undoes.as_deref().unwrap_or_default()
        );
        let update = |commands: String| -> Result<(), GitError> {
            match commands.is_empty() {
                true => Ok(()),
                false => git
                    .command("update-ref --no-deref --stdin -m")
                    .arg(&message)
                    .input(commands)
                    .run(),
            }
        };
        let failed = LaunchError::git("put back the branches");
        update(self.keeping(&record.id)).map_err(&failed)?;
        // A ref cannot be made while another that has a part of its name is still there, so the deletions come first.
        for deletes in [true, false] {
            let moves = Vec::from_iter(
                self.moves
                    .iter()
                    .filter(|it| it.new.is_none() == deletes)
                    .cloned(),
            );
            update(moves.iter().map(command).collect()).map_err(&failed)?;
            record.refs.extend(moves);
        }
        match &self.head {
            Some((
                now,
                Head {
                    branch: Some(branch),
                    ..
                },
            )) if now.branch.as_ref() != Some(branch) => {
                git.command("symbolic-ref -m")
                    .args([&message, "HEAD", branch])
                    .run()
                    .map_err(&failed)?;
            }
            Some((
                now,
                wanted @ Head {
                    branch: None,
                    commit: Some(id),
                },
            )) if now != wanted => {
                update(format!("update HEAD {id}\n")).map_err(&failed)?;
            }
            _ => {}
        }
        record.head.clone_from(&self.head);
        for Commit { id, subject } in &self.stashes {
            let store =
                git.command("update-ref --create-reflog -m")
                    .args([subject, "refs/stash", id]);
            store
                .run()
                .map_err(LaunchError::git("bring back a stash"))?;
        }
        Ok(())
    }

    /// The commands that give each commit which is about to lose its ref another one.
    fn keeping(&self, undo: &str) -> String {
        let mut tips = Vec::from_iter(
            self.moves
                .iter()
                .map(|it| (it.name.trim_start_matches("refs/"), &it.old)),
        );
        if let Some((now @ Head { branch: None, .. }, wanted)) = &self.head
            && now != wanted
        {
            tips.push((DETACHED, &now.commit));
        }
        let keep = |(name, id): (&str, &Option<String>)| {
            Some(format!("create {KEPT}/{undo}/{name} {}\n", id.as_ref()?))
        };
        tips.into_iter().filter_map(keep).collect()
    }
}

/// Whether `HEAD` can be as it was before the run. Its branch then has to be at the same commit, and free.
fn can_return(run: &RunRecord, before: &Head, now: &Refs) -> bool {
    let Some(branch) = &before.branch else {
        return before.commit.is_some();
    };
    let present = now.ids.get(branch);
    let goes_back = run
        .refs
        .iter()
        .any(|it| it.name == *branch && it.new.as_ref() == present);
    (present == before.commit.as_ref() || goes_back) && !now.elsewhere.contains(branch)
}

/// The line for `update-ref --stdin` that moves a ref only from the id that it has had.
fn command(moved: &MovedRef) -> String {
    match (&moved.name, &moved.old, &moved.new) {
        (name, Some(old), Some(new)) => format!("update {name} {new} {old}\n"),
        (name, Some(old), None) => format!("delete {name} {old}\n"),
        (name, None, Some(new)) => format!("create {name} {new}\n"),
        (_, None, None) => String::new(),
    }
}

/// The move of a ref from one id to another, in words.
pub(super) fn describe(name: &str, from: Option<&str>, to: Option<&str>) -> String {
    let name = word(short_ref(name));
    match (from.map(short_id), to.map(short_id)) {
        (Some(from), Some(to)) => format!("move {name} from {from} back to {to}"),
        (Some(from), None) => format!("delete {name}, which is at {from}"),
        (None, to) => format!("bring back {name} at {}", to.unwrap_or_default()),
    }
}
