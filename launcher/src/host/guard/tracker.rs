//! Keeps up with the folders that an agent can write to, from the file system's reports.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::rebuildable::has_listed_name;
use cap_std::fs::{Dir, FileTypeExt, MetadataExt};

use super::events::{Detail, Event, Events, Watch};
use super::scan::{Found, GIT_NAMES, Listing, walk_watching};

/// One folder that the agent can write to.
pub(super) struct Tree {
    pub path: PathBuf,
    pub root: Dir,
    pub found: Found,
}

pub(super) struct Tracker {
    pub trees: Vec<Tree>,
    pub events: Option<Arc<Events>>,
    /// For each watch, the position of its tree and its folder's path from there.
    watches: HashMap<Watch, (usize, PathBuf)>,
    policy: Arc<Policy>,
    /// Whether some folder has no watch, so that only a new search shows what is in it.
    pub is_blind: bool,
    /// The number of changes that have been reported.
    pub changes: u64,
    /// The outermost folders with the name of a rebuildable one in which something has changed.
    pub changed_builds: BTreeSet<PathBuf>,
    /// Those of them that have got a file with several names, each with whether that was since they were last asked for.
    linked_builds: BTreeMap<PathBuf, bool>,
    /// Whether the record of a worktree has been written.
    pub has_new_worktree: bool,
}

impl Tracker {
    /// Searches the trees, and starts to watch each of their folders.
    pub fn start(trees: Vec<Tree>, policy: Arc<Policy>) -> Self {
        let events = Events::new().ok().map(Arc::new);
        let mut tracker = Self {
            trees,
            is_blind: events.is_none(),
            events,
            watches: HashMap::new(),
            policy,
            changes: 0,
            changed_builds: BTreeSet::new(),
            linked_builds: BTreeMap::new(),
            has_new_worktree: false,
        };
        tracker.search_all();
        tracker
    }

    pub fn search_all(&mut self) {
        for position in 0..self.trees.len() {
            self.trees[position].found = Found::default();
            self.search(position, Path::new(""));
        }
    }

    fn search(&mut self, position: usize, start: &Path) {
        let Tree { path, root, found } = &mut self.trees[position];
        let watch = |folder: &Path| {
            let Some(events) = &self.events else { return };
            let detail = match build_around(folder, &self.policy) {
                Some(_) if !folder.iter().any(|name| name == ".git") => Detail::EachFile,
                _ => Detail::EachWrite,
            };
            match events.watch(&path.join(folder), detail) {
                Ok(watch) => _ = self.watches.insert(watch, (position, folder.to_owned())),
                // A folder that has gone needs no watch, and one that is closed is opened and tried again.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::NotFound
                            | ErrorKind::NotADirectory
                            | ErrorKind::PermissionDenied
                    ) => {}
                Err(_) => self.is_blind = true,
            }
        };
        walk_watching(root, start, watch, |folder, listing| {
            found.add(folder, listing)
        });
    }

    /// Takes in one batch of reports. Returns `None` if there were none, and otherwise whether one is about git's own
    /// files, a socket, or an entry that `is_covered` knows by its name.
    pub fn catch_up(&mut self, is_covered: impl Fn(&OsStr) -> bool) -> Option<bool> {
        let events = self.events.as_ref()?.take();
        if events.is_empty() {
            return None;
        }
        self.changes += 1;
        let mut is_urgent = false;
        for event in events {
            let (watch, name, new_is_folder) = match event {
                Event::Added {
                    watch,
                    name,
                    is_folder,
                } => (watch, name, Some(is_folder)),
                Event::Changed { watch, name } => (watch, name, None),
                Event::Ended(watch) => {
                    self.watches.remove(&watch);
                    continue;
                }
                Event::Overflow => {
                    self.search_all();
                    is_urgent = true;
                    continue;
                }
            };
            let Some((position, folder)) = self.watches.get(&watch).cloned() else {
                continue;
            };
            let (tree, entry) = (&self.trees[position], folder.join(&name));
            let known = tree.found.count();
            if let Some(build) = build_around(&entry, &self.policy) {
                self.changed_builds.insert(tree.path.join(build));
            }
            if let Some(is_folder) = new_is_folder {
                self.note_entry(position, &folder, &name, is_folder);
            }
            let found = &self.trees[position].found;
            let is_gits = |own: &Path| found.git_folders.contains(own);
            let is_in_hooks = folder
                .ancestors()
                .any(|it| it.ends_with("hooks") && it.parent().is_some_and(is_gits));
            self.has_new_worktree |=
                folder.parent().is_some_and(|it| it.ends_with("worktrees")) && is_gits(&folder);
            is_urgent |= found.count() != known
                || is_gits(&folder)
                || is_in_hooks
                || found.pointers.contains(&entry)
                || is_covered(&name);
        }
        Some(is_urgent)
    }

    fn note_entry(&mut self, position: usize, folder: &Path, name: &OsStr, is_folder: bool) {
        let (Tree { path, root, found }, entry) = (&mut self.trees[position], folder.join(name));
        let known = found.git_folders.len();
        if GIT_NAMES.iter().any(|own| name.eq_ignore_ascii_case(own)) {
            found.add(folder, &Listing::of(root, folder).unwrap_or_default());
        }
        // A new folder may have come with files, of which there are no reports.
        let mut may_be_linked = is_folder
            && ["node_modules", "site-packages"]
                .iter()
                .any(|own| entry.iter().any(|it| it == *own));
        match root.symlink_metadata(&entry) {
            Ok(about) if about.file_type().is_socket() => _ = found.sockets.insert(entry.clone()),
            Ok(about) if about.is_symlink() => found.add_link(entry.clone()),
            Ok(about) => may_be_linked |= about.is_file() && about.nlink() > 1,
            Err(_) => {}
        }
        if let (true, Some(build)) = (may_be_linked, build_around(&entry, &self.policy)) {
            self.linked_builds.insert(path.join(build), true);
        }
        if is_folder {
            self.search(position, &entry);
        }
        self.has_new_worktree |= self.trees[position].found.git_folders.len() > known;
    }

    /// The folders that may have got files with several names, but none since the last call. An install is over by then.
    pub fn take_linked_builds(&mut self) -> Vec<PathBuf> {
        let quiet = self
            .linked_builds
            .extract_if(.., |_, is_recent| !mem::take(is_recent));
        quiet.map(|(folder, _)| folder).collect()
    }
}

/// The outermost folder at or above a path that has the name of a rebuildable one.
fn build_around<'a>(path: &'a Path, policy: &Policy) -> Option<&'a Path> {
    path.ancestors()
        .filter(|folder| has_listed_name(folder, policy))
        .last()
}
