//! Finds the folders that a build or an install can make again, from `.gitignore` files and the index alone.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind::NotFound;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ai_sandbox_denylist::policy::Policy;
use bstr::ByteSlice;
use gix_glob::Pattern;
use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;

use crate::folder::Folder;
use crate::index::TrackedFolders;

/// In bytes.
const MAX_IGNORE_FILE: u64 = 256 << 10;
/// For one folder, from all the files above it. Past either limit a folder counts as not ignored, so it is saved.
const MAX_PATTERNS: usize = 10_000;

/// A folder, with a link to each folder above it. Their files are read only when a question needs them.
pub(crate) struct Level<'a> {
    pub folder: Folder,
    pub path: &'a Path,
    parent: Option<&'a Level<'a>>,
    is_top: OnceCell<bool>,
    is_ignored: OnceCell<bool>,
    patterns: OnceCell<Option<Vec<Pattern>>>,
    tracked: OnceCell<Option<TrackedFolders>>,
}

impl<'a> Level<'a> {
    pub fn new(folder: Folder, path: &'a Path, parent: Option<&'a Self>) -> Self {
        Self {
            folder,
            path,
            parent,
            is_top: OnceCell::new(),
            patterns: OnceCell::new(),
            is_ignored: OnceCell::new(),
            tracked: OnceCell::new(),
        }
    }

    /// Calls `visit` with the level above a workspace, if that is a subfolder of a repository.
    pub fn above<T>(workspace: &Path, visit: impl FnOnce(Option<&Level>) -> T) -> T {
        fn descend<T>(
            paths: &[&Path],
            parent: Option<&Level>,
            visit: impl FnOnce(Option<&Level>) -> T,
        ) -> T {
            match paths.split_last().and_then(|(path, rest)| {
                Some((Level::new(Folder::at(path).ok()?, path, parent), rest))
            }) {
                Some((level, rest)) => descend(rest, Some(&level), visit),
                None => visit(parent.filter(|_| paths.is_empty())),
            }
        }
        let paths = Vec::from_iter(workspace.ancestors());
        let top = paths
            .iter()
            .position(|path| path.join(".git").exists())
            .unwrap_or(0);
        descend(&paths[1..=top], None, visit)
    }

    /// Whether it has a `CACHEDIR.TAG`, or is ignored and has a name that the policy lists. `names` are its entries.
    pub fn is_rebuildable(&self, names: &[OsString], policy: &Policy) -> bool {
        let is_listed = || {
            self.path
                .file_name()
                .and_then(OsStr::to_str)
                .is_some_and(|name| policy.is_rebuildable(name))
        };
        (names.iter().any(|name| name == "CACHEDIR.TAG") || (is_listed() && self.is_ignored()))
            && !self.is_top()
            && !self.may_have_tracked_files()
    }

    fn is_top(&self) -> bool {
        *self
            .is_top
            .get_or_init(|| self.folder.status(".git").is_ok())
    }

    /// The levels above, up to the top of the repository.
    fn in_repository(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.parent.filter(|_| !level.is_top())).skip(1)
    }

    fn path_from(&self, above: &Self) -> &[u8] {
        self.path
            .strip_prefix(above.path)
            .unwrap_or(self.path)
            .as_os_str()
            .as_bytes()
    }

    fn is_ignored(&self) -> bool {
        *self.is_ignored.get_or_init(|| {
            self.is_named_by_a_pattern()
                || self.in_repository().next().is_some_and(Self::is_ignored)
        })
    }

    fn is_named_by_a_pattern(&self) -> bool {
        let mut count = 0;
        for above in self.in_repository() {
            let Some(patterns) = above
                .patterns()
                .filter(|patterns| count + patterns.len() <= MAX_PATTERNS)
            else {
                return false;
            };
            count += patterns.len();
            let path = self.path_from(above);
            let name_start = path.rfind_byte(b'/').map(|slash| slash + 1);
            let fits = |pattern: &&Pattern| {
                pattern.matches_repo_relative_path(
                    path.as_bstr(),
                    name_start,
                    Some(true),
                    Case::Sensitive,
                    Mode::NO_MATCH_SLASH_LITERAL,
                )
            };
            if let Some(pattern) = patterns.iter().rfind(fits) {
                return !pattern.is_negative();
            }
        }
        false
    }

    /// `None` if they cannot be read.
    fn patterns(&self) -> Option<&[Pattern]> {
        let read = || {
            let info = self
                .folder
                .subfolder(".git")
                .and_then(|git| git.subfolder("info"));
            let excluded = info
                .and_then(|info| info.contents("exclude", MAX_IGNORE_FILE))
                .unwrap_or_default();
            let ignored = match self.folder.contents(".gitignore", MAX_IGNORE_FILE) {
                Err(error) if error.kind() == NotFound => Vec::new(),
                text => text.ok()?,
            };
            let patterns = [&excluded, &ignored]
                .into_iter()
                .flat_map(|text| gix_ignore::parse(text, false));
            Some(
                patterns
                    .map(|(pattern, ..)| pattern)
                    .take(MAX_PATTERNS + 1)
                    .collect(),
            )
        };
        self.patterns.get_or_init(read).as_deref()
    }

    fn may_have_tracked_files(&self) -> bool {
        self.in_repository()
            .last()
            .filter(|top| top.is_top())
            .is_some_and(|top| {
                let tracked = top
                    .tracked
                    .get_or_init(|| TrackedFolders::of(&top.folder, top.path));
                tracked
                    .as_ref()
                    .is_none_or(|tracked| tracked.include(self.path_from(top)))
            })
    }
}
