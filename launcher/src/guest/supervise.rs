//! The duties of a container's first process. The agent cannot kill that one, so it outlives any command.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use ai_sandbox_support::At;
use ai_sandbox_support::host::exit_code;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};
use rustix::termios::tcsetpgrp;

use super::signals::Signals;
use crate::Result;
use crate::inside::ENTRYPOINT;

/// What the command gets of the pod's grace period. The rest is for saving its work.
const STOP_TIME: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(50);

/// Runs the command to its end, and then ends what it has left running, so that the files stop changing.
pub(super) fn run(command: &[OsString], signals: &mut Signals) -> Result<u8> {
    let mut enter = Command::new(ENTRYPOINT);
    enter.args(["enter", "--"]).args(command).process_group(0);
    let child = Pid::from_child(&enter.spawn().at("run", ENTRYPOINT)?);
    // A terminal's keys are for the command alone. It is stopped if it has tried to read before this.
    if tcsetpgrp(io::stdin(), child).is_ok() {
        let _ = kill_process_group(child, Signal::CONT);
    }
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
    end_all_others();
    Ok(exit_code(ExitStatus::from_raw(status.as_raw())))
}

/// Kills every other process of the container.
pub(super) fn end_all_others() {
    if getpid().is_init() {
        // To `kill`, the group of process 1 means all those.
        let _ = kill_process_group(Pid::INIT, Signal::KILL);
    }
}
