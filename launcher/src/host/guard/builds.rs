//! Whether a folder in a workspace holds only what a build or an install can make again, as the user's git sees it.

use std::fs::File;
use std::path::Path;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::rebuildable::{CACHE_TAG, Facts, Rebuildable, has_listed_name};

use crate::git::{answer, users_git};

struct Folder<'a>(&'a Path);

/// What can be made again of a folder.
pub(in crate::host) fn rebuildable(folder: &Path, policy: &Policy) -> Rebuildable {
    if !folder.is_dir() || !(has_listed_name(folder, policy) || folder.join(CACHE_TAG).is_file()) {
        return Rebuildable::Nothing;
    }
    Rebuildable::in_folder(&Folder(folder), policy)
}

pub(super) fn has_tracked_files(folder: &Path) -> bool {
    Folder(folder).may_hold_tracked_files()
}

impl Folder<'_> {
    /// What git prints for the folder, or `None` if it fails, as it does outside a repository.
    fn ask(&self, words: &str) -> Option<Vec<u8>> {
        let git = users_git(self.0.parent()?);
        let name = Path::new(".").join(self.0.file_name()?);
        answer(git.command(words).arg("--").arg(name)).ok()
    }
}

impl Facts for Folder<'_> {
    const SEARCH_LIMIT: usize = 1 << 20;

    fn path(&self) -> &Path {
        self.0
    }

    fn cache_tag(&self) -> Option<File> {
        let tag = self.0.join(CACHE_TAG);
        tag.symlink_metadata()
            .ok()?
            .is_file()
            .then(|| File::open(tag).ok())?
    }

    fn is_ignored(&self) -> bool {
        self.ask("check-ignore").is_some()
    }

    fn may_hold_tracked_files(&self) -> bool {
        self.0.join(".git").exists() || self.ask("ls-files").is_some_and(|files| !files.is_empty())
    }
}
