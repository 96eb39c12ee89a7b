//! Commands that delete stashes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ai_sandbox_evaluate::loss::{CommitKind, Loss, LostCommit};
use ai_sandbox_evaluate::{Answer, Harm, Invocation, Response};
use ai_sandbox_support::message::line;
use bstr::ByteSlice;

use super::branches::RefChanges;
use super::ref_changes::{NewValue, STASH};
use crate::git::query::QueryError;
use crate::git::recovery::cutoff;
use crate::git::repo::{Repo, Result};

/// How many neighbours are kept with a dropped stash.
const MAX_SPARES: usize = 64;

pub(crate) fn all_stashes(repo: &Repo, invocation: &Invocation, refs: &RefChanges) -> Answer {
    let (before, response) = match invocation.command {
        "stash clear" => (
            invocation.operands.is_empty().then_some(u64::MAX),
            Response::AsRuled,
        ),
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
            (
                dates
                    .map(|date| cutoff(repo, date))
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .max(),
                Response::AsRuled,
            )
        }
        _ => match refs.target_of(STASH)? {
            Some(NewValue::Deleted) => (Some(u64::MAX), Response::AsRuled),
            Some(NewValue::Unknown) => (Some(u64::MAX), Response::Save),
            Some(NewValue::Commit(_)) | None => (None, Response::AsRuled),
        },
    };
    let Some(before) = before else {
        return Ok(None);
    };
    let lost = list(repo)?
        .into_iter()
        .filter(|(time, _)| *time < before)
        .map(|(_, stash)| stash);
    Ok(harm(lost.collect()).map(|harm| harm.answered_by(response)))
}

pub(crate) fn one_stash(repo: &Repo, invocation: &Invocation) -> Answer {
    let stashes = list(repo)?.into_iter().map(|(_, stash)| stash);
    let name = invocation
        .operand(0)
        .map_or("0".into(), OsStr::to_string_lossy);
    let number = name
        .trim_start_matches("refs/")
        .strip_prefix("stash@{")
        .and_then(|rest| rest.strip_suffix('}'))
        .unwrap_or(&name);
    // git reads a large number as a time. That, like a date, could mean any of them.
    let Some(position) = number.parse::<u16>().ok().map(usize::from) else {
        return Ok(harm(stashes.collect()));
    };
    // A drop that runs at the same time moves the next stash into this one's place.
    let mut lost: Vec<_> = stashes.skip(position).take(1 + MAX_SPARES).collect();
    lost.iter_mut()
        .skip(1)
        .for_each(|stash| stash.kind = CommitKind::Spare);
    Ok(harm(lost))
}

fn harm(lost: Vec<LostCommit>) -> Option<Harm> {
    let effect = match lost
        .iter()
        .filter(|stash| stash.kind == CommitKind::Stash)
        .count()
    {
        0 | 1 => format!(
            "delete the stash \"{}\"",
            line(OsStr::from_bytes(&lost.first()?.label))
        ),
        count => format!("delete {count} stashes"),
    };
    Some(Harm::would(effect).losing(Loss::of_commits(lost)))
}

/// Newest first, each with the time that it was made.
fn list(repo: &Repo) -> Result<Vec<(u64, LostCommit)>> {
    let query = repo.git("log -g --no-show-signature --date=unix")?;
    let listing = match query.args(["--format=%H %gd %gs", STASH, "--"]).output() {
        Err(_) if repo.resolve(STASH)?.is_none() => Vec::new(),
        listing => listing?,
    };
    let parse = |line: &[u8]| {
        let (id, rest) = line.split_once_str(" ")?;
        let (time, label) = rest.split_once_str("@{")?.1.split_once_str("}")?;
        let stash = LostCommit {
            id: id.to_str().ok()?.to_owned(),
            kind: CommitKind::Stash,
            label: label.trim_ascii().into(),
        };
        Some((time.to_str().ok()?.parse().ok()?, stash))
    };
    listing
        .lines()
        .map(parse)
        .collect::<Option<_>>()
        .ok_or(QueryError::Garbled("log"))
}
