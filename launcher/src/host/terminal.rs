//! The user's terminal, while a command in a sandbox has one of its own.

use std::env;
use std::io::{self, IsTerminal, Write};

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_support::sys::group_id;
use rustix::fs::fstat;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr};

use crate::link::messages::{Size, Streams};

const VARIABLES: [&str; 5] = [
    "COLORTERM",
    "NO_COLOR",
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
];
/// These end with `h` to enter the alternate screen, and with `l` to leave it.
const ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049";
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

/// Whether stdin is a terminal that another job has. Reading it would stop this process.
pub(super) fn is_in_background() -> bool {
    tcgetpgrp(io::stdin()).is_ok_and(|group| group.as_raw_pid() != group_id())
}

pub(super) fn size() -> Size {
    let size = tcgetwinsize(io::stdout());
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
    is_on_alternate_screen: bool,
    /// The end of the output, in which a sequence may have started.
    tail: Vec<u8>,
}

impl Raw {
    pub fn start() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self {
            before,
            is_on_alternate_screen: false,
            tail: Vec::new(),
        })
    }

    /// Notes what the command has written to the screen.
    pub fn follow(&mut self, output: &[u8]) {
        self.tail.extend(output);
        for sequence in self.tail.windows(ALTERNATE_SCREEN.len() + 1) {
            if let Some([mode]) = sequence.strip_prefix(ALTERNATE_SCREEN) {
                self.is_on_alternate_screen = *mode == b'h';
            }
        }
        self.tail
            .drain(..self.tail.len().saturating_sub(ALTERNATE_SCREEN.len()));
    }

    /// Resets the screen, unless the command has ended in order and so has had the chance.
    pub fn finish(self, status: Option<u8>) {
        let mut stdout = io::stdout();
        // On the main screen, this would move the cursor to where it was last saved.
        if self.is_on_alternate_screen {
            let _ = stdout.write_all(&[ALTERNATE_SCREEN, b"l"].concat());
        }
        if self.is_on_alternate_screen || status != Some(0) {
            let _ = stdout.write_all(RESET).and_then(|()| stdout.flush());
        }
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.before);
    }
}
