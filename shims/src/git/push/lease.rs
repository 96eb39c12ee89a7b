//! What `--force-with-lease` would overwrite.
//!
//! A lease only checks that the remote's branch is where it was at the last fetch. So after a fetch it
//! is satisfied by a colleague's commits, which nobody here has looked at.

use std::collections::BTreeSet;

use ai_sandbox_evaluate::Invocation;

use super::plan::{Destination, Update};
use crate::git::repo::{HEADS, Repo, Result};

/// The name of the value that the lease expects the remote's ref to have. `None` if no lease covers the
/// ref, or if it expects none, since git then overwrites nothing.
pub(super) fn expected(
    repo: &Repo,
    invocation: &Invocation,
    destination: &Destination,
    update: &Update,
) -> Result<Option<String>> {
    let leases = invocation
        .options
        .iter()
        .filter(|given| given.name == "force-with-lease");
    let mut leases: Vec<_> = leases
        .rev()
        .take_while(|given| given.on)
        .map(|given| given.value.as_ref().map(|value| value.to_string_lossy()))
        .collect();
    leases.reverse();
    let names_it =
        |name: &str| update.target == name || update.target.ends_with(&format!("/{name}"));
    let mut own = leases.iter().flatten().map(|lease| {
        lease
            .split_once(':')
            .map_or((&**lease, None), |(name, value)| (name, Some(value)))
    });
    match own.find(|(name, _)| names_it(name)) {
        Some((_, Some(value))) => Ok((!value.is_empty()).then(|| value.to_owned())),
        None if !leases.contains(&None) => Ok(None),
        _ => tracking_ref(repo, destination, update),
    }
}

/// The local ref that mirrors the updated one, by the remote's fetch refspecs.
pub(super) fn tracking_ref(
    repo: &Repo,
    destination: &Destination,
    update: &Update,
) -> Result<Option<String>> {
    let refspecs = repo
        .config()?
        .each("remote", "fetch")
        .filter(|(remote, _)| *remote == destination.remote);
    let mut names = refspecs.filter_map(|(_, refspec)| {
        let (source, local) = refspec.trim_start_matches('+').split_once(':')?;
        match source.split_once('*') {
            Some((start, end)) => Some(local.replacen(
                '*',
                update.target.strip_prefix(start)?.strip_suffix(end)?,
                1,
            )),
            None => (source == update.target).then(|| local.to_owned()),
        }
    });
    names.next().map_or(Ok(None), |name| {
        Ok(repo.find_ref(&name)?.map(|found| found.id.clone()))
    })
}

/// Whether each commit that the update drops from `expected` has been on the local branch: the one that
/// is pushed, or the one with the name of the remote's.
pub(super) fn drops_only_held_commits(
    repo: &Repo,
    update: &Update,
    expected: &str,
) -> Result<bool> {
    let [Some(old), Some(new)] = &repo.resolve_all(&[expected, &update.source])?[..] else {
        return Ok(false);
    };
    let pushed = match update.source.as_str() {
        "HEAD" | "@" => repo
            .current_branch()?
            .map_or("HEAD".into(), |branch| branch.name.to_string()),
        source => source.to_owned(),
    };
    let mut held = vec![new.clone()];
    let mut logs = Vec::new();
    for name in BTreeSet::from([pushed, update.target.clone()]) {
        if name == "HEAD" || (name.starts_with(HEADS) && repo.find_ref(&name)?.is_some()) {
            let values = repo
                .git("rev-list --walk-reflogs")?
                .args([&name, "--"])
                .lines()?;
            logs.push((name, values.len()));
            held.extend(values);
        }
    }
    if repo.commits_only_in([old], &held)?.is_empty() {
        return Ok(true);
    }
    // The entry that brought the commits may have expired, or never have been written.
    for (name, entries) in logs {
        held.extend(repo.values_before_updates(&name, entries)?);
    }
    Ok(repo.commits_only_in([old], &held)?.is_empty())
}
