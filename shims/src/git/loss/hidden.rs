//! Edits that git has been told not to look at, and so leaves out when it stashes.

use super::Loss;
use super::files::{self, Threatened};
use crate::git::porcelain;
use crate::git::repo::Repo;
use crate::invocation::Invocation;
use crate::judge::{Answer, Harm};

/// A stash ends in a hard reset, which reverts assume-unchanged files too. A merge that fails
/// undoes itself in the same way.
pub(crate) fn hidden_edits(repo: &Repo, invocation: &Invocation) -> Answer {
    let mut paths = Vec::new();
    repo.git("--no-literal-pathspecs ls-files -v -z --full-name -- :/")?
        .start()?
        .records(|record| paths.extend(record.strip_prefix(b"h ").map(porcelain::path)))?;
    let Some(top) = (if paths.is_empty() { None } else { repo.top()? }) else {
        return Ok(None);
    };
    let present = paths.iter().flat_map(|path| files::in_the_way(top, path));
    let threatened = present.map(Threatened::on_disk).collect();
    let mut loss = Loss::default();
    loss.add(
        top.to_owned(),
        files::not_kept(repo, top, threatened, &[":0", "HEAD"])?,
    );
    let Some(harm) = loss.into_harm("put at risk the assume-unchanged edits in", top) else {
        return Ok(None);
    };
    // In a clean tree a merge seldom fails, so that save is made without a word.
    let status = repo.git("status --porcelain --no-branch -unormal")?;
    Ok(Some(Harm {
        is_precaution: invocation.command == "merge" && status.output()?.is_empty(),
        ..harm
    }))
}
