//! Commands that delete stashes.

use super::{CommitKind, Loss, LostCommit, RefChanges};
use crate::git::query::QueryError;
use crate::git::recovery::cutoff;
use crate::git::repo::{Repo, Result};
use crate::invocation::Invocation;
use crate::judge::{Answer, Harm};
use crate::text::line;

const STASH: &str = "refs/stash";
/// How many neighbours are kept with a dropped stash.
const MAX_SPARES: usize = 64;

pub(crate) fn all_stashes(repo: &Repo, invocation: &Invocation, refs: &RefChanges) -> Answer {
    let before = match invocation.command {
        "stash clear" if invocation.operands.is_empty() => Some(u64::MAX),
        "stash clear" => None,
        // Stashes are reflog entries, which only a date on the command line expires.
        "reflog expire" => {
            let reaches = invocation.on("all")
                || invocation
                    .operands
                    .iter()
                    .any(|name| name == STASH || name == "stash");
            let dates = ["expire", "expire-unreachable"]
                .into_iter()
                .filter_map(|option| invocation.value(option))
                .filter(|_| reaches);
            dates
                .map(|date| cutoff(repo, date))
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten()
                .max()
        }
        _ => refs.deletes(STASH)?.then_some(u64::MAX),
    };
    let Some(before) = before else {
        return Ok(None);
    };
    let lost: Vec<_> = list(repo)?
        .into_iter()
        .filter(|(time, _)| *time < before)
        .map(|(_, stash)| stash)
        .collect();
    Ok(match lost.len() {
        0 => None,
        1 => Some(
            Harm::would(format!("delete the stash \"{}\"", line(&lost[0].label)))
                .losing(Loss::of_commits(lost)),
        ),
        count => {
            Some(Harm::would(format!("delete {count} stashes")).losing(Loss::of_commits(lost)))
        }
    })
}

pub(crate) fn one_stash(repo: &Repo, invocation: &Invocation) -> Answer {
    let mut stashes: Vec<_> = list(repo)?.into_iter().map(|(_, stash)| stash).collect();
    let name = invocation
        .operand(0)
        .map_or("0".into(), |name| name.to_string_lossy());
    let position = match name.parse::<usize>() {
        Ok(position) => Some(position).filter(|position| *position < stashes.len()),
        Err(_) => repo
            .resolve(&*name)?
            .and_then(|id| stashes.iter().position(|stash| stash.id == id)),
    };
    let Some(position) = position else {
        return Ok(None);
    };
    // A drop that runs at the same time moves the next stash into this one's place.
    let mut lost = stashes.split_off(position);
    lost.truncate(1 + MAX_SPARES);
    lost.iter_mut()
        .skip(1)
        .for_each(|stash| stash.kind = CommitKind::Spare);
    Ok(Some(
        Harm::would(format!("delete the stash \"{}\"", line(&lost[0].label)))
            .losing(Loss::of_commits(lost)),
    ))
}

/// Newest first, each with the time that it was made.
fn list(repo: &Repo) -> Result<Vec<(u64, LostCommit)>> {
    let query = repo.git("log -g --no-show-signature --date=unix")?;
    let lines = match query.args(["--format=%H %gd %gs", STASH, "--"]).lines() {
        Err(QueryError::Failed { .. }) if repo.resolve(STASH)?.is_none() => Vec::new(),
        lines => lines?,
    };
    let parse = |line: &String| {
        let (id, rest) = line.split_once(' ')?;
        let (time, label) = rest.split_once("@{")?.1.split_once('}')?;
        Some((
            time.parse().ok()?,
            LostCommit {
                id: id.to_owned(),
                kind: CommitKind::Stash,
                label: label.trim().to_owned(),
            },
        ))
    };
    lines
        .iter()
        .map(parse)
        .collect::<Option<_>>()
        .ok_or(QueryError::Garbled("log"))
}
