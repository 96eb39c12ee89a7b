//! A shift: the time from a command's start until the sandbox has no process left but the first. The shared folders are
//! watched for all of it. Between two shifts of a kept sandbox they are the user's alone.

use std::fs;
use std::path::PathBuf;

use ai_sandbox_support::{At, files};

use super::visit::Visit;
use super::{Event, Supervisor, side_by_side};
use crate::config::Lifetime;
use crate::host::checkpoints::Recorder;
use crate::host::clone;
use crate::host::control::Invocation;
use crate::host::folder::busy_mark;
use crate::host::guard::{Guard, Standing, copies, stand_ins};
use crate::{Result, warn};

pub(super) struct Shift {
    pub guard: Guard,
    /// The recorders that go on while no command runs, for a process that one has left.
    pub lingering: Vec<Recorder>,
    /// The empty folders that were made in the workspace, only to be mounted on.
    pub mount_points: Vec<PathBuf>,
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
        if self.clone_lock.is_none() {
            self.clone_lock = clone::claim_again(&self.spec)?;
        }
        let guard = match self.first_claim.take() {
            Some(claim) => claim,
            None => Guard::claim(&self.spec.workspace)?,
        };
        // What the claim has set aside was an earlier run's.
        guard.alerts.take();
        let standing = guard.standing();
        let guard = &mut self
            .shift
            .insert(Shift {
                guard,
                lingering: Vec::new(),
                mount_points: Vec::new(),
            })
            .guard;
        let mark = busy_mark(&self.folder);
        fs::write(&mark, "").at("write", &mark)?;
        self.covered.suspend();
        let (spec, covered) = (&self.spec, &self.covered);
        // Each of the two reads all of the workspace.
        let watch = || copies::refresh(spec).and_then(|()| guard.watch(spec, covered));
        let (recorders, exposed) = side_by_side(|| record(spec, standing), watch)?;
        self.check_signals()?;
        self.add_covers(&recorders, &exposed)?;
        if let Some(shift) = &mut self.shift {
            shift.guard.hand_over(&self.spec)?;
        }
        Ok(recorders)
    }

    /// Gets out of the sandbox what would end with it.
    pub(super) fn collect_work(&mut self, visits: &mut [Visit]) -> Result<()> {
        let (spec, is_clone) = (&self.spec, self.spec.clone.is_some());
        self.services
            .runtime
            .block_on(self.services.gateway.flush());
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
        if !is_clone {
            return Ok(());
        }
        let mut state = self.services.clone_state();
        // What still runs may change the clone after this.
        state.is_committed &= self.visits.is_empty() && self.is_idle();
        let record = visits.last_mut().map(|visit| &mut visit.recording.record);
        clone::bring_back(spec, &state, record)
    }

    /// Ends the shift, with the last check and the last checkpoints. No process of the agent's may be left.
    pub(super) fn end_shift(&mut self, visits: &mut [Visit]) -> Result<()> {
        let Some(Shift {
            guard,
            lingering,
            mount_points,
        }) = self.shift.take()
        else {
            return Ok(());
        };
        let mut own_saves = stand_ins::private_saves(&self.spec);
        own_saves.retain(|save| !self.spec.has_mount_at(save));
        self.spec.own_saves = own_saves;
        guard.report(&self.spec);
        copies::bring_back(&self.folder, &guard.alerts);
        let (changes, alerts) = (guard.changes(), guard.alerts.clone());
        let released = guard.release();
        let standing = *released.as_ref().unwrap_or(&Standing::InUse);
        if standing == Standing::Checked && self.spec.config.lifetime == Lifetime::Once {
            mount_points
                .iter()
                .for_each(|folder| _ = fs::remove_dir(folder));
        }
        let alerts = alerts.take();
        for visit in visits {
            let is_untouched = changes.is_some() && changes == visit.changes_at_start;
            for recorder in &mut visit.recorders {
                match is_untouched {
                    true => recorder.finish_untouched(),
                    false => recorder.finish(standing),
                }
            }
            visit.note_end(alerts.clone());
        }
        lingering
            .into_iter()
            .for_each(|recorder| recorder.finish_resumed(standing));
        self.clone_lock = None;
        files::remove(&busy_mark(&self.folder))?;
        released.map(drop)
    }

    /// Whether the sandbox has no process but the first. Natively the kernel has to agree.
    pub(super) fn is_idle(&self) -> bool {
        let mounter = self
            .running
            .as_ref()
            .and_then(|running| running.mounter.as_ref());
        self.services.is_idle() && !mounter.is_some_and(|it| it.sees_processes())
    }

    /// Ends a shift that has no command and no process left. If it has a process, this is tried again when that ends.
    pub(super) fn rest_if_idle(&mut self) {
        if self.shift.is_none() || !self.visits.is_empty() {
            return;
        }
        if !self.is_idle() {
            let events = self.events.clone();
            return self
                .services
                .when_idle(move || _ = events.send(Event::Idle));
        }
        let collected = self.collect_work(&mut []);
        if let Err(error) = self.end_shift(&mut []).and(collected) {
            warn("the sandbox's last process has ended", error);
        }
    }
}
