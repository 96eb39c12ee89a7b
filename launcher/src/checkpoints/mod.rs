//! `checkpoint`: saves, compares and restores the current folder.

mod home;
mod recorder;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ai_sandbox_checkpoints::{Checkpoint, Difference, Kind, Label, Limits, Restored, Saved, Store};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_support::message::word;

pub(crate) use self::home::Home;
pub(crate) use self::recorder::Recorder;
pub use self::recorder::with_checkpoints;
use crate::guard::{Guard, tidied};
use crate::project::Project;
use crate::{LaunchError, Result, say};

/// The variable that sets the size of a folder's store, in MiB.
const SIZE: &str = "AI_SANDBOX_CHECKPOINT_MIB";
/// The most files that are named as left out, or as not restored.
const MAX_NOTICES: usize = 20;

/// The checkpoints of one folder.
#[derive(Clone)]
pub struct Checkpoints {
    project: Project,
    policy: Arc<Policy>,
    /// False for a repository's git folder that lies outside the workspace.
    is_workspace: bool,
}

impl Checkpoints {
    pub fn here(policy: Policy) -> Result<Self> {
        Ok(Self {
            project: Project::here()?,
            policy: policy.into(),
            is_workspace: true,
        })
    }

    pub(crate) fn of(folder: PathBuf, policy: Arc<Policy>, is_workspace: bool) -> Self {
        Self {
            project: Project { folder },
            policy,
            is_workspace,
        }
    }

    pub fn save(&self, message: String, with_home: bool) -> Result<Checkpoint> {
        let is_checked = Guard::claim(&self.project)?.is_alone();
        let mut store = self.store()?;
        let home = with_home
            .then(|| Home::of(&self.project)?.export(store.scratch_file()?))
            .transpose()?;
        let saved = store.save(
            Label {
                kind: Kind::Manual,
                message,
                is_checked,
            },
            home.as_ref(),
            None,
        )?;
        tell(&saved, &[]);
        Ok(saved.checkpoint)
    }

    /// The oldest first.
    pub fn list(&self) -> Result<Vec<Checkpoint>> {
        Ok(self.store()?.list()?)
    }

    pub fn diff(&self, id: Option<&str>) -> Result<(Checkpoint, Difference)> {
        let mut store = self.store()?;
        let old = store.find(id)?;
        let difference = store.changes_since(&old)?;
        Ok((old, difference))
    }

    /// With no paths, it restores everything, and the home volume too if the checkpoint has that.
    pub fn restore(&self, id: &str, paths: &[PathBuf]) -> Result<()> {
        let inside = |path: &PathBuf| {
            tidied(path, &self.project.folder)
                .ok_or_else(|| LaunchError::bad_path(path, "is not in this folder"))
        };
        let paths = paths.iter().map(inside).collect::<Result<Vec<_>>>()?;
        let mut guard = Guard::claim(&self.project)?;
        let mut store = self.store()?;
        let target = store.find(Some(id))?;
        let home = (target.has_home() && paths.is_empty())
            .then(|| Home::of(&self.project))
            .transpose()?;
        let present_home = home
            .as_ref()
            .map(|home| home.export(store.scratch_file()?))
            .transpose()?;
        let label = Label {
            kind: Kind::BeforeRestore,
            message: format!("restore {}", target.id()),
            is_checked: guard.is_alone(),
        };
        let before = store.save_before(&target, &paths, label, present_home.as_ref())?;
        tell(&before, &[]);
        say(format_args!(
            "to undo this restore, run: ai-sandbox checkpoint restore {}",
            before.checkpoint.id()
        ));
        if !target.label.is_checked {
            guard
                .note_baseline(&[(&self.project.folder, Path::new(crate::checkout::WORKSPACE))])?;
        }
        let restored = store.restore(&before, &target, &paths);
        guard.release(false)?;
        let Restored {
            moved_aside,
            failures,
        } = restored?;
        for path in moved_aside {
            say(format_args!(
                "{} was in the way, and is in no checkpoint, so it has that new name",
                word(path)
            ));
        }
        if let Some(home) = home {
            let archive = store.scratch_file()?;
            store.copy_home(&target, &archive)?;
            home.import(archive)?;
        }
        failures.iter().take(MAX_NOTICES).for_each(say);
        match failures.len() {
            0 => Ok(()),
            count => Err(LaunchError::NotRestored(count)),
        }
    }

    /// Applies the store's limits now, and returns how many checkpoints went.
    pub fn prune(&self) -> Result<usize> {
        let store = self.store()?;
        let before = store.list()?.len();
        store.prune()?;
        Ok(before.saturating_sub(store.list()?.len()))
    }

    fn store(&self) -> Result<Store<'_>> {
        let mut limits = Limits::default();
        if let Some(text) = env::var_os(SIZE).filter(|text| !text.is_empty()) {
            let size = text
                .to_str()
                .and_then(|text| text.parse::<u32>().ok())
                .filter(|size| *size > 0);
            limits.size = u64::from(size.ok_or_else(|| {
                LaunchError::bad_option(SIZE, text.display(), "expected a number of MiB")
            })?) << 20;
        }
        Ok(Store::open(
            self.project.state("checkpoints")?,
            &self.project.folder,
            &self.policy,
            limits,
        )?)
    }
}

/// Says what a save has left out, apart from what the user has been `told` of.
fn tell(saved: &Saved, told: &[PathBuf]) {
    let new = Vec::from_iter(
        saved
            .left_out
            .iter()
            .filter(|left_out| !told.contains(&left_out.path)),
    );
    new.iter().take(MAX_NOTICES).for_each(say);
    if new.len() > MAX_NOTICES {
        say(format_args!(
            "the checkpoint leaves out {} more",
            new.len() - MAX_NOTICES
        ));
    }
    if let Some(error) = &saved.pruning_error {
        say(format_args!(
            "warning: old checkpoints were not deleted: {error}"
        ));
    }
}
