//! Finds the files in a shared folder that decide what git runs, and others that run by themselves.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use ai_sandbox_git::rebuildable::CACHE_TAG;
use cap_std::fs::{Dir, FileTypeExt, PermissionsExt};

use super::self_running;
use crate::config::secrets::files::{Kind, may_hold_secrets};

/// The names by which a git folder is known.
pub(super) const GIT_NAMES: [&str; 6] =
    [".git", "HEAD", "commondir", "objects", "refs", "worktrees"];

/// The entries of a git folder that git writes to, or below. It follows a link there to wherever that leads.
const WRITTEN: &str = "COMMIT_EDITMSG FETCH_HEAD HEAD MERGE_MSG ORIG_HEAD index logs objects packed-refs refs reftable shallow worktrees";

/// The entries of a virtual environment of Python's.
const ENVIRONMENT: &str =
    ".gitignore .lock CACHEDIR.TAG bin etc include lib lib64 man pyvenv.cfg share";

/// What a file is to git.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Config,
    /// A `commondir`, which names the folder with the config and the hooks.
    CommonDir,
    /// A `.git` that is not a folder, and so names one.
    Pointer,
    /// A hook or a file that one uses, or a folder on the way to them.
    Hook,
    /// A symbolic link among the refs, logs or objects.
    Link,
}

/// What a scan has found, as paths from the shared folder.
#[derive(Default)]
pub(super) struct Found {
    pub git_folders: BTreeSet<PathBuf>,
    pub pointers: BTreeSet<PathBuf>,
    pub links: BTreeSet<PathBuf>,
    /// The outermost folders that hold what the host's own tools have built or installed.
    pub builds: BTreeSet<PathBuf>,
    pub self_running: BTreeSet<PathBuf>,
    pub sockets: BTreeSet<PathBuf>,
    /// The files with a name that suggests a secret.
    pub secret_candidates: BTreeSet<PathBuf>,
}

/// The names in one folder.
#[derive(Default)]
pub(super) struct Listing {
    pub folders: Vec<OsString>,
    /// All that is not a folder, including links to one.
    pub files: Vec<OsString>,
    /// Those of the files that are sockets, and those that are symbolic links.
    sockets: Vec<OsString>,
    links: Vec<OsString>,
}

impl Listing {
    pub fn of(root: &Dir, folder: &Path) -> io::Result<Self> {
        let mut listing = Self::default();
        for entry in root.read_dir(Path::new(".").join(folder))?.flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => listing.folders.push(entry.file_name()),
                Ok(kind) if kind.is_socket() => {
                    listing.sockets.push(entry.file_name());
                    listing.files.push(entry.file_name());
                }
                Ok(kind) if kind.is_symlink() => {
                    listing.links.push(entry.file_name());
                    listing.files.push(entry.file_name());
                }
                _ => listing.files.push(entry.file_name()),
            }
        }
        Ok(listing)
    }

    fn names(&self) -> impl Iterator<Item = &OsString> {
        self.folders.iter().chain(&self.files)
    }
}

/// Calls `visit` with each folder at or below `start`. It follows no link.
pub(super) fn walk(root: &Dir, start: &Path, visit: impl FnMut(&Path, &Listing)) {
    walk_watching(root, start, |_| {}, visit);
}

/// Like [`walk`], and calls `watch` with each folder before it is listed, so that no new entry can be missed.
pub(super) fn walk_watching(
    root: &Dir,
    start: &Path,
    mut watch: impl FnMut(&Path),
    mut visit: impl FnMut(&Path, &Listing),
) {
    let mut pending = vec![start.to_owned()];
    while let Some(folder) = pending.pop() {
        watch(&folder);
        let mut listing = Listing::of(root, &folder);
        // git can use a folder that it cannot list.
        if listing.is_err() && make_usable(root, &folder).is_ok() {
            watch(&folder);
            listing = Listing::of(root, &folder);
        }
        let listing = listing.unwrap_or_default();
        pending.extend(listing.folders.iter().map(|name| folder.join(name)));
        visit(&folder, &listing);
    }
}

/// Gives a folder's owner all rights to it.
pub(super) fn make_usable(root: &Dir, folder: &Path) -> io::Result<()> {
    let folder = Path::new(".").join(folder);
    let mut permissions = root.metadata(&folder)?.permissions();
    if permissions.mode() & 0o700 == 0o700 {
        return Ok(());
    }
    permissions.set_mode(permissions.mode() | 0o700);
    root.set_permissions(&folder, permissions)
}

/// Searches a whole shared folder.
pub(super) fn scan(root: &Dir) -> Found {
    let mut found = Found::default();
    walk(root, Path::new(""), |folder, listing| {
        found.add(folder, listing)
    });
    found
}

impl Found {
    /// Notes what one folder has. Names are compared in any letter case, as a Mac's file system would.
    pub fn add(&mut self, folder: &Path, listing: &Listing) {
        let is_git = |name: &OsStr| name.eq_ignore_ascii_case(".git");
        let has = |name: &str| listing.names().any(|own| own.eq_ignore_ascii_case(name));
        if folder.file_name().is_some_and(is_git)
            || (has("HEAD") && has("commondir"))
            || (has("objects") && has("refs") && (has("HEAD") || has("worktrees")))
        {
            self.git_folders.insert(folder.to_owned());
            self.secret_candidates.insert(folder.join("config"));
        }
        let has_file = |name| listing.files.iter().any(|own| own == name);
        // `python -m venv .` makes one of a folder that has work too.
        let is_only_environment = || {
            listing
                .names()
                .all(|name| ENVIRONMENT.split(' ').any(|own| name == own))
        };
        let is_build = folder.ends_with("node_modules")
            || (has_file("pyvenv.cfg") && (folder.ends_with(".venv") || is_only_environment()))
            || (folder.ends_with("target") && has_file(CACHE_TAG));
        let is_taken =
            |above: &Path| self.builds.contains(above) || self.git_folders.contains(above);
        if is_build && !folder.ancestors().any(is_taken) {
            self.builds.insert(folder.to_owned());
        }
        let may_be_in_one = folder.iter().any(self_running::may_start_one);
        let may_hold_secrets = may_hold_secrets(folder);
        for name in &listing.files {
            if may_hold_secrets && Kind::of(folder, name).is_some() {
                self.secret_candidates.insert(folder.join(name));
            }
            if is_git(name) {
                self.pointers.insert(folder.join(name));
            } else if (may_be_in_one || self_running::may_start_one(name))
                && self_running::of(&folder.join(name)).is_some()
            {
                self.self_running.insert(folder.join(name));
            }
        }
        self.sockets
            .extend(listing.sockets.iter().map(|name| folder.join(name)));
        for name in &listing.links {
            self.add_link(folder.join(name));
        }
    }

    /// Notes a symbolic link, if git would write through it.
    pub fn add_link(&mut self, link: PathBuf) {
        let is_written = |entry: &Path| {
            entry
                .parent()
                .is_some_and(|it| self.git_folders.contains(it))
                && entry.file_name().is_some_and(|name| {
                    WRITTEN.split(' ').any(|own| name.eq_ignore_ascii_case(own))
                })
        };
        if link.ancestors().any(is_written) {
            self.links.insert(link);
        }
    }

    /// How many things have been found that call for a check.
    pub fn count(&self) -> usize {
        self.git_folders.len() + self.pointers.len() + self.links.len() + self.sockets.len()
    }

    /// The files that decide what git runs, as they are now. Some of them may not exist.
    pub fn controls(&self, root: &Dir) -> Vec<(PathBuf, Role)> {
        let pointers = self.pointers.iter().cloned();
        let mut controls = Vec::from_iter(pointers.map(|path| (path, Role::Pointer)));
        controls.extend(self.links.iter().map(|path| (path.clone(), Role::Link)));
        for folder in &self.git_folders {
            let hooks = folder.join("hooks");
            controls.extend([
                (folder.join("commondir"), Role::CommonDir),
                (folder.join("config"), Role::Config),
                (folder.join("config.worktree"), Role::Config),
                (hooks.clone(), Role::Hook),
            ]);
            if !root.symlink_metadata(&hooks).is_ok_and(|own| own.is_dir()) {
                continue;
            }
            walk(root, &hooks, |folder, listing| {
                for path in listing.names().map(|name| folder.join(name)) {
                    if path.extension().is_none_or(|ending| ending != "sample") {
                        controls.push((path, Role::Hook));
                    }
                }
            });
        }
        controls
    }
}
