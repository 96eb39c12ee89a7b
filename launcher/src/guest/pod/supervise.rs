//! The duties of a container's first process. The agent cannot kill that one, so it outlives any command.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use ai_sandbox_support::At;
use ai_sandbox_support::host::exit_code;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};

use super::signals::Signals;
use crate::Result;

/// What the command gets of the pod's grace period. The rest is for saving its work.
const STOP_TIME: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(50);

/// Runs the command to its end, and then ends what it has left running, so that the files stop changing.
pub(super) fn run(command: &mut Command, signals: &mut Signals) -> Result<u8> {
    let child = Pid::from_child(&command.spawn().at("run", command.get_program())?);
    let mut told_to_stop = None;
    let status = loop {
        for signal in signals.pending() {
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
        let _ = kill_process_group(Pid::INIT, Signal::KILL);
    }
    Ok(exit_code(ExitStatus::from_raw(status.as_raw())))
}
