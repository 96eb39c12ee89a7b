//! The user's terminal, while a command in a sandbox has one of its own.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_support::question;
use ai_sandbox_support::sys::group_id;
use rustix::fs::fstat;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr};

use super::screen::Screen;
use crate::link::messages::{Size, Streams};

const VARIABLES: [&str; 5] = [
    "COLORTERM",
    "NO_COLOR",
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
];
const LEAVE_ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049l";
/// Ends a synchronised update, and turns off colours, the mouse, focus reports, bracketed paste and the extended
/// keyboard protocols. Then it shows the cursor.
const RESET: &[u8] =
    b"\x1b[?2026l\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b[<99u\x1b[>4m\x1b[?25h";

/// What this process's standard streams are.
pub(super) fn streams() -> Streams {
    let identity = |file: rustix::fs::Stat| (file.st_dev, file.st_ino);
    let mut terminal = None;
    if io::stdin().is_terminal() && io::stdout().is_terminal() && !is_in_background() {
        terminal = Some(size());
    }
    Streams {
        terminal,
        is_merged: fstat(io::stdout()).map(identity) == fstat(io::stderr()).map(identity),
    }
}

/// The streams for a detached command. It gets a terminal if it was started at one, even if stdout takes the run's name.
pub(super) fn detached_streams() -> Streams {
    let mut terminal = None;
    if question::can_ask() {
        terminal = Some(size_of(io::stdin()));
    }
    Streams {
        terminal,
        is_merged: terminal.is_some(),
    }
}

/// Whether stdin is a terminal that another job has. Reading it would stop this process.
pub(super) fn is_in_background() -> bool {
    tcgetpgrp(io::stdin()).is_ok_and(|group| group.as_raw_pid() != group_id())
}

pub(super) fn size() -> Size {
    size_of(io::stdout())
}

fn size_of(terminal: impl AsFd) -> Size {
    let size = tcgetwinsize(terminal);
    let (rows, columns) = size.map_or((0, 0), |size| (size.ws_row, size.ws_col));
    Size { rows, columns }
}

pub(super) fn variables() -> Variables {
    let value = |name: &str| Some((name.to_owned(), env::var(name).ok()?));
    VARIABLES.into_iter().filter_map(value).collect()
}

/// A terminal that passes every key on. It is as before once this is dropped.
pub(super) struct Raw {
    before: Termios,
    /// What the command has written to the screen.
    pub screen: Screen,
}

impl Raw {
    pub fn start() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self {
            before,
            screen: Screen::default(),
        })
    }
}

/// Resets the screen, unless the command has ended in order and so has had the chance.
pub(super) fn reset(screen: &Screen, status: Option<u8>) {
    let mut stdout = io::stdout();
    // On the main screen, this would move the cursor to where it was last saved.
    if screen.is_alternate() {
        let _ = stdout.write_all(LEAVE_ALTERNATE_SCREEN);
    }
    if screen.is_alternate() || status != Some(0) {
        let _ = stdout.write_all(RESET).and_then(|()| stdout.flush());
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.before);
    }
}
