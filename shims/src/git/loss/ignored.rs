//! Ignored files. They are work, unless they are in a folder that a build or an install can make again.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::copies::Version;
use ai_sandbox_git::rebuildable::{self, CACHE_TAG, Exceptions, Rebuildable, has_listed_name};
use ai_sandbox_git::{Repo, Result, disk};

/// The versions of the files in `untracked` that are not known to be rebuildable. Those that perhaps are become incidental.
pub(super) fn without_rebuildable(
    repo: &Repo,
    policy: &Policy,
    root: &Path,
    untracked: Vec<PathBuf>,
) -> Vec<Version> {
    let folders: HashSet<_> = untracked.iter().flat_map(|file| above(file)).collect();
    let is_listed = |folder: &&Path| has_listed_name(folder, policy);
    // git is asked once. The files are asked about too, since a rule such as `dist/*` can have exceptions.
    let ignored = LazyCell::new(|| {
        let listed = folders.iter().copied().filter(is_listed);
        let listed: HashSet<_> = listed.collect();
        let mut asked = untracked.clone();
        asked.retain(|file| above(file).any(|folder| listed.contains(folder)));
        asked.extend(listed.iter().map(|folder| folder.join("")));
        HashSet::<_>::from_iter(repo.only_ignored(root, asked).unwrap_or_default())
    });
    let tracked = LazyCell::new(|| tracked_folders(repo));
    let judge = |folder: &Path| {
        let facts = Folder {
            path: root.join(folder),
            is_ignored: &|| ignored.contains(folder),
            is_in_index: &|| tracked.as_ref().map_or(true, |all| all.contains(folder)),
        };
        Rebuildable::in_folder(&facts, policy)
    };
    let (mut verdicts, mut versions) = (HashMap::new(), Vec::new());
    'files: for file in &untracked {
        let mut version = Version::on_disk(file.clone());
        let is_excepted = |parts: &Exceptions| {
            let file = root.join(file);
            let mut parts = parts.repositories.iter().chain(&parts.unsearched);
            parts.any(|part| file.starts_with(part) && !is_unlisted(&file))
        };
        // The outermost folder comes first, so that those inside a rebuildable one need no search.
        for folder in Vec::from_iter(above(file)).into_iter().rev() {
            match verdicts.entry(folder).or_insert_with(|| judge(folder)) {
                Rebuildable::Perhaps if ignored.contains(file) => version = version.incidental(),
                Rebuildable::IgnoredFiles(parts)
                    if ignored.contains(file) && !is_excepted(parts) =>
                {
                    continue 'files;
                }
                Rebuildable::Everything(parts) if !is_excepted(parts) => continue 'files,
                _ => {}
            }
        }
        versions.push(version);
    }
    versions
}

/// Whether the path is a folder that cannot be listed, which git therefore cannot empty either.
fn is_unlisted(path: &Path) -> bool {
    disk::is_folder(path) && !disk::is_git_folder(path)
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
