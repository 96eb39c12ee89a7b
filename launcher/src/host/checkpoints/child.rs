//! Runs a command as a child, in such a way that the caller can hardly tell this process from the command itself.

use std::io::{self, IsTerminal};
use std::process::Command;

use ai_sandbox_support::At;
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, kill_process, setrlimit, waitpid,
};
use signal_hook::consts::{
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1,
    SIGUSR2, SIGWINCH,
};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::low_level::emulate_default_handler;

use crate::Result;

/// The signals that are meant for the command when they are sent to this process.
const PASSED_ON: [i32; 10] = [
    SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH,
];

/// How a command has ended.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Exited(u8),
    Killed(i32),
}

impl Ending {
    /// Returns the command's exit status, or ends this process by the signal that ended the command.
    pub fn imitate(self) -> u8 {
        match self {
            Self::Exited(status) => status,
            Self::Killed(signal) => {
                // A core dump of this process would take the place of the command's.
                let none = Some(0);
                let (current, maximum) = (none, none);
                let _ = setrlimit(Resource::Core, Rlimit { current, maximum });
                let _ = emulate_default_handler(signal);
                128 + signal as u8
            }
        }
    }
}

/// Runs a command to its end. From its start on, none of the signals that are passed on can end this process.
pub(super) fn run(command: &mut Command) -> Result<Ending> {
    let program = command.get_program().to_owned();
    // The handlers come second, so that the command inherits which signals are ignored, as under `nohup`.
    let child = Pid::from_child(&command.spawn().at("run", &program)?);
    let caught = PASSED_ON.iter().chain(&[SIGCHLD, SIGPIPE]);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(caught).at("wait for", &program)?;
    loop {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        if let Some((_, status)) = waitpid(Some(child), options).at("wait for", &program)? {
            if let Some(code) = status.exit_status() {
                return Ok(Ending::Exited(code as u8));
            }
            if let Some(signal) = status.terminating_signal() {
                return Ok(Ending::Killed(signal));
            }
            // The shell takes the terminal back only when its own child stops.
            if io::stdin().is_terminal() || io::stderr().is_terminal() {
                let _ = emulate_default_handler(SIGTSTP);
            }
        }
        for info in signals.wait() {
            // A terminal's keys reach the whole process group. Its hang-up may reach only the leader.
            let is_from_kernel = info.si_code > 0;
            let has_reached_child = is_from_kernel && !matches!(info.si_signo, SIGHUP | SIGALRM);
            if PASSED_ON.contains(&info.si_signo)
                && !has_reached_child
                && let Some(signal) = Signal::from_named_raw(info.si_signo)
            {
                let _ = kill_process(child, signal);
            }
        }
    }
}
