//! A shift: the time from a command's start until the sandbox has no process left but the first. The shared folders are
//! watched for all of it. Between two shifts of a kept sandbox they are the user's alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;

use ai_sandbox_support::{At, files};

use super::visit::Visit;
use super::{Event, Supervisor};
use crate::config::Sharing;
use crate::config::covers::NOTHING;
use crate::config::mount::Mount;
use crate::config::places::from_here;
use crate::host::checkpoints::Recorder;
use crate::host::clone;
use crate::host::control::Invocation;
use crate::host::folder::busy_mark;
use crate::host::guard::hard_links::{self, Suspects};
use crate::host::guard::{Guard, Standing, copies};
use crate::host::periodic::STACK;
use crate::{LaunchError, Result, say_paths};

pub(super) struct Shift {
    pub guard: Guard,
    /// The recorders that go on while no command runs, for a process that one has left.
    pub lingering: Vec<Recorder>,
}

impl Supervisor {
    /// Takes a command's first checkpoint, and starts a shift unless one is under way. Returns the command's recorders.
    pub(super) fn join_shift(&mut self, invocation: &Invocation) -> Result<Vec<Recorder>> {
        let record = |spec, standing| match invocation.options.contains_key("no-checkpoints") {
            true => Ok(Vec::new()),
            false => Recorder::for_sandbox(spec, &invocation.command, standing),
        };
        if let Some(shift) = &mut self.shift {
            let recorders = record(&self.spec, Standing::InUse)?;
            shift
                .lingering
                .drain(..)
                .for_each(|mut recorder| recorder.pause());
            return Ok(recorders);
        }
        let guard = match self.first_claim.take() {
            Some(claim) => claim,
            None => Guard::claim(&self.spec.workspace)?,
        };
        let standing = guard.standing();
        let guard = &mut self
            .shift
            .insert(Shift {
                guard,
                lingering: Vec::new(),
            })
            .guard;
        let mark = busy_mark(&self.folder);
        fs::write(&mark, "").at("write", &mark)?;
        self.covered.suspend();
        let (spec, covered) = (&self.spec, &self.covered);
        // Each of the two reads all of the workspace.
        let (sockets, recorders) = thread::scope(|scope| {
            let watch = || copies::refresh(spec).and_then(|()| guard.watch(spec, covered));
            let watching = thread::Builder::new()
                .stack_size(STACK)
                .spawn_scoped(scope, watch);
            let (watching, recorders) = (
                watching.map_err(LaunchError::NoThread)?,
                record(spec, standing),
            );
            let sockets = watching.join().unwrap_or(Err(LaunchError::Unusable(
                "the search of the workspace failed",
            )));
            Ok::<_, LaunchError>((sockets?, recorders?))
        })?;
        self.check_signals()?;
        self.add_covers(&recorders, &sockets)?;
        if let Some(shift) = &mut self.shift {
            shift.guard.hand_over(&self.spec)?;
        }
        Ok(recorders)
    }

    /// Adds the covers that depend on what is in the shared folders now.
    fn add_covers(&mut self, recorders: &[Recorder], sockets: &[PathBuf]) -> Result<()> {
        let too_large = Vec::from_iter(recorders.iter().flat_map(Recorder::too_large_to_keep));
        let names = Vec::from_iter(too_large.iter().map(|path| from_here(path).to_owned()));
        let mounter = match &self.running {
            None => None,
            Some(running) if running.mounter.is_some() => running.mounter.clone(),
            Some(_) => {
                let statement = "a container keeps its mounts, so these are read-only inside only if they were when it started";
                say_paths(statement, &names);
                self.covered.confirm(None);
                return Ok(());
            }
        };
        let spec = &mut self.spec;
        // A file that is hidden stays so when it comes back.
        spec.covers.retain(|cover| {
            cover.target.symlink_metadata().is_ok() || cover.source == Path::new(NOTHING)
        });
        for path in &too_large {
            spec.protect(path, None)?;
        }
        say_paths(
            "no checkpoint could bring these back, so they are read-only inside",
            &names,
        );
        spec.protect_worktrees();
        let mut suspects = Vec::from_iter(recorders.iter().map(Recorder::suspects));
        if recorders.is_empty() {
            let all_of = |folder: &Mount| Suspects {
                folder: folder.source.clone(),
                paths: vec![PathBuf::new()],
            };
            suspects.extend(spec.writable_folders().map(all_of));
        }
        hard_links::separate(spec, &suspects)?;
        spec.hosts_sockets =
            Vec::from_iter(sockets.iter().filter_map(|socket| spec.hide_socket(socket)));
        if let Some(mounter) = mounter {
            self.covered.expect(spec);
            mounter.cover(&[&spec.covers[..], &spec.hosts_sockets].concat())?;
            self.covered.confirm(Some(mounter));
        }
        Ok(())
    }

    /// Gets out of the sandbox what would end with it, and sums up what these visits have done through the gateway.
    pub(super) fn collect_work(&mut self, visits: &mut [Visit]) -> Result<()> {
        let (spec, is_clone) = (&self.spec, self.spec.config.sharing == Sharing::Clone);
        self.services
            .runtime
            .block_on(self.services.gateway.flush());
        visits
            .iter_mut()
            .filter_map(|visit| visit.report.take())
            .for_each(|report| report.print());
        let is_agents = |(record, _): &(PathBuf, PathBuf)| {
            !spec
                .covers
                .iter()
                .any(|cover| cover.target == *record && cover.is_read_only)
        };
        if is_clone || spec.worktrees_elsewhere().iter().any(is_agents) {
            let hosts = spec.mounts.iter().map(|mount| mount.target.clone());
            self.services.keep_worktrees_outside(hosts);
        }
        match is_clone {
            true => clone::bring_back(spec),
            false => Ok(()),
        }
    }

    /// Ends the shift, with the last check and the last checkpoints. No process of the agent's may be left.
    pub(super) fn end_shift(&mut self, visits: &mut [Visit]) -> Result<()> {
        let Some(Shift { guard, lingering }) = self.shift.take() else {
            return Ok(());
        };
        guard.report(&self.spec);
        copies::bring_back(&self.folder);
        let changes = guard.changes();
        let released = guard.release();
        let standing = *released.as_ref().unwrap_or(&Standing::InUse);
        for visit in visits {
            let is_untouched = changes.is_some() && changes == visit.changes_at_start;
            for recorder in &mut visit.recorders {
                match is_untouched {
                    true => recorder.pause(),
                    false => recorder.finish(standing),
                }
            }
        }
        lingering
            .into_iter()
            .for_each(|recorder| recorder.finish_resumed(standing));
        files::remove(&busy_mark(&self.folder))?;
        released.map(drop)
    }

    /// Ends a shift that has no command and no process left. If it has a process, this is tried again when that ends.
    pub(super) fn rest_if_idle(&mut self) {
        if self.shift.is_none() || !self.visits.is_empty() {
            return;
        }
        if !self.services.is_idle() {
            let events = self.events.clone();
            return self
                .services
                .when_idle(move || _ = events.send(Event::Idle));
        }
        let collected = self.collect_work(&mut []);
        if let Err(error) = self.end_shift(&mut []).and(collected) {
            crate::warn("the sandbox's last process has ended", error);
        }
    }
}
