//! The life of a sandbox: it is made or found, runs a command, and is then kept or removed.

use std::fs;
use std::path::Path;
use std::time::Duration;

use ai_sandbox_decisions::log::older;
use ai_sandbox_decisions::places::{LOG, PAST_LOGS};
use ai_sandbox_support::{At, Lock, Wait, clock, files};

use super::home::Home;
use super::record::Record;
use crate::backends::{self, Build, Runner, Volume};
use crate::config::places::SandboxFolder;
use crate::config::{EngineName, Lifetime, Name, Options, Sharing, Spec};
use crate::signals::Signals;
use crate::{LaunchError, Result};

/// How long the log of a sandbox is kept after its removal.
const LOG_AGE: Duration = Duration::from_secs(90 * 24 * 60 * 60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// There is no sandbox, or none that this command has opened.
    Absent,
    /// The sandbox is removed when the command ends. A kept one is in this state until it has passed its self-test.
    Temporary,
    /// The sandbox outlives the command.
    Kept,
    /// The command has ended, but a process goes on in the kept sandbox, and can write to the shared folders.
    Busy,
}

pub(super) struct Sandbox<'a> {
    spec: &'a Spec,
    engine: EngineName,
    pub runner: Box<dyn Runner>,
    status: Status,
}

impl<'a> Sandbox<'a> {
    pub fn new(engine: EngineName, spec: &'a Spec) -> Self {
        Self {
            spec,
            engine,
            runner: backends::runner(engine),
            status: Status::Absent,
        }
    }

    /// Makes the sandbox, or finds a kept one that fits the `given` options, and gets it ready for the command.
    pub fn open(&mut self, given: &Options, build: Build, signals: &mut Signals) -> Result<()> {
        let name = &self.spec.config.name;
        if self.spec.config.lifetime == Lifetime::Once {
            return self.create(given, build, signals);
        }
        // Otherwise two commands could both find the name free, and the one that fails would remove the other's.
        let parent = SandboxFolder::parent()?;
        files::create_private_folder(&parent)?;
        let _lock = Lock::exclusive(&parent, Wait::Forever)?;
        let Some(found) = self.runner.find(name) else {
            let created = self.create(given, build, signals);
            match created {
                Ok(()) => self.status = Status::Kept,
                Err(_) => _ = self.close(),
            }
            return created;
        };
        if found.workspace != self.spec.workspace.folder {
            let why = "is that sandbox's workspace; go there, or choose another name";
            return Err(LaunchError::bad_path(found.workspace, why));
        }
        self.status = Status::Kept;
        if build == Build::Again {
            let why = "a kept sandbox keeps its image; use --remove first";
            return Err(LaunchError::Unusable(why));
        }
        let Some(record) = Record::file(name)?.load()? else {
            return Err(LaunchError::Unrecorded(name.to_string()));
        };
        record.check(self.spec, given)?;
        signals.check(self.runner.start(self.spec))
    }

    fn create(&mut self, given: &Options, build: Build, signals: &mut Signals) -> Result<()> {
        let (spec, config) = (self.spec, &self.spec.config);
        // A secret that is missing should stop this before the image is built.
        (config.gateway).values(&config.gateway.needs(), &config.variables)?;
        let folder = SandboxFolder::of(&config.name)?;
        self.status = Status::Temporary;
        Record::file(&config.name)?.store(&Record::new(spec, given))?;
        for file in spec.files() {
            files::replace(&folder.0.join(file.name), file.contents, 0o644)?;
        }
        let private = folder.private_git_config();
        fs::create_dir_all(private.with_file_name("")).at("write", &private)?;
        files::replace(&private, "", 0o644)?;
        let volume = Volume {
            name: spec.home.source.clone(),
            image: self.runner.create(spec, build, signals)?,
            user: spec.user,
        };
        let engine = self.engine;
        Ok(Home::file(&spec.workspace)?.store(&Home { engine, volume })?)
    }

    /// Ends the command's use of the sandbox, and returns what is left of it.
    pub fn close(&mut self) -> Status {
        let config = &self.spec.config;
        match self.status {
            Status::Temporary => {
                remove(&*self.runner, &config.name);
                self.status = Status::Absent;
            }
            Status::Kept
                if config.sharing == Sharing::Folder && self.runner.is_busy(&config.name) =>
            {
                self.status = Status::Busy;
            }
            _ => {}
        }
        self.status
    }
}

/// Removes a sandbox and its folder, as far as they exist. Its log moves to where the user's `log` still finds it.
pub(super) fn remove(runner: &dyn Runner, name: &Name) {
    runner.remove(name);
    let (Ok(parent), Ok(folder)) = (SandboxFolder::parent(), SandboxFolder::of(name)) else {
        return;
    };
    let past = parent.with_file_name(PAST_LOGS);
    let _ = files::create_private_folder(&past);
    remove_old_logs(&past);
    let log = folder.gateway().join(LOG);
    let kept = past.join(format!("{}-{name}.jsonl", clock::now().as_millis()));
    let _ = fs::rename(older(&log), older(&kept));
    let _ = fs::rename(log, kept);
    let _ = fs::remove_dir_all(folder.0);
}

fn remove_old_logs(folder: &Path) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        if let Ok(written) = file.metadata().and_then(|about| about.modified())
            && written.elapsed().is_ok_and(|age| age > LOG_AGE)
        {
            let _ = fs::remove_file(file.path());
        }
    }
}
