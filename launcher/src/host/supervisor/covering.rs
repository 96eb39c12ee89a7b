//! The covers that depend on what is in the shared folders, at the start of a shift and during it.

use std::path::{Path, PathBuf};

use super::{Event, Supervisor};
use crate::config::Layout;
use crate::config::covers::NOTHING;
use crate::config::mount::Mount;
use crate::config::places::from_here;
use crate::host::checkpoints::Recorder;
use crate::host::guard::hard_links::{self, Suspects};
use crate::host::guard::{Exposed, Need, own_builds, stand_ins};
use crate::{LaunchError, Result, say_paths, warn};

impl Supervisor {
    /// Adds the covers that depend on what is in the shared folders now.
    pub(super) fn add_covers(&mut self, recorders: &[Recorder], exposed: &Exposed) -> Result<()> {
        let uncovered = stand_ins::put_in_place(&mut self.spec, &exposed.secret_candidates)?;
        let too_large = Vec::from_iter(recorders.iter().flat_map(Recorder::too_large_to_keep));
        let names = Vec::from_iter(too_large.iter().map(|path| from_here(path).to_owned()));
        let mounter = match &self.running {
            None => None,
            Some(running) if running.mounter.is_some() => running.mounter.clone(),
            Some(_) if let Some(path) = uncovered.first() => {
                // No later command may take it for covered.
                let _ = self.events.send(Event::Stop);
                let why = "holds a secret, and a running container cannot cover it; the sandbox is stopped, so run this again";
                return Err(LaunchError::bad_path(from_here(path), why));
            }
            Some(_) => {
                let statement = "a container keeps its mounts, so these are read-only inside only if they were when it started";
                say_paths(statement, &names);
                self.covered.confirm(None);
                return Ok(());
            }
        };
        let spec = &mut self.spec;
        // A file that is hidden stays so when it comes back.
        let mut covers = std::mem::take(&mut spec.covers);
        covers.retain(|cover| {
            spec.on_host(&cover.target).symlink_metadata().is_ok()
                || cover.source == Path::new(NOTHING)
        });
        spec.covers = covers;
        for path in &too_large {
            spec.protect(path, None)?;
        }
        say_paths(
            "no checkpoint could bring these back, so they are read-only inside",
            &names,
        );
        spec.protect_worktrees();
        if let (Layout::Container, Some(shift)) = (spec.layout, &mut self.shift) {
            shift.mount_points = own_builds::cover_all(spec, &exposed.builds)?;
        }
        let mut suspects = Vec::from_iter(recorders.iter().map(Recorder::suspects));
        if recorders.is_empty() {
            let all_of = |folder: &Mount| Suspects {
                folder: folder.source.clone(),
                paths: vec![PathBuf::new()],
            };
            suspects.extend(spec.writable_folders().map(all_of));
        }
        hard_links::separate(spec, &suspects)?;
        spec.hosts_sockets = Vec::from_iter(
            exposed
                .sockets
                .iter()
                .filter_map(|socket| spec.hide_socket(socket)),
        );
        if let Some(mounter) = mounter {
            self.covered.expect(spec);
            mounter.cover(&[&spec.covers[..], &spec.hosts_sockets].concat())?;
            self.covered.confirm(Some(mounter));
        }
        Ok(())
    }

    /// Covers what the user has added to the shared folders while the agent runs. A container cannot have that.
    pub(super) fn cover_now(&mut self, need: Need) {
        let (Some(mounter), Some(_)) = (
            self.running.as_ref().and_then(|it| it.mounter.clone()),
            &self.shift,
        ) else {
            return;
        };
        let (spec, mut outcome) = (&mut self.spec, Ok(()));
        match need {
            Need::Separation(builds) => outcome = hard_links::separate_builds(spec, &builds),
            _ => spec.protect_worktrees(),
        }
        let new = self.covered.add(spec);
        if !new.is_empty() {
            outcome = outcome.and(mounter.cover(&new));
        }
        if let Err(error) = outcome {
            warn(
                "something that was added during the run is not covered",
                error,
            );
        }
    }
}
