//! Keeps what the agent writes from running through the user's own git.
//!
//! Before the agent starts, a baseline of each shared folder's git configs, hooks and pointers is stored on the host.
//! While it runs and when it ends, whatever differs and could run something is set aside. A baseline that a killed
//! run has left is settled at the next start.

mod baseline;
mod config;
mod lfs;
mod scan;
mod sweep;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ai_sandbox_support::At;
use ai_sandbox_support::files::replace;
use ai_sandbox_support::message::{some_of, word};
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use self::baseline::Baseline;
pub(crate) use self::baseline::tidied;
pub(crate) use self::scan::walk;
use self::scan::{Found, Role, scan};
pub(crate) use self::sweep::INSIDE_CONFIG;
use self::sweep::Sweep;
use crate::checkout::Shared;
use crate::project::Project;
use crate::{LaunchError, Result, say};

const FORMAT: u32 = 1;
const BASELINES: &str = "baselines.json";
/// How often the known repositories are checked.
const PAUSE: Duration = Duration::from_millis(200);
/// The search for new repositories takes at most this part of the time, and runs at most once a second.
const SCAN_SHARE: u32 = 50;

#[derive(Deserialize, Serialize)]
struct Stored {
    version: u32,
    baselines: Vec<Baseline>,
}

/// A claim on a project's shared folders. Several runs can have one at once.
pub(crate) struct Guard {
    file: PathBuf,
    /// Each run holds a shared lock on it, so only the first and the last can have an exclusive one.
    lock: File,
    is_first: bool,
    watcher: Option<(Sender<()>, JoinHandle<Vec<String>>)>,
}

impl Guard {
    /// Settles what an earlier run has left, if no other is running. That has to come before the user's git is asked
    /// anything.
    pub fn claim(project: &Project) -> Result<Self> {
        let (file, lock) = (project.state(BASELINES)?, project.state("lock")?);
        let opened = File::create(&lock).at("create", &lock)?;
        let is_first = opened.try_lock().is_ok();
        if is_first {
            settle(&file, false)?;
        } else {
            opened.lock_shared().at("lock", &lock)?;
        }
        Ok(Self {
            file,
            lock: opened,
            is_first,
            watcher: None,
        })
    }

    /// Stores the baselines of these folders, each with its path inside, unless another run has done so.
    pub fn note_baseline(&mut self, folders: &[(&Path, &Path)]) -> Result<()> {
        if self.file.exists() {
            return Ok(());
        }
        let baselines = folders
            .iter()
            .map(|(host, inside)| Ok(Baseline::take(&open(host)?, host, inside)))
            .collect::<Result<_>>()?;
        let json = serde_json::to_vec(&Stored {
            version: FORMAT,
            baselines,
        })
        .unwrap_or_default();
        Ok(replace(&self.file, &json, 0o600)?)
    }

    /// Starts to watch the writable folders. `config` is the workspace's git config, and `inside` the host's path of
    /// [`INSIDE_CONFIG`].
    pub fn watch(&mut self, folders: &[Shared], config: PathBuf, inside: PathBuf) -> Result<()> {
        let writable = folders.iter().filter(|folder| folder.is_writable);
        self.note_baseline(&Vec::from_iter(
            writable.map(|folder| (folder.host.as_path(), folder.inside.as_path())),
        ))?;
        self.share()?;
        let (baselines, (stop, stopped)) = (load(&self.file)?, channel());
        let watch = move || {
            let (mut done, mut found, mut next_scan) = (Vec::new(), Vec::new(), Instant::now());
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                let start = Instant::now();
                if start >= next_scan {
                    found = baselines.iter().map(|(root, _)| scan(root)).collect();
                    next_scan = start + (start.elapsed() * SCAN_SHARE).max(Duration::from_secs(1));
                }
                for ((root, baseline), found) in baselines.iter().zip(&found) {
                    let main = config.strip_prefix(&baseline.folder).unwrap_or(&config);
                    let sweep = Sweep {
                        root,
                        baseline,
                        inside: Some((main, &inside)),
                    };
                    // What fails now is tried again, and at the end it is reported.
                    done.extend(
                        Found::controls(found, root)
                            .iter()
                            .filter_map(|(path, role)| sweep.check(path, *role).ok()?),
                    );
                }
            }
            done
        };
        self.watcher = Some((
            stop,
            thread::Builder::new()
                .spawn(watch)
                .at("watch", &self.file)?,
        ));
        Ok(())
    }

    /// Whether no other run is using the project.
    pub fn is_alone(&self) -> bool {
        self.is_first
    }

    /// Lets other runs start.
    pub fn share(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_first) {
            self.lock.lock_shared().at("lock", &self.file)?;
        }
        Ok(())
    }

    /// Checks everything once more, and tells the user. Returns whether this was the project's last run. If something
    /// of the agent's `goes_on`, the baseline is kept for the next start.
    pub fn release(mut self, goes_on: bool) -> Result<bool> {
        if let Some((stop, watcher)) = self.watcher.take() {
            drop(stop);
            watcher.join().unwrap_or_default().iter().for_each(say);
        }
        let is_last = self.lock.try_lock().is_ok();
        // Another run goes on watching, and settles the baseline when it ends.
        if is_last {
            settle(&self.file, goes_on)?;
        }
        Ok(is_last)
    }
}

fn open(folder: &Path) -> Result<Dir> {
    Ok(Dir::open_ambient_dir(folder, ambient_authority()).at("open", folder)?)
}

/// The stored baselines of the folders that still exist.
fn load(file: &Path) -> Result<Vec<(Dir, Baseline)>> {
    let stored = serde_json::from_slice::<Stored>(&fs::read(file).at("read", file)?)
        .ok()
        .filter(|stored| stored.version == FORMAT);
    let why = "is damaged, so an earlier run cannot be checked; look through .git/config and .git/hooks, then delete it";
    let baselines = stored
        .ok_or_else(|| LaunchError::bad_path(file, why))?
        .baselines
        .into_iter();
    Ok(baselines
        .filter_map(|baseline| Some((open(baseline.folder.as_ref()).ok()?, baseline)))
        .collect())
}

/// The last check against a stored baseline, if there is one. Only this one covers hooks in the working tree, which
/// the agent may be working on until then.
fn settle(file: &Path, keeps_it: bool) -> Result<()> {
    if !file.exists() {
        return Ok(());
    }
    let mut is_clean = true;
    for (root, baseline) in &load(file)? {
        let (found, sweep) = (
            scan(root),
            Sweep {
                root,
                baseline,
                inside: None,
            },
        );
        let in_working_tree = baseline
            .in_working_tree
            .iter()
            .map(|path| (PathBuf::from(path), Role::Hook));
        for (path, role) in found.controls(root).into_iter().chain(in_working_tree) {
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
        let changed = baseline.changed(root, &found.self_running);
        let changed = changed
            .into_iter()
            .filter(|path| root.symlink_metadata(path).is_ok())
            .collect::<Vec<_>>();
        for part in changed.chunks(5).take(20) {
            say(format_args!(
                "look at these before you open the folder, since they have changed and can run by themselves: {}",
                some_of(part)
            ));
        }
    }
    if is_clean && !keeps_it {
        fs::remove_file(file).at("remove", file)?;
    }
    Ok(())
}
