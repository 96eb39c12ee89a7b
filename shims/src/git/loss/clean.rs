//! What `git clean` would delete. git's own dry run says, since that can be more than the pathspec suggests.

use std::iter;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::Invocation;
use ai_sandbox_evaluate::loss::Loss;
use bstr::ByteSlice;

use super::copies::{SurvivingCopies, Version};
use super::{disk, everything, ignored, scope};
use crate::git::porcelain;
use crate::git::query::QueryError;
use crate::git::repo::{Repo, Result, normalise};

pub(super) fn loss(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Result<Loss> {
    let uses = invocation
        .options
        .iter()
        .filter(|given| given.name == "force");
    let forces = uses.rev().take_while(|given| given.on).count();
    let requires_force = || {
        repo.config()
            .is_ok_and(|config| config.flag("clean.requireforce") != Some(false))
    };
    if forces == 0 && !invocation.on("interactive") && requires_force() {
        return Ok(Loss::default());
    }
    // With a second force, git also deletes other repositories.
    listed(repo, policy, invocation, forces).or_else(|_| {
        everything::uncommitted(
            repo,
            policy,
            &scope::reach(repo, &invocation.operands)?,
            forces > 1,
        )
    })
}

fn listed(repo: &Repo, policy: &Policy, invocation: &Invocation, forces: usize) -> Result<Loss> {
    let is_sparse = invocation.command != "clean";
    let flags = ["d", "x", "X"]
        .into_iter()
        .filter(|flag| invocation.on(flag))
        .map(|flag| format!("-{flag}"));
    let listing = repo
        .git_as_given(invocation.command)?
        .arg("--dry-run")
        .args(iter::repeat_n("-f", forces))
        .args(flags)
        .args(
            invocation
                .values("exclude")
                .flat_map(|pattern| ["-e".as_ref(), pattern]),
        )
        .args((!is_sparse).then_some("--"))
        .args(&invocation.operands)
        .output()?;
    let listed: Vec<_> = listing
        .split_str("\n")
        .filter_map(|line| line.strip_prefix(b"Would remove "))
        .collect();
    let Some(top) = (if listed.is_empty() { None } else { repo.top()? }) else {
        return Ok(Loss::default());
    };
    let here = if is_sparse {
        top.to_owned()
    } else {
        repo.pathspec_base(top)
    };
    let mut files = Vec::new();
    for name in listed {
        let path =
            normalise(&here.join(porcelain::unquote(name).ok_or(QueryError::Garbled("clean"))?));
        files.extend(disk::below(
            top,
            path.strip_prefix(top)
                .map_err(|_| QueryError::Garbled("clean"))?,
        ));
    }
    let versions = ignored::without_rebuildable(repo, policy, top, files)
        .into_iter()
        .map(Version::on_disk)
        .collect();
    Ok(Loss::of_files(
        top,
        SurvivingCopies::default().lost(repo, top, versions),
    ))
}
