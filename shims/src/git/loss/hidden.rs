//! Work that git leaves out when it stashes, and then overwrites all the same.

use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Answer, Invocation, Response};
use ai_sandbox_git::copies::SurvivingCopies;
use ai_sandbox_git::porcelain::{self, GITLINK};
use ai_sandbox_git::{Repo, Result, disk, filters};

use super::{everything, harm_of_files};

/// A stash ends in a hard reset, which also reverts assume-unchanged files and what a filter leaves out.
/// So does an autostash, and a merge that fails undoes itself in the same way.
pub(crate) fn hidden_edits(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Answer {
    let loss = unseen(repo, invocation).or_else(|_| everything::in_whole_tree(repo, policy))?;
    if loss.is_empty() {
        return Ok(None);
    }
    // In a clean tree nothing is stashed, and a merge seldom fails.
    let status = || repo.git("status --porcelain --no-branch -unormal").output();
    let response = if !is_stash(invocation) && status().is_ok_and(|changes| changes.is_empty()) {
        Response::SaveQuietly
    } else {
        Response::AsRuled
    };
    let top = repo.top()?.unwrap_or(Path::new(""));
    let harm = harm_of_files(loss, "put at risk work that no stash holds, in", top);
    Ok(harm.map(|harm| harm.answered_by(response)))
}

fn is_stash(invocation: &Invocation) -> bool {
    invocation.command.starts_with("stash")
}

fn unseen(repo: &Repo, invocation: &Invocation) -> Result<Loss> {
    let takes_untracked = invocation.any_on(&["include-untracked", "all"]);
    let mut listing = String::from("ls-files -v -s -z --full-name --cached");
    if is_stash(invocation) && !takes_untracked {
        // `K` then marks an untracked file where a tracked one was, or the reverse.
        listing += " --killed";
    }
    let listing = repo.git_on(&listing, &[]).start()?;
    let (mut paths, mut touched, mut submodules) = (Vec::new(), Vec::<PathBuf>::new(), Vec::new());
    if filters::any(repo)? {
        let changed = "diff-index --name-only --no-relative -z HEAD --";
        touched = repo.git(changed).paths()?;
        if takes_untracked {
            let mut untracked = String::from("ls-files --others -z --full-name");
            if !invocation.on("all") {
                untracked += " --exclude-standard";
            }
            touched.extend(repo.git_on(&untracked, &[]).paths()?);
        }
    }
    listing.records(|record| match record {
        [b'K', b' ', path @ ..] => paths.push(porcelain::path(path)),
        [b'H' | b'S', b' ', b'1', b'0' | b'2', ..] => {}
        _ => match porcelain::flagged_entry(record) {
            Some((_, GITLINK, path)) => submodules.push(path),
            Some(("h", _, path)) => paths.push(path),
            _ => {}
        },
    })?;
    if paths.is_empty() && touched.is_empty() && submodules.is_empty() {
        return Ok(Loss::default());
    }
    let Some(top) = repo.top()? else {
        return Ok(Loss::default());
    };
    // A file in the place of a submodule goes too.
    submodules.retain(|path| !disk::is_folder(&top.join(path)));
    paths.extend(submodules);
    paths.extend(filters::filtered(repo, top, touched)?);
    let copies = SurvivingCopies {
        index: true,
        ..SurvivingCopies::default()
    };
    Ok(copies.loss_of_files(repo, top, disk::in_the_way_of(top, paths)))
}
