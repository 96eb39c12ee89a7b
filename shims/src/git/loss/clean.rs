//! What `git clean` would delete. git's own dry run says, since that can be more than the pathspec suggests.

use std::iter;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::Invocation;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_git::copies::SurvivingCopies;
use ai_sandbox_git::repo::normalise;
use ai_sandbox_git::{GitError, Repo, Result, disk, porcelain};
use bstr::ByteSlice;

use super::everything::{self, Nested};
use super::{ignored, scope};

const WOULD_REMOVE: &[u8] = b"Would remove ";

pub(super) fn loss(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Result<Loss> {
    let uses = invocation.options.iter().filter(|it| it.name == "force");
    let forces = uses.rev().take_while(|given| given.on).count();
    let requires_force = || {
        repo.config()
            .is_ok_and(|config| config.flag("clean.requireforce") != Some(false))
    };
    if forces == 0 && !invocation.on("interactive") && requires_force() {
        return Ok(Loss::default());
    }
    // With a second force, git also deletes other repositories.
    let nested = if forces > 1 {
        Nested::Removed
    } else {
        Nested::Spared
    };
    listed(repo, policy, invocation, forces).or_else(|_| {
        let reach = scope::reach(repo, &invocation.operands)?;
        everything::within(repo, policy, &reach, nested)
    })
}

fn listed(repo: &Repo, policy: &Policy, invocation: &Invocation, forces: usize) -> Result<Loss> {
    let is_sparse = invocation.command != "clean";
    let mut query = repo.git_as_given(invocation.command).arg("--dry-run");
    query = query.args(iter::repeat_n("-f", forces));
    for flag in ["d", "x", "X"] {
        if invocation.on(flag) {
            query = query.arg(format!("-{flag}"));
        }
    }
    for pattern in invocation.values("exclude") {
        query = query.arg("-e").arg(pattern);
    }
    if !is_sparse {
        query = query.arg("--");
    }
    let (listing, mut files) = (query.args(&invocation.operands).output()?, Vec::new());
    if !listing.contains_str(WOULD_REMOVE) {
        return Ok(Loss::default());
    }
    let Some(top) = repo.top()? else {
        return Ok(Loss::default());
    };
    let here = if is_sparse {
        top.to_owned()
    } else {
        repo.pathspec_base(top)
    };
    let garbled = || GitError::garbled("clean");
    for line in listing.split_str("\n") {
        if let Some(name) = line.strip_prefix(WOULD_REMOVE) {
            let path = normalise(&here.join(porcelain::unquote(name).ok_or_else(garbled)?));
            files.extend(disk::below(
                top,
                path.strip_prefix(top).map_err(|_| garbled())?,
            ));
        }
    }
    let work = ignored::without_rebuildable(repo, policy, top, files);
    Ok(SurvivingCopies::default().loss(repo, top, work))
}
