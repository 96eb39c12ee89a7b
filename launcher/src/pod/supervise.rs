//! The duties of a container's first process. The agent cannot kill that one, so it outlives any command.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ai_sandbox_support::At;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::{LaunchError, Result};

/// What the command gets of the pod's grace period. The rest is for saving its work.
const STOP_TIME: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(50);

pub(super) struct Supervisor(Signals);

impl Supervisor {
    pub fn new() -> Result<Self> {
        Ok(Self(
            Signals::new([SIGHUP, SIGINT, SIGTERM]).at("handle signals in", "ai-sandbox")?,
        ))
    }

    /// Fails if the pod has been told to stop.
    pub fn check(&mut self) -> Result<()> {
        self.0
            .pending()
            .next()
            .map_or(Ok(()), |_| Err(LaunchError::Interrupted))
    }

    /// Runs the command to its end, and then ends what it has left running, so that the files stop changing.
    pub fn run(&mut self, command: &mut Command) -> Result<u8> {
        let child = Pid::from_child(&command.spawn().at("run", command.get_program())?);
        let mut told_to_stop = None;
        let status = loop {
            for signal in self.0.pending().filter_map(Signal::from_named_raw) {
                told_to_stop.get_or_insert_with(Instant::now);
                let _ = kill_process(child, signal);
            }
            if told_to_stop.is_some_and(|time| time.elapsed() > STOP_TIME) {
                let _ = kill_process(child, Signal::KILL);
            }
            // Orphans become children of this process, and are reaped here too.
            match wait(WaitOptions::NOHANG) {
                Ok(Some((ended, status))) if ended == child => break status,
                Ok(Some(_)) => {}
                _ => sleep(POLL),
            }
        };
        if getpid().is_init() {
            // To `kill`, the group of process 1 means every other process of the container.
            let _ = rustix::process::kill_process_group(Pid::INIT, Signal::KILL);
        }
        let code = status
            .exit_status()
            .or(status.terminating_signal().map(|signal| 128 + signal));
        Ok(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
    }
}
