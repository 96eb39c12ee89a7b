//! Commands that delete stashes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use ai_sandbox_evaluate::loss::{CommitKind, Loss, LostCommit};
use ai_sandbox_evaluate::{Answer, Harm, Invocation, Response};
use ai_sandbox_git::{GitError, Repo, Result, parse_id};
use ai_sandbox_support::message::line;
use bstr::ByteSlice;

use super::branches::RefChanges;
use super::ref_changes::{NewValue, STASH};
use crate::git::recovery::cutoff;

/// How many neighbours are kept with a dropped stash.
const MAX_SPARES: usize = 64;

pub(crate) fn all_stashes(repo: &Repo, invocation: &Invocation, refs: &RefChanges) -> Answer {
    let (before, response) = match invocation.command {
        "stash clear" if invocation.operands.is_empty() => (u64::MAX, Response::AsRuled),
        "stash clear" => return Ok(None),
        "reflog expire" => match expiry(repo, invocation)? {
            Some(time) => (time, Response::AsRuled),
            None => return Ok(None),
        },
        _ => match refs.target_of(STASH)? {
            Some(NewValue::Deleted) => (u64::MAX, Response::AsRuled),
            Some(NewValue::Unknown) => (u64::MAX, Response::Save),
            Some(NewValue::Commit(_)) | None => return Ok(None),
        },
    };
    let lost = list(repo)?.into_iter().filter(|(time, _)| *time < before);
    let lost = lost.map(|(_, stash)| stash).collect();
    Ok(harm(lost).map(|harm| harm.answered_by(response)))
}

/// The time before which `git reflog expire` deletes stashes. Only a date on the command line does that.
fn expiry(repo: &Repo, invocation: &Invocation) -> Result<Option<u64>> {
    let names_the_stash = |name: &OsString| name == STASH || name == "stash";
    let mut latest = None;
    if invocation.on("all") || invocation.operands.iter().any(names_the_stash) {
        for option in ["expire", "expire-unreachable"] {
            if let Some(date) = invocation.value(option) {
                latest = latest.max(Some(cutoff(repo, date)?));
            }
        }
    }
    Ok(latest)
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
    for neighbour in lost.iter_mut().skip(1) {
        neighbour.kind = CommitKind::Spare;
    }
    Ok(harm(lost))
}

fn harm(lost: Vec<LostCommit>) -> Option<Harm> {
    let stashes = lost.iter().filter(|stash| stash.kind == CommitKind::Stash);
    let first = line(OsStr::from_bytes(&lost.first()?.label));
    let effect = match stashes.count() {
        0 | 1 => format!("delete the stash \"{first}\""),
        count => format!("delete {count} stashes"),
    };
    Some(Harm::would(effect).losing(Loss::of_commits(lost)))
}

/// The stashes, newest first, each with the time that it was made.
fn list(repo: &Repo) -> Result<Vec<(u64, LostCommit)>> {
    let query = repo.git("log -g --no-show-signature --date=unix");
    let listing = match query.args(["--format=%H %gd %gs", STASH, "--"]).output() {
        Err(_) if repo.resolve(STASH)?.is_none() => Vec::new(),
        listing => listing?,
    };
    let parse = |line: &[u8]| {
        let (id, rest) = line.split_once_str(" ")?;
        let (time, label) = rest.split_once_str("@{")?.1.split_once_str("}")?;
        let stash = LostCommit::new(parse_id(id)?, CommitKind::Stash, label.trim_ascii());
        Some((time.to_str().ok()?.parse().ok()?, stash))
    };
    let stashes: Option<_> = listing.lines().map(parse).collect();
    stashes.ok_or_else(|| GitError::garbled("log"))
}
