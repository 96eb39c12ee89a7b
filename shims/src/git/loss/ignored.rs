//! Ignored files. They are work, unless they are in a folder that a build or an install can make again.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;

use crate::git::query::QueryError;
use crate::git::repo::{Repo, Result};

/// The file by which a program marks a folder as its cache.
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// Whether the ignore rules match each of `paths`. A path that ends in a slash is taken for a folder.
pub(super) fn are_ignored(repo: &Repo, root: &Path, paths: &[PathBuf]) -> Result<Vec<bool>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let listing = bstr::concat(
        paths
            .iter()
            .map(|path| [root.join(path).as_os_str().as_bytes(), b"\0"].concat()),
    );
    let query = repo
        .git("check-ignore --no-index --verbose --non-matching -z --stdin")?
        .input(&listing)?;
    // Each path gets four fields, of which the third is the pattern that decides. git fails if it
    // ignores none of them, so this stops at the last answer and does not wait for the status.
    let (mut answers, mut field) = (Vec::new(), 0);
    query.start()?.scan(0, |text| {
        answers.extend((field % 4 == 2).then_some(!matches!(text, [] | [b'!', ..])));
        field += 1;
        if answers.len() == paths.len() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    if answers.len() == paths.len() {
        Ok(answers)
    } else {
        Err(QueryError::Garbled("check-ignore"))
    }
}

/// Leaves out of `untracked` the files that are known to be in a rebuildable folder.
pub(super) fn without_rebuildable(
    repo: &Repo,
    policy: &Policy,
    root: &Path,
    mut untracked: Vec<PathBuf>,
) -> Vec<PathBuf> {
    fn folders(file: &Path) -> impl Iterator<Item = &Path> {
        file.ancestors()
            .skip(1)
            .filter(|folder| folder.file_name().is_some())
    }
    let mut is_cache = HashMap::new();
    untracked.retain(|file| {
        !folders(file).any(|folder| {
            *is_cache
                .entry(folder.to_owned())
                .or_insert_with(|| root.join(folder).join(CACHE_TAG).is_file())
        })
    });

    let is_listed = |folder: &&Path| {
        folder
            .file_name()
            .and_then(|name| name.to_str())
            .is_some_and(|name| policy.is_rebuildable(name))
    };
    let (candidates, mut work): (Vec<_>, Vec<_>) = untracked
        .into_iter()
        .partition(|file| folders(file).any(|folder| is_listed(&folder)));
    let listed: HashSet<_> = candidates
        .iter()
        .flat_map(|file| folders(file).filter(is_listed))
        .collect();
    // The files are asked about too, since a rule such as `dist/*` can have exceptions.
    let asked: Vec<_> = listed
        .iter()
        .map(|folder| folder.join(""))
        .chain(candidates.iter().cloned())
        .collect();
    let answers = are_ignored(repo, root, &asked).unwrap_or_default();
    let ignored: HashSet<_> = asked
        .iter()
        .zip(answers)
        .filter_map(|(path, is_ignored)| is_ignored.then_some(path.as_path()))
        .collect();
    let is_rebuildable = |file: &Path| {
        ignored.contains(file) && folders(file).any(|folder| ignored.contains(folder))
    };
    work.extend(
        candidates
            .iter()
            .filter(|file| !is_rebuildable(file))
            .cloned(),
    );
    work
}
