//! What git would say of a folder, from the `.gitignore` files and the index alone. That decides whether it is rebuildable.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::rebuildable::{CACHE_TAG, Exceptions, Facts, Rebuildable};
use ai_sandbox_support::files::if_found;
use bstr::ByteSlice;
use gix_glob::Pattern;
use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;

use crate::folder::Folder;
use crate::index::TrackedFolders;

/// The largest ignore file that is read, in bytes.
const MAX_IGNORE_FILE: u64 = 256 << 10;
/// The most patterns for one folder, from all the files above it. Past either limit a folder counts as not ignored, so it is saved.
const MAX_PATTERNS: usize = 10_000;

/// A folder, with a link to each folder above it. Their files are read only when a question needs them.
pub(crate) struct Level<'a> {
    pub folder: Folder,
    pub path: &'a Path,
    /// The names of the folder's entries. They are listed only for the folders of the workspace.
    pub names: Vec<OsString>,
    parent: Option<&'a Level<'a>>,
    is_top: OnceLock<bool>,
    is_ignored: OnceLock<bool>,
    patterns: OnceLock<Option<Vec<Pattern>>>,
    tracked: OnceLock<Option<TrackedFolders>>,
}

impl<'a> Level<'a> {
    pub fn new(folder: Folder, path: &'a Path, parent: Option<&'a Self>) -> Self {
        Self {
            folder,
            path,
            names: Vec::new(),
            parent,
            is_top: OnceLock::new(),
            patterns: OnceLock::new(),
            is_ignored: OnceLock::new(),
            tracked: OnceLock::new(),
        }
    }

    /// Calls `visit` with the level above a workspace, if that is a subfolder of a repository.
    pub fn above<T>(workspace: &Path, visit: impl FnOnce(Option<&Level>) -> T) -> T {
        fn descend<T>(
            paths: &[&Path],
            parent: Option<&Level>,
            visit: impl FnOnce(Option<&Level>) -> T,
        ) -> T {
            let Some((path, rest)) = paths.split_last() else {
                return visit(parent);
            };
            match Folder::at(path) {
                Ok(folder) => descend(rest, Some(&Level::new(folder, path, parent)), visit),
                Err(_) => visit(None),
            }
        }
        let paths = Vec::from_iter(workspace.ancestors());
        let top = paths.iter().position(|path| path.join(".git").exists());
        descend(&paths[1..=top.unwrap_or(0)], None, visit)
    }

    /// The parts of a rebuildable folder that cannot be made again; `None` if the folder is not rebuildable.
    pub fn rebuildable_except(&self, policy: &Policy) -> Option<Exceptions> {
        match Rebuildable::in_folder(self, policy) {
            Rebuildable::Nothing | Rebuildable::Perhaps => None,
            Rebuildable::IgnoredFiles(_) if self.may_hold_tracked_files() => None,
            Rebuildable::IgnoredFiles(parts) | Rebuildable::Everything(parts) => Some(parts),
        }
    }

    fn is_top(&self) -> bool {
        let has_git = || self.folder.status(".git").is_ok();
        *self.is_top.get_or_init(has_git)
    }

    /// The level above, unless this is the top of a repository.
    fn parent_in_repository(&self) -> Option<&Self> {
        if self.is_top() { None } else { self.parent }
    }

    /// The levels above, up to the top of the repository.
    fn in_repository(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.parent_in_repository(), |it| it.parent_in_repository())
    }

    fn path_from(&self, above: &Self) -> &[u8] {
        let path = self.path.strip_prefix(above.path).unwrap_or(self.path);
        path.as_os_str().as_bytes()
    }

    fn is_named_by_a_pattern(&self) -> bool {
        let mut count = 0;
        for above in self.in_repository() {
            let patterns = match above.patterns.get_or_init(|| above.read_patterns()) {
                Some(patterns) if count + patterns.len() <= MAX_PATTERNS => patterns,
                _ => return false,
            };
            count += patterns.len();
            let path = self.path_from(above).as_bstr();
            let name_start = path.rfind_byte(b'/').map(|slash| slash + 1);
            let (is_folder, mode) = (Some(true), Mode::NO_MATCH_SLASH_LITERAL);
            let fits = |it: &&Pattern| {
                it.matches_repo_relative_path(path, name_start, is_folder, Case::Sensitive, mode)
            };
            if let Some(pattern) = patterns.iter().rfind(fits) {
                return !pattern.is_negative();
            }
        }
        false
    }

    /// The folder's own ignore patterns; `None` if they cannot be read.
    fn read_patterns(&self) -> Option<Vec<Pattern>> {
        let read_excluded = || {
            let info = self.folder.subfolder(".git")?.subfolder("info")?;
            info.contents("exclude", MAX_IGNORE_FILE)
        };
        let ignored = if_found(self.folder.contents(".gitignore", MAX_IGNORE_FILE)).ok()?;
        let texts = [read_excluded().ok(), ignored];
        let lines = texts.iter().flatten();
        let lines = lines.flat_map(|text| gix_ignore::parse(text, false));
        Some(lines.map(|line| line.0).take(MAX_PATTERNS + 1).collect())
    }
}

impl Facts for Level<'_> {
    const SEARCH_LIMIT: usize = 500_000;

    fn path(&self) -> &Path {
        self.path
    }

    fn cache_tag(&self) -> Option<File> {
        let name = self.names.iter().find(|name| *name == CACHE_TAG)?;
        Some(self.folder.file(name).ok()?.0)
    }

    fn is_ignored(&self) -> bool {
        *self.is_ignored.get_or_init(|| {
            self.is_named_by_a_pattern()
                || self.parent_in_repository().is_some_and(Self::is_ignored)
        })
    }

    fn may_hold_tracked_files(&self) -> bool {
        let Some(top) = self.in_repository().find(|level| level.is_top()) else {
            return self.is_top();
        };
        match top
            .tracked
            .get_or_init(|| TrackedFolders::of(&top.folder, top.path))
        {
            Some(tracked) => tracked.include(self.path_from(top)),
            None => true,
        }
    }
}
