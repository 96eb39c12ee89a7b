//! Work that git leaves out when it stashes, and then overwrites all the same.

use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;

use super::copies::{SurvivingCopies, Version};
use super::{Loss, disk, everything, filters};
use crate::git::porcelain;
use crate::git::repo::{Repo, Result};
use crate::invocation::Invocation;
use crate::judge::{Answer, Response};

/// A stash ends in a hard reset, which also reverts assume-unchanged files and what a filter leaves out.
/// So does an autostash, and a merge that fails undoes itself in the same way.
pub(crate) fn hidden_edits(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Answer {
    let is_stash = invocation.command.starts_with("stash");
    let sees_untracked = !is_stash || invocation.any_on(&["include-untracked", "all"]);
    let loss = unseen(repo, sees_untracked)
        .or_else(|_| everything::uncommitted(repo, policy, &everything::whole_tree(), false))?;
    if loss.is_empty() {
        return Ok(None);
    }
    // In a clean tree nothing is stashed, and a merge seldom fails.
    let is_clean = || {
        repo.git("status --porcelain --no-branch -unormal")
            .and_then(|query| query.output())
            .is_ok_and(|status| status.is_empty())
    };
    let response = if !is_stash && is_clean() {
        Response::SaveQuietly
    } else {
        Response::AsRuled
    };
    let harm = loss.into_harm(
        "put at risk work that no stash holds, in",
        repo.top()?.unwrap_or(Path::new("")),
    );
    Ok(harm.map(|harm| harm.answered_by(response)))
}

fn unseen(repo: &Repo, sees_untracked: bool) -> Result<Loss> {
    // `K` marks an untracked file where a tracked one was, or the reverse.
    let listing = if sees_untracked {
        "ls-files -v -z --full-name --cached"
    } else {
        "ls-files -v -z --full-name --cached --killed"
    };
    let listing = repo.git_on(listing, &[])?.start()?;
    let (mut paths, mut touched) = (Vec::new(), Vec::<PathBuf>::new());
    if filters::any(repo)? {
        repo.git("diff-index --name-only --no-relative -z HEAD --")?
            .records(|path| touched.push(porcelain::path(path)))?;
    }
    listing.records(|record| {
        if let [b'h' | b'K', b' ', path @ ..] = record {
            paths.push(porcelain::path(path));
        }
    })?;
    let Some(top) = (if paths.is_empty() && touched.is_empty() {
        None
    } else {
        repo.top()?
    }) else {
        return Ok(Loss::default());
    };
    paths.extend(filters::filtered(
        repo,
        top,
        touched.iter().map(PathBuf::as_path),
    )?);
    let versions = paths
        .iter()
        .flat_map(|path| disk::in_the_way(top, path))
        .map(Version::on_disk)
        .collect();
    let copies = SurvivingCopies {
        index: true,
        ..SurvivingCopies::default()
    };
    Ok(Loss::of_files(top, copies.lost(repo, top, versions)))
}
