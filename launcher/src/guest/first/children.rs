//! The other processes of a sandbox. Each orphan becomes a child of the first process, which reaps them all.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ai_sandbox_support::host::exit_code;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process_group, wait};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

/// How long the processes have to end by themselves.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct Children {
    /// The commands that are running, each with the way to report its exit status.
    commands: Arc<Mutex<HashMap<Pid, oneshot::Sender<u8>>>>,
    all_gone: Arc<Notify>,
}

impl Children {
    pub fn start() -> io::Result<Self> {
        let (children, mut changes) = (Self::default(), signal(SignalKind::child())?);
        let reaper = children.clone();
        tokio::spawn(async move {
            while changes.recv().await.is_some() {
                reaper.are_gone();
            }
        });
        Ok(children)
    }

    /// Starts a command, and returns its id and the way to its exit status.
    pub fn spawn(&self, command: &mut Command) -> io::Result<(Pid, oneshot::Receiver<u8>)> {
        let (pid, (report, status)) = (Pid::from_child(&command.spawn()?), oneshot::channel());
        self.commands().insert(pid, report);
        Ok((pid, status))
    }

    /// Reaps the processes that have ended, and says whether none is left.
    pub fn are_gone(&self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(None) => return false,
                // An agent stops itself at Ctrl-Z, but here it has no shell that could wake it.
                Ok(Some((pid, status))) if status.stopped() => {
                    if self.commands().contains_key(&pid) {
                        let _ = kill_process_group(pid, Signal::CONT);
                    }
                }
                Ok(Some((pid, status))) => {
                    if let Some(report) = self.commands().remove(&pid) {
                        let _ = report.send(exit_code(ExitStatus::from_raw(status.as_raw())));
                    }
                }
                Err(_) => {
                    self.all_gone.notify_waiters();
                    return true;
                }
            }
        }
    }

    pub async fn await_end(&self) {
        while !self.are_gone() {
            self.all_gone.notified().await;
        }
    }

    /// Ends every process, gently at first.
    pub async fn end(&self) {
        // To `kill`, the group of process 1 means every process. Only in a sandbox is that what is wanted.
        if !getpid().is_init() {
            return;
        }
        for signals in [&[Signal::TERM, Signal::CONT][..], &[Signal::KILL]] {
            for signal in signals {
                let _ = kill_process_group(Pid::INIT, *signal);
            }
            if timeout(GRACE, self.await_end()).await.is_ok() {
                return;
            }
        }
    }

    fn commands(&self) -> MutexGuard<'_, HashMap<Pid, oneshot::Sender<u8>>> {
        self.commands.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
