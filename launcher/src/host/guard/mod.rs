//! Keeps what the agent writes from running through the user's own git.
//!
//! Mounts cover what they can, with the sandbox's own `copies`. For the rest, a baseline of each writable folder's git
//! configs, hooks and pointers is stored on the host before the agent starts. Whatever then differs and could run
//! something is set aside, by the `watcher` and at the end. A baseline that a killed run has left is settled by the
//! next command.

mod alerts;
mod aside;
mod baseline;
pub(super) mod builds;
mod config;
pub(super) mod copies;
mod covered;
mod events;
pub(super) mod hard_links;
mod last_check;
mod lfs;
mod node;
pub(super) mod own_builds;
pub(super) mod ownership;
mod pointer;
mod scan;
mod secret_files;
mod self_running;
pub(super) mod stand_ins;
mod sweep;
mod tracker;
mod watcher;

use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_git::rebuildable::Rebuildable;
use ai_sandbox_support::files::{self, if_found};
use ai_sandbox_support::{At, Lock, Sharing, StateFile, Wait};
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use rustix::process::geteuid;

pub(super) use self::alerts::Alerts;
pub(super) use self::baseline::tidied;
use self::baseline::{Baseline, Baselines};
pub(super) use self::covered::{Covered, Need};
use self::last_check::last_check;
use self::scan::{Found, scan};
use self::tracker::{Tracker, Tree};
use self::watcher::Watcher;
use crate::config::checkout::Checkout;
use crate::config::mount::{Kind, Mount};
use crate::config::places::{Workspace, from_here};
use crate::config::{Layout, Spec};
use crate::{LaunchError, Result, say_paths};

/// Whether the git configs and hooks in a workspace are known to be the user's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// No sandbox can write to the workspace, and what the last one wrote has been checked.
    Checked,
    InUse,
}

/// A claim on a workspace's shared folders. Several runs can have one at once.
pub(super) struct Guard {
    workspace: Workspace,
    file: StateFile<Baselines>,
    /// Each run holds a shared lock, so only the first and the last can have an exclusive one. A run that can
    /// write to none of the user's folders lets go of it.
    lock: Option<Lock>,
    pub alerts: Alerts,
    standing: Standing,
    watch: Option<(Watcher, Covered)>,
}

/// What the user's folders hold that may need a cover.
pub(super) struct Exposed {
    /// The sockets on which a program listens.
    pub sockets: Vec<PathBuf>,
    /// The files with a name that suggests a secret.
    pub secret_candidates: Vec<PathBuf>,
    /// The folders that hold what the host's own tools have built or installed.
    pub builds: Vec<PathBuf>,
}

impl Guard {
    /// Settles what an earlier run has left, if no other is running. That has to come before the user's git is asked
    /// anything.
    pub fn claim(workspace: &Workspace) -> Result<Self> {
        let path = workspace.state("lock")?;
        files::create_if_missing(&path, "", 0o600)?;
        let (lock, standing) = match Lock::acquire(&path, Sharing::Exclusive, Wait::Never)? {
            Some(lock) => (Some(lock), Standing::Checked),
            None => (
                Lock::acquire(&path, Sharing::Shared, Wait::Forever)?,
                Standing::InUse,
            ),
        };
        let guard = Self {
            workspace: workspace.clone(),
            file: StateFile::new(workspace.state("baselines.json")?),
            lock: Some(lock.ok_or_else(|| LaunchError::bad_path(path, "cannot be locked"))?),
            alerts: Alerts::default(),
            standing,
            watch: None,
        };
        if standing == Standing::Checked {
            guard.settle()?;
        }
        Ok(guard)
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// Stores the baseline of the workspace, unless another run has done so.
    pub fn note_baseline(&self) -> Result<()> {
        let mut tree = open_tree(&self.workspace.folder)?;
        tree.found = scan(&tree.root);
        self.baselines_of(&[tree], Checkout::around(&self.workspace.folder).as_ref())
            .map(drop)
    }

    /// The baseline of each tree. Those that no run has stored yet are taken now.
    fn baselines_of(&self, trees: &[Tree], checkout: Option<&Checkout>) -> Result<Vec<Baseline>> {
        let stored = self.file.load().map_err(LaunchError::Unchecked)?;
        let mut baselines = stored.map_or(Vec::new(), |stored| stored.baselines);
        let (known, mut own) = (baselines.len(), Vec::new());
        for Tree { path, root, found } in trees {
            if !baselines.iter().any(|baseline| *path == baseline.folder) {
                baselines.push(Baseline::take(
                    root,
                    path,
                    found,
                    checkout.map(|it| it.hooks.as_path()),
                ));
            }
            own.extend(
                baselines
                    .iter()
                    .find(|baseline| *path == baseline.folder)
                    .cloned(),
            );
        }
        if baselines.len() > known {
            self.file.store(&Baselines { baselines })?;
        }
        Ok(own)
    }

    /// Starts to watch the folders that a sandbox can write to.
    pub fn watch(&mut self, spec: &Spec, covered: &Covered) -> Result<Exposed> {
        let mut folders = Vec::from_iter(spec.writable_binds().map(|mount| &mount.source));
        folders.retain(|folder| folder.is_dir());
        let outer = folders.clone();
        folders.retain(|own| {
            !outer
                .iter()
                .any(|other| own != other && own.starts_with(other))
        });
        folders.sort();
        folders.dedup();
        let trees = folders
            .into_iter()
            .map(|folder| open_tree(folder))
            .collect::<Result<_>>()?;
        let mut tracker = Tracker::start(trees, spec.config.policy.clone());
        let baselines = self.baselines_of(&tracker.trees, spec.checkout.as_ref())?;
        let (mut sockets, mut builds) = (Vec::new(), Vec::new());
        let mut secret_candidates =
            secret_candidates(spec.binds().filter(|mount| mount.is_read_only))?;
        for tree in &mut tracker.trees {
            builds.extend(tree.found.builds.iter().map(|it| tree.path.join(it)));
            secret_candidates.extend(
                tree.found
                    .secret_candidates
                    .iter()
                    .map(|it| tree.path.join(it)),
            );
            sockets.extend(
                std::mem::take(&mut tree.found.sockets)
                    .iter()
                    .map(|it| tree.path.join(it)),
            );
        }
        // A socket answers through a read-only mount too.
        let read_only = spec.shared.iter().filter(|folder| folder.is_read_only);
        let read_only = Vec::from_iter(read_only.map(|folder| folder.source.clone()));
        for source in &read_only {
            sockets.extend(
                scan(&open_tree(source)?.root)
                    .sockets
                    .iter()
                    .map(|it| source.join(it)),
            );
        }
        sockets.retain(|socket| covered::is_live(socket));
        self.watch = Some((
            Watcher::start(
                tracker,
                baselines,
                self.file.clone(),
                read_only,
                covered.clone(),
            )?,
            covered.clone(),
        ));
        Ok(Exposed {
            sockets,
            secret_candidates,
            builds,
        })
    }

    /// Hands the folders to the sandbox, and lets other runs start.
    pub fn hand_over(&mut self, spec: &Spec) -> Result<()> {
        if spec.layout == Layout::Container
            && spec.is_roots
            && geteuid().is_root()
            && !spec.shared.is_empty()
        {
            ownership::lend(spec)?;
        }
        if spec.writable_binds().next().is_none() {
            self.lock = None;
        }
        if let Some(lock) = &mut self.lock {
            lock.change(Sharing::Shared, Wait::Forever)?;
        }
        Ok(())
    }

    /// A number that stays the same for as long as no watched file changes. `None` if that cannot be told.
    pub fn changes(&self) -> Option<u64> {
        self.watch.as_ref()?.0.changes()
    }

    /// Tells the user what has been set aside, exposed or rebuilt since the last call.
    pub fn report(&self, spec: &Spec) {
        let Some((watcher, covered)) = &self.watch else {
            return;
        };
        let (notices, mut builds) = watcher.take_news();
        for notice in covered.take_notices().into_iter().chain(notices) {
            self.alerts.raise(notice);
        }
        // What has a folder of the sandbox's own on it has changed only if the user has changed it.
        builds.retain(|it| {
            !spec
                .covers
                .iter()
                .any(|cover| cover.kind == Kind::Bind && cover.target == *it)
                && !matches!(
                    builds::rebuildable(it, &spec.config.policy),
                    Rebuildable::Nothing | Rebuildable::Perhaps
                )
        });
        let names = |paths: Vec<&PathBuf>| {
            Vec::from_iter(paths.into_iter().map(|it| from_here(it).to_owned()))
        };
        say_paths(
            "these rebuildable folders have changed, and no undo covers them; make them again before you run what is in them",
            &names(builds.iter().collect()),
        );
        let has_changes = |changes: &Path| {
            fs::read_dir(changes.join("upper")).is_ok_and(|mut it| it.next().is_some())
        };
        let copied = spec
            .covers
            .iter()
            .filter(|it| it.kind == Kind::CopyOnWrite && has_changes(&it.source));
        say_paths(
            "these are linked to files outside the project, so their changes were made to a copy, which ends with the sandbox",
            &names(copied.map(|cover| &cover.target).collect()),
        );
    }

    /// Makes the check that ends a run, although a process of the agent's goes on.
    pub fn check(&self) -> Result<()> {
        match self.lock {
            Some(_) => self.check_all().map(drop),
            None => Ok(()),
        }
    }

    /// Checks everything once more. The baselines stay if another run goes on. No process of this sandbox may be left.
    pub fn release(mut self) -> Result<Standing> {
        let is_untouched = self.standing == Standing::Checked && self.changes() == Some(0);
        let Some(lock) = &mut self.lock else {
            return Ok(Standing::Checked);
        };
        if !lock.change(Sharing::Exclusive, Wait::Never)? {
            if self.changes() != Some(0) {
                self.check()?;
            }
            return Ok(Standing::InUse);
        }
        let stored = || {
            self.file
                .load()
                .ok()
                .flatten()
                .map_or(0, |stored| stored.baselines.len())
        };
        if is_untouched
            && stored()
                == self
                    .watch
                    .as_ref()
                    .map_or(0, |(watcher, _)| watcher.trees())
        {
            files::remove(self.file.path())?;
        }
        self.settle()?;
        Ok(Standing::Checked)
    }

    /// Makes the last check, and takes back what was lent. The baselines stay for as long as they are needed again.
    fn settle(&self) -> Result<()> {
        if self.check_all()? {
            files::remove(self.file.path())?;
        }
        ownership::take_back(&self.workspace)
    }

    /// Returns false if something that could run had to stay.
    fn check_all(&self) -> Result<bool> {
        let (baselines, mut is_clean) = (self.load()?, true);
        let folders = Vec::from_iter(
            baselines
                .iter()
                .map(|(_, baseline)| PathBuf::from(&baseline.folder)),
        );
        let is_users = |path: &Path| {
            self.watch
                .as_ref()
                .is_some_and(|(_, covered)| covered.is_out_of_reach(path))
        };
        for (root, baseline) in &baselines {
            is_clean &= last_check(root, baseline, &folders, is_users, &self.alerts);
        }
        Ok(is_clean)
    }

    /// The stored baselines of the folders that still exist, each with its open folder.
    fn load(&self) -> Result<Vec<(Dir, Baseline)>> {
        let stored = self.file.load().map_err(LaunchError::Unchecked)?;
        let mut opened = Vec::new();
        for baseline in stored.into_iter().flat_map(|stored| stored.baselines) {
            let folder = Path::new(&baseline.folder);
            let root = Dir::open_ambient_dir(folder, ambient_authority());
            if let Some(root) = if_found(root).at("open", folder)? {
                opened.push((root, baseline));
            }
        }
        Ok(opened)
    }
}

/// Whether a tool of the user's may run a file at this path in a project, with or without asking.
pub(super) fn can_run_by_itself(file: &Path) -> bool {
    self_running::of(file).is_some()
}

/// Searches mounted folders for the files with a name that suggests a secret.
pub(super) fn secret_candidates<'a>(
    mounts: impl Iterator<Item = &'a Mount>,
) -> Result<Vec<PathBuf>> {
    let mut candidates = Vec::new();
    for folder in mounts
        .map(|mount| &mount.source)
        .filter(|source| source.is_dir())
    {
        let found = scan(&open_tree(folder)?.root).secret_candidates;
        candidates.extend(found.iter().map(|file| folder.join(file)));
    }
    Ok(candidates)
}

fn open_tree(folder: &Path) -> Result<Tree> {
    Ok(Tree {
        path: folder.to_owned(),
        root: Dir::open_ambient_dir(folder, ambient_authority()).at("open", folder)?,
        found: Found::default(),
    })
}
