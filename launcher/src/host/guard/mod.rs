//! Keeps what the agent writes from running through the user's own git.
//!
//! Before the agent starts, a baseline of each shared folder's git configs, hooks and pointers is stored on the host.
//! While it runs and when it ends, whatever differs and could run something is set aside. A baseline that a killed
//! run has left is settled by the next command.

mod baseline;
mod config;
mod lfs;
pub(super) mod ownership;
mod scan;
mod sweep;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ai_sandbox_support::files::{self, if_found};
use ai_sandbox_support::message::{some_of, word};
use ai_sandbox_support::{At, Lock, Sharing, StateFile, Versioned, Wait};
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use self::baseline::Baseline;
pub(super) use self::baseline::tidied;
use self::scan::{Role, scan};
use self::sweep::{PrivateConfig, Sweep};
use super::periodic::Periodic;
use super::sandbox::Status;
use crate::config::Spec;
use crate::config::mount::Mount;
use crate::config::places::{SandboxFolder, Workspace};
use crate::{LaunchError, Result, say};

/// How often the known repositories are checked.
const PAUSE: Duration = Duration::from_millis(200);
/// The search for new repositories takes at most this part of the time, and runs at most once a second.
const SCAN_SHARE: u32 = 50;

#[derive(Deserialize, Serialize)]
struct Baselines {
    baselines: Vec<Baseline>,
}

impl Versioned for Baselines {
    const VERSION: u32 = 1;
}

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
    /// Each run holds a shared lock, so only the first and the last can have an exclusive one.
    lock: Lock,
    standing: Standing,
    watcher: Option<Periodic<String>>,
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
            lock: lock.ok_or_else(|| LaunchError::bad_path(path, "cannot be locked"))?,
            standing,
            watcher: None,
        };
        if standing == Standing::Checked {
            guard.settle(Status::Absent)?;
        }
        Ok(guard)
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// Stores the baselines of these folders, unless another run has done so.
    pub fn note_baselines<'a>(&self, folders: impl IntoIterator<Item = &'a Mount>) -> Result<()> {
        if self.file.path().exists() {
            return Ok(());
        }
        let mut baselines = Vec::new();
        for Mount { source, target, .. } in folders {
            let root = Dir::open_ambient_dir(source, ambient_authority()).at("open", source)?;
            baselines.push(Baseline::take(&root, source, target));
        }
        Ok(self.file.store(&Baselines { baselines })?)
    }

    /// Hands the writable folders to a sandbox, starts to watch them, and lets other runs start.
    pub fn watch(&mut self, spec: &Spec) -> Result<()> {
        if !spec.shared.is_empty() {
            self.note_baselines(spec.writable_folders())?;
            self.watcher = Some(self.watcher(spec)?);
            if spec.is_roots && geteuid().is_root() {
                ownership::lend(spec)?;
            }
        }
        self.lock.change(Sharing::Shared, Wait::Forever)?;
        self.standing = Standing::InUse;
        Ok(())
    }

    /// Checks the folders again and again, and collects a message for each thing that it sets aside.
    fn watcher(&self, spec: &Spec) -> Result<Periodic<String>> {
        let private = PrivateConfig {
            shared: match &spec.checkout {
                Some(checkout) => checkout.common.join("config"),
                None => spec.workspace.folder.join(".git/config"),
            },
            own: SandboxFolder::of(&spec.config.name)?.private_git_config(),
        };
        let baselines = self.load()?;
        let (mut found, mut next_scan) = (Vec::new(), Instant::now());
        Periodic::start(PAUSE, move |done| {
            let start = Instant::now();
            if start >= next_scan {
                found = baselines.iter().map(|(root, _)| scan(root)).collect();
                next_scan = start + (start.elapsed() * SCAN_SHARE).max(Duration::from_secs(1));
            }
            for ((root, baseline), found) in baselines.iter().zip(&found) {
                let sweep = Sweep::new(root, baseline, Some(&private));
                for (path, role) in found.controls(root) {
                    // What fails now is tried again, and at the end it is reported.
                    done.extend(sweep.check(&path, role).unwrap_or_default());
                }
            }
        })
    }

    /// Checks everything once more, unless another run goes on watching. `sandbox` is what is left of this run's.
    pub fn release(mut self, sandbox: Status) -> Result<Standing> {
        if let Some(watcher) = self.watcher.take() {
            watcher.stop().iter().for_each(say);
        }
        if !self.lock.change(Sharing::Exclusive, Wait::Never)? {
            return Ok(Standing::InUse);
        }
        self.settle(sandbox)?;
        if sandbox == Status::Busy {
            say(
                "warning: a process goes on in the sandbox, and what it writes is checked only at the next `run`; end it with `run --stop NAME` before you use git here",
            );
            return Ok(Standing::InUse);
        }
        Ok(Standing::Checked)
    }

    /// Makes the last check, and takes back what was lent. The baselines stay for as long as they are needed again.
    fn settle(&self, sandbox: Status) -> Result<()> {
        let mut is_clean = true;
        for (root, baseline) in &self.load()? {
            is_clean &= last_check(root, baseline);
        }
        if is_clean && sandbox != Status::Busy {
            files::remove(self.file.path())?;
        }
        ownership::take_back(&self.workspace)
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

/// Sets aside what could run, and tells the user. Returns false if something had to stay. Only this check covers hooks
/// in the working tree, which the agent may be working on until then.
fn last_check(root: &Dir, baseline: &Baseline) -> bool {
    let (found, sweep) = (scan(root), Sweep::new(root, baseline, None));
    let mut controls = found.controls(root);
    for path in &baseline.in_working_tree {
        controls.push((PathBuf::from(path), Role::Hook));
    }
    let mut is_clean = true;
    for (path, role) in controls {
        match sweep.check(&path, role) {
            Ok(done) => done.iter().for_each(say),
            Err(error) => {
                is_clean = false;
                say(format_args!(
                    "warning: do not use git here before you have looked at {}, which could not be set aside: {error}",
                    word(path)
                ));
            }
        }
    }
    let mut changed = baseline.changed(root, found.self_running);
    changed.retain(|path| root.symlink_metadata(path).is_ok());
    for part in changed.chunks(5).take(20) {
        say(format_args!(
            "look at these before you open the folder, since they have changed and can run by themselves: {}",
            some_of(part)
        ));
    }
    is_clean
}
