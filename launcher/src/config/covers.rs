//! The mounts within a shared folder, which keep the agent from changing what runs on the host or sets up the next sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_git::repo::{normalise, real_path};
use walkdir::WalkDir;

use super::git_config::without_secrets;
use super::mount::{Kind, Mount, OwnCopy};
use super::places::SandboxFolder;
use super::project::{CONFIG_FOLDER, DEVCONTAINER};
use super::{Layout, Spec};
use crate::git::users_git;
use crate::inside::GIT_CONFIGS;
use crate::{LaunchError, Result, short_hash};

/// What stands in for a file that the agent may not read.
pub(crate) const NOTHING: &str = "/dev/null";

impl Spec {
    /// Keeps the agent from changing what sets up the next sandbox, the env files included.
    pub(super) fn protect_settings(&mut self, project: &Path) -> Result<()> {
        for top in [self.workspace.folder.clone(), project.to_owned()] {
            for folder in [top.join(CONFIG_FOLDER), top.join(DEVCONTAINER)] {
                if folder.is_dir() && !folder.is_symlink() {
                    self.protect(&folder, None)?;
                }
            }
        }
        for file in self.config.trusted_files.clone() {
            self.protect(&file, None)?;
        }
        for file in self.config.env_files.clone() {
            // A supervisor puts a stand-in in the place of one that has a secret.
            let stand_in = (self.layout == Layout::Portable).then_some(NOTHING.as_ref());
            self.protect(&file, stand_in)?;
        }
        Ok(())
    }

    /// Gives the sandbox its own hooks and configs for the workspace's repository and its submodules, and keeps it from
    /// changing which repository a working tree has.
    pub(super) fn protect_repository(&mut self) -> Result<()> {
        let (Some(checkout), false) = (&self.checkout, self.shared.is_empty()) else {
            return Ok(());
        };
        let (pointer, folder) = (
            checkout.top.join(".git"),
            SandboxFolder::of(&self.config.name)?,
        );
        let (common, named_hooks) = (checkout.common.clone(), checkout.hooks.clone());
        // husky keeps its hooks in the working tree, where no `git status` shows a change to them.
        let is_ignored = || {
            users_git(&named_hooks)
                .command("check-ignore --quiet -- pre-commit")
                .run()
                .is_ok()
        };
        if self.is_changeable(&named_hooks)
            && !named_hooks.starts_with(&common)
            && real_path(&named_hooks) == named_hooks
            && is_ignored()
        {
            self.protect_hooks(named_hooks, &common, &folder);
        }
        for git_folder in git_folders(&common) {
            let hooks = git_folder.join("hooks");
            if !hooks.is_symlink() && !hooks.is_file() {
                self.protect_hooks(hooks, &git_folder, &folder);
            }
            for config in ["config", "config.worktree"].map(|name| git_folder.join(name)) {
                if config.is_file() && !config.is_symlink() {
                    self.protect_config(config, &folder);
                }
            }
        }
        if pointer.is_file() && !pointer.is_symlink() {
            self.protect(&pointer, None)?;
        }
        self.protect_worktrees();
        Ok(())
    }

    fn protect_hooks(&mut self, original: PathBuf, git_folder: &Path, folder: &SandboxFolder) {
        let copy = folder.hooks().join(name_for(&original));
        self.cover(&original, Mount::bind(&copy, ""));
        let git_folder = git_folder.to_owned();
        self.own_copies.push(OwnCopy {
            original,
            copy,
            git_folder,
            is_folder: true,
            holds_secret: false,
        });
    }

    fn protect_config(&mut self, original: PathBuf, folder: &SandboxFolder) {
        let (name, text) = (name_for(&original), fs::read(&original).unwrap_or_default());
        let (copy, holds_secret) = (
            folder.configs().join(&name),
            without_secrets(&text).is_some(),
        );
        if self.layout == Layout::Native {
            // git renames a new config over the old one, which no mount allows, but it first follows a link. The link
            // is relative, so that it also works while an agent's own sandbox is being set up.
            let up = PathBuf::from_iter(original.iter().skip(2).map(|_| ".."));
            let target = up.join(GIT_CONFIGS.trim_start_matches('/')).join(name);
            self.cover(&original, Mount::bind(target, "").of_kind(Kind::Link));
        } else if holds_secret {
            self.cover(&original, Mount::bind(&copy, "").read_only());
        } else {
            return;
        }
        self.own_copies.push(OwnCopy {
            git_folder: original.with_file_name("").components().collect(),
            original,
            copy,
            is_folder: false,
            holds_secret,
        });
    }

    /// Makes the records of the worktrees that only the host has read-only. To git inside they look deleted, and so it
    /// would prune them.
    pub fn protect_worktrees(&mut self) {
        for (record, pointer) in self.worktrees_elsewhere() {
            if pointer.exists() {
                self.cover(
                    &record,
                    Mount::bind(&record, "").of_kind(Kind::InPlace).read_only(),
                );
            }
        }
    }

    /// The record of each worktree that is in no shared folder, with the path of its `.git` file.
    pub fn worktrees_elsewhere(&self) -> Vec<(PathBuf, PathBuf)> {
        let (Some(checkout), mut found) = (&self.checkout, Vec::new()) else {
            return Vec::new();
        };
        let records = WalkDir::new(checkout.common.join("worktrees")).follow_root_links(false);
        for record in records.min_depth(1).max_depth(1).into_iter().flatten() {
            let file = record.path().join("gitdir");
            if record.file_type().is_dir()
                && file
                    .metadata()
                    .is_ok_and(|it| it.is_file() && it.len() < 1 << 16)
                && let Ok(text) = fs::read_to_string(file)
            {
                let pointer = normalise(&record.path().join(text.trim_end()));
                if !self
                    .shared
                    .iter()
                    .any(|folder| pointer.starts_with(&folder.source))
                {
                    found.push((record.into_path(), pointer));
                }
            }
        }
        found
    }

    /// Mounts the file or folder at an absolute path read-only, or hides it by `stand_in`, if it is in a shared folder.
    pub fn protect(&mut self, given: &Path, stand_in: Option<&Path>) -> Result<()> {
        self.check_has_no_loose_link(given)?;
        let path = given.canonicalize().unwrap_or(given.to_owned());
        let mount = match stand_in {
            Some(stand_in) => Mount::bind(stand_in, ""),
            None => Mount::bind(&path, "").of_kind(Kind::InPlace),
        };
        self.cover(&path, mount.read_only());
        Ok(())
    }

    /// Mounts a stand-in at each place inside of a real path. Returns whether one of those had none.
    ///
    /// Only what `--hide` names has to stay at its path. Any other file is found again wherever its folder is moved.
    pub fn hide(&mut self, path: &Path, stand_in: Mount) -> Result<bool> {
        let (count, named) = (self.covers.len(), &self.config.hidden);
        if let Some(given) = named
            .iter()
            .find(|given| given.canonicalize().is_ok_and(|real| real == path))
        {
            self.check_has_no_loose_link(given)?;
            self.cover(path, stand_in.clone());
        }
        for target in self.places_inside(path) {
            let mount = Mount {
                target,
                ..stand_in.clone()
            };
            match self
                .covers
                .iter_mut()
                .find(|own| own.target == mount.target)
            {
                Some(own) if own.source == mount.source => {}
                Some(own) => *own = mount,
                None => self.covers.push(mount),
            }
        }
        Ok(self.covers.len() > count)
    }

    /// The paths at which the sandbox sees something that lies within one of the user's folders.
    pub fn places_inside(&self, path: &Path) -> Vec<PathBuf> {
        let place = |mount: &Mount| {
            let below = path.strip_prefix(&mount.source).ok()?;
            below.file_name().map(|_| mount.target.join(below))
        };
        self.binds()
            .filter_map(place)
            .filter(|place| self.on_host(place) == path)
            .collect()
    }

    /// The path on the host of one inside. It differs only below a mount of `-v`.
    pub fn on_host(&self, inside: &Path) -> PathBuf {
        let around = self
            .mounts
            .iter()
            .filter(|mount| inside.starts_with(&mount.target));
        match around.max_by_key(|mount| mount.target.iter().count()) {
            Some(mount) => mount
                .source
                .join(inside.strip_prefix(&mount.target).unwrap_or(inside))
                .components()
                .collect(),
            None => inside.to_owned(),
        }
    }

    pub fn has_mount_at(&self, place: &Path) -> bool {
        self.covers.iter().any(|cover| cover.target == place)
    }

    fn check_has_no_loose_link(&self, given: &Path) -> Result<()> {
        if given.ancestors().any(|place| self.is_loose_link(place)) {
            let why = "is behind a symbolic link that the agent could change; give its real path";
            return Err(LaunchError::bad_path(given, why));
        }
        Ok(())
    }

    /// The mount that hides a socket, if it is in a shared folder. One that `-v` brings in is there because the user wants it.
    pub fn hide_socket(&self, socket: &Path) -> Option<Mount> {
        let is_shared = self
            .shared
            .iter()
            .any(|folder| socket.starts_with(&folder.source));
        is_shared.then(|| Mount::bind(NOTHING, socket).read_only())
    }

    /// Puts a mount at the place inside of a real path, if that is in a shared folder. Each folder on the way becomes a
    /// mount too, since a mount cannot be renamed or replaced.
    pub fn cover(&mut self, path: &Path, mount: Mount) {
        let around = (self.shared.iter()).filter(|folder| path.starts_with(&folder.source));
        let Some(folder) = around.max_by_key(|folder| folder.source.iter().count()) else {
            return;
        };
        let inside = |place: &Path| {
            let below = place.strip_prefix(&folder.source).unwrap_or(place);
            folder.target.join(below)
        };
        let mut wanted = vec![Mount {
            target: inside(path),
            ..mount
        }];
        for place in path
            .ancestors()
            .skip(1)
            .take_while(|place| self.is_changeable(place))
        {
            wanted.push(Mount::bind(place, inside(place)).of_kind(Kind::InPlace));
        }
        for mut mount in wanted {
            let others = || self.mounts.iter().chain(&self.covers);
            if others().any(|other| other.target == mount.target) {
                continue;
            }
            // A folder on the way must not open up a part of one that is read-only.
            mount.is_read_only |= others().any(|other| {
                other.is_read_only
                    && mount.target.starts_with(&other.target)
                    && other.target.starts_with(&folder.target)
            });
            self.covers.push(mount);
        }
    }

    /// Whether the agent could rename or replace what is at a real path on the host.
    fn is_changeable(&self, place: &Path) -> bool {
        self.writable_folders()
            .any(|folder| place.starts_with(&folder.source) && place != folder.source)
    }

    /// Whether a path on the host is a symbolic link that the agent could change.
    fn is_loose_link(&self, place: &Path) -> bool {
        let folder = || place.with_file_name("").canonicalize();
        place.is_symlink() && folder().is_ok_and(|folder| self.is_changeable(&folder.join("link")))
    }
}

fn name_for(original: &Path) -> String {
    short_hash(original.as_os_str().as_encoded_bytes())
}

/// A repository's git folder, and those of its submodules at any depth.
fn git_folders(common: &Path) -> Vec<PathBuf> {
    let mut folders = vec![common.to_owned()];
    let mut walk = WalkDir::new(common.join("modules"))
        .follow_root_links(false)
        .into_iter();
    while let Some(Ok(entry)) = walk.next() {
        if entry.file_type().is_dir() && entry.path().join("HEAD").is_file() {
            folders.extend(git_folders(entry.path()));
            walk.skip_current_dir();
        }
    }
    folders
}
