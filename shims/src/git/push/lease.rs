//! What `--force-with-lease` would overwrite.
//!
//! A lease only checks that the remote's branch is where it was at the last fetch. So after a fetch it
//! is satisfied by a colleague's commits, which nobody here has looked at.

use std::collections::BTreeSet;

use ai_sandbox_evaluate::Invocation;
use ai_sandbox_git::repo::HEADS;
use ai_sandbox_git::{ObjectId, Repo, Result};

use super::plan::{Destination, Update};

/// The name of the value that the lease expects the remote's ref to have. `None` if no lease covers the
/// ref, or if it expects none, since git then overwrites nothing.
pub(super) fn expected(
    repo: &Repo,
    invocation: &Invocation,
    destination: &Destination,
    update: &Update,
) -> Result<Option<String>> {
    // A negation cancels the leases before it, and the first lease that names the ref counts.
    let options = invocation.options.iter().rev();
    let leases = options.filter(|given| given.name == "force-with-lease");
    let (mut is_covered, mut own_value) = (false, None);
    for given in leases.take_while(|given| given.on) {
        let Some(lease) = &given.value else {
            is_covered = true;
            continue;
        };
        let lease = lease.to_string_lossy();
        let mut parts = lease.splitn(2, ':');
        let name = parts.next().unwrap_or_default();
        if update.target == name || update.target.ends_with(&format!("/{name}")) {
            (is_covered, own_value) = (true, parts.next().map(str::to_owned));
        }
    }
    if own_value.is_some() || !is_covered {
        return Ok(own_value.filter(|value| !value.is_empty()));
    }
    Ok(tracked(repo, destination, update)?.map(|id| id.to_string()))
}

/// The value of the local ref that mirrors the updated one, by the remote's fetch refspecs.
pub(super) fn tracked(
    repo: &Repo,
    destination: &Destination,
    update: &Update,
) -> Result<Option<ObjectId>> {
    let local_name = |refspec: &str| {
        let (source, local) = refspec.trim_start_matches('+').split_once(':')?;
        let Some((start, end)) = source.split_once('*') else {
            return (source == update.target).then(|| local.to_owned());
        };
        let matched = update.target.strip_prefix(start)?.strip_suffix(end)?;
        Some(local.replacen('*', matched, 1))
    };
    for (remote, refspec) in repo.config()?.each("remote", "fetch") {
        if remote == destination.remote
            && let Some(name) = local_name(refspec)
        {
            return Ok(repo.find_ref(&name)?.map(|found| found.id));
        }
    }
    Ok(None)
}

/// Whether each commit that the update drops from `expected` has been on the local branch: the one that
/// is pushed, or the one with the name of the remote's.
pub(super) fn drops_only_held_commits(
    repo: &Repo,
    update: &Update,
    expected: &str,
) -> Result<bool> {
    let [Some(old), Some(new)] = repo.resolve_all([expected, &update.source])?[..] else {
        return Ok(false);
    };
    let pushed = match update.source.as_str() {
        "HEAD" | "@" => repo
            .current_branch()?
            .map_or("HEAD".into(), |branch| branch.name.to_string()),
        source => source.to_owned(),
    };
    let mut held = vec![new];
    let mut logs = Vec::new();
    for name in BTreeSet::from([pushed, update.target.clone()]) {
        if name == "HEAD" || (name.starts_with(HEADS) && repo.find_ref(&name)?.is_some()) {
            let walk = repo.git("rev-list --walk-reflogs");
            let values = walk.args([&name, "--"]).ids()?;
            logs.push((name, values.len()));
            held.extend(values);
        }
    }
    if repo
        .commits_only_in([old], held.iter().copied())?
        .is_empty()
    {
        return Ok(true);
    }
    // The entry that brought the commits may have expired, or never have been written.
    for (name, entries) in logs {
        held.extend(repo.values_before_updates(&name, entries)?);
    }
    Ok(repo.commits_only_in([old], held)?.is_empty())
}
