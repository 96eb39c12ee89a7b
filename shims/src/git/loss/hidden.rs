//! Work that git leaves out when it stashes, and then overwrites all the same.

use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Answer, Invocation, Response};

use super::copies::{SurvivingCopies, Version};
use super::{disk, everything, filters, harm_of_files};
use crate::git::porcelain::{self, GITLINK};
use crate::git::repo::{Repo, Result};

/// A stash ends in a hard reset, which also reverts assume-unchanged files and what a filter leaves out.
/// So does an autostash, and a merge that fails undoes itself in the same way.
pub(crate) fn hidden_edits(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Answer {
    let is_stash = invocation.command.starts_with("stash");
    let loss = unseen(repo, invocation)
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
    let harm = harm_of_files(
        loss,
        "put at risk work that no stash holds, in",
        repo.top()?.unwrap_or(Path::new("")),
    );
    Ok(harm.map(|harm| harm.answered_by(response)))
}

fn unseen(repo: &Repo, invocation: &Invocation) -> Result<Loss> {
    let takes_untracked = invocation.any_on(&["include-untracked", "all"]);
    // `K` marks an untracked file where a tracked one was, or the reverse.
    let killed = if invocation.command.starts_with("stash") && !takes_untracked {
        " --killed"
    } else {
        ""
    };
    let listing = repo
        .git_on(
            &format!("ls-files -v -s -z --full-name --cached{killed}"),
            &[],
        )?
        .start()?;
    let (mut paths, mut touched, mut submodules) = (Vec::new(), Vec::new(), Vec::new());
    if filters::any(repo)? {
        touched = repo
            .git("diff-index --name-only --no-relative -z HEAD --")?
            .paths()?;
        if takes_untracked {
            let ignored = if invocation.on("all") {
                ""
            } else {
                " --exclude-standard"
            };
            touched.extend(
                repo.git_on(&format!("ls-files --others -z --full-name{ignored}"), &[])?
                    .paths()?,
            );
        }
    }
    listing.records(|record| match record {
        [b'K', b' ', path @ ..] => paths.push(porcelain::path(path)),
        [b'H' | b'S', b' ', b'1', b'0' | b'2', ..] => {}
        _ => match porcelain::fields(record, b'\t') {
            Some(([_, GITLINK, _, _], path)) => submodules.push(path),
            Some((["h", ..], path)) => paths.push(path),
            _ => {}
        },
    })?;
    let Some(top) = (if paths.is_empty() && touched.is_empty() && submodules.is_empty() {
        None
    } else {
        repo.top()?
    }) else {
        return Ok(Loss::default());
    };
    // A file in the place of a submodule.
    paths.extend(
        submodules
            .into_iter()
            .filter(|path| !disk::is_folder(&top.join(path))),
    );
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
