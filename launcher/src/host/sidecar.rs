//! Under compose, the gateway's container does for the shared folder what a supervisor does under `run`.
//!
//! The first process of each agent's container keeps a connection open. The folder is watched and has checkpoints for as
//! long as there is one, and is the user's alone otherwise. `guest/watched.rs` is the other end.

use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use ai_sandbox_image::POLICY_FILE;
use ai_sandbox_support::{At, files};

use super::checkpoints::Recorder;
use super::guard::{Covered, Guard};
use crate::config::places::Workspace;
use crate::config::{Config, Layout, Options, Spec};
use crate::inside::{WATCH_SOCKET, WATCHING};
use crate::{LaunchError, Result, warn};

/// The most connections at once. The agent can open some too, which only keeps the watch going.
const MAX_CONTAINERS: usize = 64;
const RESTORE: &str =
    "docker compose -f .ai-sandbox/compose.yaml exec proxy ai-sandbox checkpoint restore";

/// The options of `gateway` that a compose file gives.
#[derive(Clone, Copy, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Watch {
    /// Watch the current folder while an agent's container runs
    #[arg(long, hide = true)]
    watch: bool,
    /// Take no checkpoints of it
    #[arg(long, hide = true, requires = "watch")]
    no_checkpoints: bool,
}

#[derive(Default)]
struct State {
    containers: usize,
    shift: Option<Shift>,
}

struct Shift {
    spec: Spec,
    guard: Guard,
    recorders: Vec<Recorder>,
}

impl Watch {
    /// Starts to serve the agents' containers, if the options ask for that.
    pub fn start(self) -> Result<()> {
        if !self.watch {
            return Ok(());
        }
        files::remove(Path::new(WATCH_SOCKET))?;
        let listener = UnixListener::bind(WATCH_SOCKET).at("listen on", WATCH_SOCKET)?;
        let state = Arc::<Mutex<State>>::default();
        let accept = move || {
            for stream in listener.incoming().flatten() {
                if Arc::strong_count(&state) <= MAX_CONTAINERS {
                    let state = Arc::clone(&state);
                    let _ = thread::Builder::new().spawn(move || self.attend(&state, stream));
                }
            }
        };
        thread::Builder::new()
            .spawn(accept)
            .map(drop)
            .map_err(LaunchError::NoThread)
    }

    /// Tells a container that it may start, or why not. At its end it gets the lines for its user.
    fn attend(self, state: &Mutex<State>, mut stream: UnixStream) -> io::Result<()> {
        if let Err(error) = self.join(&mut lock(state)) {
            return writeln!(stream, "{error}");
        }
        let _ =
            writeln!(stream, "{WATCHING}").and_then(|()| io::copy(&mut stream, &mut io::sink()));
        let lines = lock(state).leave();
        lines.iter().try_for_each(|line| writeln!(stream, "{line}"))
    }

    fn join(self, state: &mut State) -> Result<()> {
        if state.shift.is_none() {
            state.shift = Some(self.begin_shift()?);
        }
        state.containers += 1;
        Ok(())
    }

    fn begin_shift(self) -> Result<Shift> {
        let workspace = Workspace::here()?;
        let (mut guard, folder) = (Guard::claim(&workspace)?, workspace.folder.clone());
        let options = Options {
            policy: Some(POLICY_FILE.into()),
            ..Options::default()
        };
        let config = Config::for_sidecar(&options, &[], Vec::new())?;
        let spec = Spec::new(config, workspace, &folder, Layout::Portable)?;
        let mut recorders = Vec::new();
        if !self.no_checkpoints {
            recorders = Recorder::for_sandbox(&spec, &["compose".into()], guard.standing())?;
        }
        guard.watch(&spec, &Covered::new(drop))?;
        guard.hand_over(&spec)?;
        Ok(Shift {
            spec,
            guard,
            recorders,
        })
    }
}

impl State {
    /// Notes that a container has ended, and returns what to tell its user.
    fn leave(&mut self) -> Vec<String> {
        self.containers -= 1;
        let is_last = self.containers == 0;
        let Some(Shift {
            spec,
            guard,
            mut recorders,
        }) = self.shift.take_if(|_| is_last)
        else {
            return Vec::new();
        };
        guard.report(&spec);
        let (is_untouched, alerts) = (guard.changes() == Some(0), guard.alerts.clone());
        let standing = guard.release().unwrap_or_else(|error| {
            warn("the folder could not be checked", &error);
            alerts.raise(format!(
                "warning: look through .git/config and .git/hooks: {error}"
            ));
            super::guard::Standing::InUse
        });
        for recorder in &mut recorders {
            match is_untouched {
                true => recorder.finish_untouched(),
                false => recorder.finish(standing),
            }
        }
        let mut lines = alerts.take();
        if let (Some(first), false) = (recorders.first(), is_untouched) {
            lines.push(format!(
                "to restore the folder, run: {RESTORE} {}",
                first.span().start
            ));
        }
        lines
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
