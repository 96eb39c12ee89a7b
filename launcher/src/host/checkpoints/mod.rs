//! `checkpoint`: saves, compares and restores a folder.

mod child;
pub(super) mod notices;
mod recorder;

use std::env;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ai_sandbox_checkpoints::{Change, Checkpoint, Difference, Kind, Label, Limits, Saved, Store};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_support::message::word;

pub use self::recorder::with_checkpoints;
pub(super) use self::recorder::{Recorder, Span};
use super::guard::{Guard, Standing, tidied};
use super::home::Home;
use crate::config::checkout::Checkout;
use crate::config::clones::CloneFolder;
use crate::config::places::{Workspace, holds_home};
use crate::config::project::Project;
use crate::{LaunchError, Result, say, say_paths};

/// The variable that sets the size of a folder's store, in MiB.
const SIZE: &str = "AI_SANDBOX_CHECKPOINT_MIB";
/// The store's name in a workspace's state folder.
pub(super) const STORE: &str = "checkpoints";

/// The checkpoints of one folder.
#[derive(Clone)]
pub struct Checkpoints {
    workspace: Workspace,
    policy: Arc<Policy>,
    /// The clone of the workspace that is saved and restored in its place.
    clone: Option<CloneFolder>,
}

/// What a checkpoint holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Folder,
    FolderAndHome,
}

impl Checkpoints {
    pub(super) fn of(folder: &Path, policy: Arc<Policy>) -> Self {
        Self {
            workspace: Workspace::at(folder),
            policy,
            clone: None,
        }
    }

    /// The same store, for the clone of that name, or for the workspace itself.
    pub(super) fn for_clone(&self, name: Option<&str>) -> Result<Self> {
        Ok(Self {
            clone: name.map(CloneFolder::named).transpose()?,
            ..self.clone()
        })
    }

    /// The folder that is saved and restored.
    pub(super) fn folder(&self) -> &Path {
        match &self.clone {
            Some(clone) => &clone.path,
            None => &self.workspace.folder,
        }
    }

    pub(super) fn label(&self, kind: Kind, message: String, standing: Standing) -> Label {
        Label {
            kind,
            message,
            is_checked: standing == Standing::Checked,
            clone: self.clone.as_ref().map(|clone| clone.name.clone()),
        }
    }

    /// The checkpoints of the nearest folder that has any, from the current one up to the top of its project. If none
    /// has, they are those of the folder with the project file, or else of the current one.
    pub fn here(policy: Policy) -> Result<Self> {
        let (here, policy) = (Workspace::here()?.folder, Arc::new(policy));
        let project = Project::around(&here);
        let of = |folder: &Path| Self::of(folder, policy.clone());
        let (top, mut found) = (project.top(), of(&project.root));
        for folder in here.ancestors().take_while(|above| above.starts_with(top)) {
            if of(folder).has_any()? {
                found = of(folder);
                break;
            }
        }
        if found.workspace.folder != here {
            found.workspace.check_can_be_shared()?;
            let folder = word(&found.workspace.folder);
            say(format_args!("these are the checkpoints of {folder}"));
        }
        Ok(found)
    }

    /// Whether the current folder can be a project's. The home folder and those above it cannot.
    pub fn is_in_project() -> bool {
        // A folder that cannot be told is tried, and the attempt then names the cause.
        !env::current_dir().is_ok_and(|here| here.parent().is_none() || holds_home(&here))
    }

    fn has_any(&self) -> Result<bool> {
        Ok(self.workspace.state_folder()?.join(STORE).exists() && !self.list()?.is_empty())
    }

    pub fn save(&self, message: String, contents: Contents) -> Result<Checkpoint> {
        let label = self.label(
            Kind::Manual,
            message,
            Guard::claim(&self.workspace)?.standing(),
        );
        let mut store = self.store()?;
        let home = match contents {
            Contents::Folder => None,
            Contents::FolderAndHome => {
                Some(Home::of(&self.workspace)?.export(store.scratch_file()?)?)
            }
        };
        let saved = store.save(label, home.as_ref(), None)?;
        notices::of_save(&saved, None);
        Ok(saved.checkpoint)
    }

    /// Takes a checkpoint of the folder, unless it would be the same as `last`.
    pub(super) fn take(&self, label: Label, last: Option<&Checkpoint>) -> Result<Saved> {
        Ok(self.store()?.save(label, None, last)?)
    }

    /// Every checkpoint, the oldest first.
    pub fn list(&self) -> Result<Vec<Checkpoint>> {
        Ok(self.store()?.list()?)
    }

    pub fn diff(&self, id: Option<&str>) -> Result<(Checkpoint, Difference)> {
        let old = self.store()?.find(id)?;
        let own = self.for_clone(old.label.clone.as_deref())?;
        let difference = own.store()?.changes_since(&old)?;
        Ok((old, difference))
    }

    /// Restores some paths. With none, it restores everything, and the home volume too if the checkpoint has that.
    pub fn restore(&self, id: &str, paths: &[PathBuf]) -> Result<()> {
        let target = self.store()?.find(Some(id))?;
        let own = self.for_clone(target.label.clone.as_deref())?;
        let Some(clone) = &own.clone else {
            return own.restore_to(target, paths);
        };
        let _unused = clone.lock_for_change(&self.workspace)?;
        say(format_args!(
            "that checkpoint is of the clone in {}",
            word(&clone.path)
        ));
        own.restore_to(target, paths)
    }

    fn restore_to(&self, target: Checkpoint, paths: &[PathBuf]) -> Result<()> {
        let paths = self.inside(paths)?;
        let guard = Guard::claim(&self.workspace)?;
        let mut store = self.store()?;
        let (mut home, mut present_home) = (None, None);
        if target.has_home() && paths.is_empty() {
            let found = Home::of(&self.workspace)?;
            present_home = Some(found.export(store.scratch_file()?)?);
            home = Some(found);
        }
        let message = format!("restore {}", target.id());
        let label = self.label(Kind::BeforeRestore, message, guard.standing());
        let before = store.save_before(&target, &paths, label, present_home.as_ref())?;
        notices::of_save(&before, None);
        say(format_args!(
            "to undo this restore, run: ai-sandbox checkpoint restore {}",
            before.checkpoint.id()
        ));
        // The restore goes on without this notice if the run's end is damaged.
        let later = later_work(&store, &target, &before.checkpoint).unwrap_or_default();
        say_paths(
            "that command also brings back what was changed after the run had ended",
            &later,
        );
        // A checkpoint from the middle of a run may bring back what the agent had written for git to run.
        if !target.label.is_checked && self.clone.is_none() {
            guard.note_baseline()?;
        }
        let restored = store.restore(&before, &target, &paths);
        guard.release()?;
        let restored = restored?;
        notices::of_restore(&restored);
        if let Some(home) = home {
            let archive = store.scratch_file()?;
            store.copy_home(&target, &archive)?;
            home.import(archive)?;
        }
        match restored.failures.len() {
            0 => Ok(()),
            count => Err(LaunchError::NotRestored(count)),
        }
    }

    /// Turns paths from the current folder into paths from the folder of the checkpoints.
    pub(super) fn inside(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (here, mut top) = (Workspace::here()?.folder, self.workspace.folder.clone());
        if self.clone.is_some()
            && let Some(checkout) = Checkout::around(&top)
        {
            top = checkout.top;
        }
        let inside = |path: &PathBuf| {
            tidied(&here.join(path), &top)
                .ok_or_else(|| LaunchError::bad_path(path, "is not in this folder"))
        };
        paths.iter().map(inside).collect()
    }

    /// Deletes what the store keeps to speed up the saves of a clone that is gone. The clone's checkpoints stay.
    pub(super) fn forget_clone(&self, name: &str) -> Result<()> {
        if self.workspace.state_folder()?.join(STORE).exists() {
            self.for_clone(Some(name))?.store()?.forget_cache()?;
        }
        Ok(())
    }

    /// Applies the store's limits now, and returns how many checkpoints went.
    pub fn prune(&self) -> Result<usize> {
        let pruned = self.store()?.prune()?;
        notices::of_damaged(&pruned.damaged);
        Ok(pruned.count + pruned.damaged.len())
    }

    pub(super) fn store(&self) -> Result<Store<'_>> {
        let mut limits = Limits::default();
        let text = env::var_os(SIZE).unwrap_or_default();
        if !text.is_empty() {
            let Ok(size) = text.to_string_lossy().parse::<NonZeroU32>() else {
                let why = "expected a number of MiB";
                return Err(LaunchError::bad_option(SIZE, text.display(), why));
            };
            limits.size = u64::from(size.get()) << 20;
        }
        let path = self.workspace.state(STORE)?;
        let mut store = Store::open(path, self.folder(), &self.policy, limits)?;
        if let Some(clone) = &self.clone {
            store.set_clone(&clone.name);
        }
        Ok(store)
    }
}

/// The files that were added or changed between the end of the run that `target` starts, and `now`.
fn later_work(store: &Store, target: &Checkpoint, now: &Checkpoint) -> Result<Vec<PathBuf>> {
    let is_its_end = |it: &Checkpoint| {
        it.label.kind == Kind::End && it.time > target.time && it.label.clone == target.label.clone
    };
    let end = store.list()?.into_iter().find(is_its_end);
    let (Kind::Start, Some(end)) = (target.label.kind, end) else {
        return Ok(Vec::new());
    };
    let mut files = store.changes_between(&end, now)?.files;
    files.retain(|(_, change)| matches!(change, Change::Added | Change::Changed));
    Ok(files.into_iter().map(|(path, _)| path).collect())
}
