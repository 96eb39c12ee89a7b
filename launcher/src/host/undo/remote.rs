//! The part of an undo that is on a forge: the refs that a run has pushed, and the pull requests and issues that it has opened.

use std::collections::BTreeMap;
use std::io;

use ai_sandbox_denylist::Target;
use ai_sandbox_gateway::{Embedded, ItemState};
use ai_sandbox_git::{HashKind, ObjectId, parse_id};
use ai_sandbox_support::message::{line, word};

use super::{Plan, refs};
use crate::config::Name;
use crate::git::wary_git;
use crate::host::errand::Errand;
use crate::host::runs::activity::{Item, Push};
use crate::host::runs::wording::{cut, short_ref, some_words};
use crate::host::runs::{Recording, RunRecord};
use crate::{LaunchError, Result, print, say};

pub(super) struct Remote<'a> {
    run: &'a RunRecord,
    errand: Errand,
    /// Each pull request or issue, with the state that it is to have.
    items: Vec<(&'a Item, ItemState)>,
    moves: Vec<Move<'a>>,
}

/// The updates of one ref on a forge, in order.
struct History<'a> {
    /// The URL that they were sent to.
    url: &'a str,
    updates: Vec<&'a Target>,
}

struct Move<'a> {
    url: &'a str,
    /// The ref, with its id now as the old one.
    target: Target,
    hash: HashKind,
}

/// Adds to the plan what an undo without `--remote` leaves on the remote.
pub(super) fn name_what_remains(run: &RunRecord, plan: &mut Plan) {
    let refs = histories(run)
        .into_values()
        .filter_map(|it| Some(place(it.updates.last()?)));
    let items = run
        .activity
        .opened
        .iter()
        .chain(&run.activity.closed)
        .map(name_of);
    let remaining = Vec::from_iter(refs.chain(items));
    let hint = format!("`ai-sandbox undo {} --remote` takes it back", run.id);
    plan.left
        .extend(remaining.iter().map(|it| format!("{it}; {hint}")));
    name_other_writes(run, plan);
}

fn name_other_writes(run: &RunRecord, plan: &mut Plan) {
    if run.undoes.is_none() {
        let write = |words: &Vec<String>| {
            format!(
                "what `{}` has done, which cannot be taken back",
                some_words(words)
            )
        };
        plan.left.extend(run.activity.writes.iter().map(write));
    }
}

impl<'a> Remote<'a> {
    /// Asks the forges, and adds to the plan what is to be done there. Returns `None` if that is nothing.
    pub fn plan(run: &'a RunRecord, id: &Name, plan: &mut Plan) -> Result<Option<Self>> {
        let (histories, activity) = (histories(run), &run.activity);
        if histories.is_empty() && activity.opened.is_empty() && activity.closed.is_empty() {
            name_other_writes(run, plan);
            return Ok(None);
        }
        let errand = Errand::start(run, id)?;
        let (mut items, mut moves) = (Vec::new(), Vec::new());
        let to_close = activity.opened.iter().map(|it| (it, ItemState::Closed));
        for (item, wanted) in to_close.chain(activity.closed.iter().map(|it| (it, ItemState::Open)))
        {
            match errand.with(|gateway| gateway.state_of(&item.via, &item.opened)) {
                Ok(ItemState::Merged) => plan
                    .left
                    .push(format!("{}, which has been merged", name_of(item))),
                Ok(state) if state == wanted => {}
                Ok(_) => items.push((item, wanted)),
                Err(error) => return Err(unanswered(&name_of(item), &error)),
            }
        }
        for history in histories.into_values() {
            moves.extend(errand.with(|gateway| history.way_back(gateway, plan))?);
        }
        name_other_writes(run, plan);
        let remote = Self {
            run,
            errand,
            items,
            moves,
        };
        let steps = Vec::from_iter(
            remote
                .items
                .iter()
                .map(describe)
                .chain(remote.moves.iter().map(Move::describe)),
        );
        let has_steps = !steps.is_empty();
        plan.add("On the remote, with your own login, it will:", steps);
        Ok(has_steps.then_some(remote))
    }

    /// Takes each step, even after one has failed, and notes in the undo's own record what was done.
    pub fn carry_out(&self, recording: &mut Recording) -> Result<()> {
        let (mut failures, mut changed) = (0, Vec::new());
        let mut has_succeeded = |step: String, outcome: io::Result<()>| {
            if let Err(error) = &outcome {
                say(format_args!(
                    "could not {step}: {}",
                    line(error.to_string())
                ));
                failures += 1;
            }
            outcome.is_ok()
        };
        // A forge closes a pull request whose branch goes, and cannot open one whose branch is gone.
        for state in [ItemState::Closed, ItemState::Open] {
            if state == ItemState::Open {
                for step in &self.moves {
                    has_succeeded(
                        step.describe(),
                        self.errand.with(|gateway| self.move_ref(gateway, step)),
                    );
                }
            }
            for step @ (item, _) in self.items.iter().filter(|(_, wanted)| *wanted == state) {
                let outcome = self
                    .errand
                    .with(|gateway| gateway.set_state(&item.via, &item.opened, state));
                if has_succeeded(describe(step), outcome) {
                    changed.push(((*item).clone(), state));
                }
            }
        }
        let activity = &mut recording.record.activity;
        *activity = self.errand.activity()?;
        activity.writes.clear();
        for (item, state) in changed {
            match state {
                ItemState::Open => activity.opened.push(item),
                ItemState::Closed | ItemState::Merged => activity.closed.push(item),
            }
        }
        match failures {
            0 => Ok(()),
            count => Err(LaunchError::NotTakenBack(count)),
        }
    }

    /// Moves a ref. Commits that this machine lacks are first kept on the forge, since they would be nowhere else.
    fn move_ref(&self, gateway: &Embedded, step: &Move) -> io::Result<()> {
        if let Some(tip) = step.target.old.as_ref().and_then(parse_id)
            && !self.is_kept_here(tip)
        {
            let name = gateway.keep(step.url, tip)?;
            let _ = print(format_args!(
                "Only the forge has the commits of {}, so they are kept there as {name}.",
                place(&step.target)
            ));
        }
        gateway.move_ref(step.url, step.target.clone(), step.hash)
    }

    /// Whether a ref of the user's repository leads to a commit.
    fn is_kept_here(&self, commit: ObjectId) -> bool {
        let Some(top) = &self.run.repository else {
            return false;
        };
        // The next fetch would take away a ref that only mirrors the remote's.
        let holders = wary_git(top)
            .command("for-each-ref --count=1 --contains")
            .arg(commit.to_string());
        let lasting = [
            "refs/heads",
            "refs/tags",
            "refs/before-undo",
            "refs/remotes/sandbox",
        ];
        holders
            .args(lasting)
            .output()
            .is_ok_and(|listing| !listing.is_empty())
    }
}

/// What the run has pushed or may have, by repository and ref.
fn histories(run: &RunRecord) -> BTreeMap<(Option<&String>, &String), History<'_>> {
    let mut histories = BTreeMap::new();
    for Push { url, targets } in run.activity.pushes.iter().chain(&run.activity.unanswered) {
        for (name, target) in targets
            .iter()
            .filter_map(|it| Some((it.reference.as_ref()?, it)))
        {
            let history = histories
                .entry((target.repository.as_ref(), name))
                .or_insert(History {
                    url,
                    updates: Vec::new(),
                });
            history.updates.push(target);
        }
    }
    histories
}

impl<'a> History<'a> {
    /// The move that takes back the run's updates since anyone else has written the ref. `None` if none is to be made.
    fn way_back(&self, gateway: &Embedded, plan: &mut Plan) -> Result<Option<Move<'a>>> {
        let (Some(first), Some(last)) = (self.updates.first(), self.updates.last()) else {
            return Ok(None);
        };
        let id = last.new.as_ref().or(last.old.as_ref()).and_then(parse_id);
        let (Some(name), Some(hash)) = (&last.reference, id.map(|id| id.kind())) else {
            return Ok(None);
        };
        let tip = gateway
            .tip(self.url, name, hash)
            .map_err(|error| unanswered(&place(last), &error))?;
        let now = tip.map(|id| id.to_string());
        if now == first.old {
            return Ok(None);
        }
        let Some(before) = start_of_chain(&self.updates, &now) else {
            let why = if now.is_some() {
                "has moved on"
            } else {
                "has been deleted"
            };
            plan.left
                .push(format!("{}, which {why} since the run", place(last)));
            return Ok(None);
        };
        if before != first.old {
            plan.left.push(format!(
                "the run's earlier pushes to {}, on which someone else has built",
                place(last)
            ));
        }
        let target = Target {
            old: now,
            new: before,
            ..(*last).clone()
        };
        Ok(Some(Move {
            url: self.url,
            target,
            hash,
        })
        .filter(|it| it.target.old != it.target.new))
    }
}

/// The id that a ref had before the unbroken series of updates that has left it at `now`. `None` if the last one has not.
fn start_of_chain(updates: &[&Target], now: &Option<String>) -> Option<Option<String>> {
    let mut latest_first = updates.iter().rev().peekable();
    let mut before = &latest_first.find(|update| update.new == *now)?.old;
    while let Some(update) = latest_first.next_if(|update| update.new == *before) {
        before = &update.old;
    }
    Some(before.clone())
}

impl Move<'_> {
    fn describe(&self) -> String {
        let Target {
            reference,
            repository,
            old,
            new,
            ..
        } = &self.target;
        let step = refs::describe(
            reference.as_deref().unwrap_or_default(),
            old.as_deref(),
            new.as_deref(),
        );
        format!(
            "{step}, on {}",
            word(repository.as_deref().unwrap_or_default())
        )
    }
}

fn describe((item, wanted): &(&Item, ItemState)) -> String {
    match wanted {
        ItemState::Open => format!("reopen {}", name_of(item)),
        ItemState::Closed | ItemState::Merged => format!("close {}", name_of(item)),
    }
}

fn name_of(item: &Item) -> String {
    format!("the {} {}", item.noun(), cut(line(&item.opened.url)))
}

/// A ref with its repository, in words.
fn place(target: &Target) -> String {
    let [name, repository] =
        [&target.reference, &target.repository].map(|it| it.as_deref().unwrap_or_default());
    format!("{} on {}", word(short_ref(name)), word(repository))
}

fn unanswered(subject: &str, error: &io::Error) -> LaunchError {
    LaunchError::Unanswered {
        subject: subject.to_owned(),
        cause: error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each update is two letters, and `-` stands for no ref.
    fn start(updates: &str, now: char) -> Option<Option<String>> {
        let id = |letter: char| Some(letter.to_string()).filter(|it| it != "-");
        let target = |pair: &str| Target {
            old: pair.chars().next().and_then(id),
            new: pair.chars().last().and_then(id),
            ..Target::default()
        };
        let targets = Vec::from_iter(updates.split(' ').map(target));
        start_of_chain(&Vec::from_iter(&targets), &id(now))
    }

    #[test]
    fn a_ref_goes_back_no_further_than_to_what_someone_else_has_pushed() {
        assert_eq!(start("-a ab bc", 'c'), Some(None));
        assert_eq!(start("-a xb bc", 'c'), Some(Some("x".into())));
        assert_eq!(start("a-", '-'), Some(Some("a".into())));
        assert_eq!(start("-a ab", 'x'), None);
        assert_eq!(start("-a ab", '-'), None);
    }
}
