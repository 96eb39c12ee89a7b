//! Ignored files. They are work, unless they are in a folder that a build or an install can make again.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::rebuildable::{self, CACHE_TAG, Exceptions, Rebuildable, has_listed_name};
use ai_sandbox_git::{GitError, Repo, Result, disk, porcelain};

/// Those of `paths` that the ignore rules match. A path that ends in a slash is taken for a folder.
pub(super) fn only_ignored(repo: &Repo, root: &Path, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Ok(paths);
    }
    let query = repo.git("check-ignore --no-index --verbose --non-matching -z --stdin");
    let query = query.input(porcelain::listing(root, &paths));
    // Each path gets four fields, of which the third is the pattern that decides. git fails if it
    // ignores none of them, so this stops at the last answer and does not wait for the status.
    let (mut unanswered, mut ignored, mut field) = (paths.into_iter(), Vec::new(), 0);
    query.start()?.scan(0, |pattern| {
        if field % 4 == 2
            && let Some(path) = unanswered.next()
            && !matches!(pattern, [] | [b'!', ..])
        {
            ignored.push(path);
        }
        field += 1;
        match unanswered.len() {
            0 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    })?;
    match unanswered.len() {
        0 => Ok(ignored),
        _ => Err(GitError::garbled("check-ignore")),
    }
}

/// Leaves out of `untracked` the files that are known to be rebuildable.
pub(super) fn without_rebuildable(
    repo: &Repo,
    policy: &Policy,
    root: &Path,
    untracked: Vec<PathBuf>,
) -> Vec<PathBuf> {
    let folders: HashSet<_> = untracked.iter().flat_map(|file| above(file)).collect();
    let is_listed = |folder: &&Path| has_listed_name(folder, policy);
    // git is asked once. The files are asked about too, since a rule such as `dist/*` can have exceptions.
    let ignored = LazyCell::new(|| {
        let listed = folders.iter().copied().filter(is_listed);
        let listed: HashSet<_> = listed.collect();
        let mut asked = untracked.clone();
        asked.retain(|file| above(file).any(|folder| listed.contains(folder)));
        asked.extend(listed.iter().map(|folder| folder.join("")));
        HashSet::<_>::from_iter(only_ignored(repo, root, asked).unwrap_or_default())
    });
    let tracked = LazyCell::new(|| tracked_folders(repo));
    let mut verdicts = HashMap::new();
    let mut is_rebuildable = |file: &Path, folder: &Path| {
        let judge = || {
            let facts = Folder {
                path: root.join(folder),
                is_ignored: &|| ignored.contains(folder),
                is_in_index: &|| tracked.as_ref().map_or(true, |all| all.contains(folder)),
            };
            Rebuildable::in_folder(&facts, policy)
        };
        let is_excepted = |parts: &Exceptions| {
            let file = root.join(file);
            parts.repositories.iter().any(|top| file.starts_with(top))
        };
        match verdicts.entry(folder.to_owned()).or_insert_with(judge) {
            Rebuildable::Nothing => false,
            Rebuildable::Perhaps => ignored.contains(file),
            Rebuildable::IgnoredFiles(parts) => ignored.contains(file) && !is_excepted(parts),
            Rebuildable::Everything(parts) => !is_excepted(parts),
        }
    };
    let is_work = |file: &&PathBuf| !above(file).any(|folder| is_rebuildable(file, folder));
    untracked.iter().filter(is_work).cloned().collect()
}

/// The folders above a file, without the root.
fn above(file: &Path) -> impl Iterator<Item = &Path> {
    let folders = file.ancestors().skip(1);
    folders.filter(|folder| folder.file_name().is_some())
}

fn tracked_folders(repo: &Repo) -> Result<HashSet<PathBuf>> {
    let mut folders = HashSet::new();
    repo.index(&[], |file, _| folders.extend(above(&file).map(Into::into)))?;
    Ok(folders)
}

/// A folder of the working tree, with what git says of it.
struct Folder<'a> {
    path: PathBuf,
    is_ignored: &'a dyn Fn() -> bool,
    is_in_index: &'a dyn Fn() -> bool,
}

impl rebuildable::Facts for Folder<'_> {
    /// The search has no limit, since the command is about to go through the same files.
    const SEARCH_LIMIT: usize = usize::MAX;

    fn path(&self) -> &Path {
        &self.path
    }

    fn cache_tag(&self) -> Option<File> {
        let tag = self.path.join(CACHE_TAG);
        if !tag.symlink_metadata().ok()?.is_file() {
            return None;
        }
        File::open(tag).ok()
    }

    fn is_ignored(&self) -> bool {
        (self.is_ignored)()
    }

    fn may_hold_tracked_files(&self) -> bool {
        disk::may_exist(&self.path.join(".git")) || (self.is_in_index)()
    }
}
