//! Text for a person, with colour and through their pager if stdout is a terminal.

use std::env;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use ai_sandbox_git::memory_file;
use ai_sandbox_support::At;
use anstyle::{AnsiColor, Style};

use crate::Result;
use crate::git::trusted_program;

pub(super) const HEADING: Style = Style::new().bold();
pub(super) const ID: Style = AnsiColor::Yellow.on_default();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();
pub(super) const NOTE: Style = AnsiColor::Cyan.on_default();

/// Lines that are safe to print. Whoever adds one has escaped any text of the agent's in it.
pub(super) struct Page {
    text: String,
    has_colour: bool,
}

impl Page {
    pub fn new() -> Self {
        let is_unwanted = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_dumb = env::var_os("TERM").is_some_and(|kind| kind == "dumb");
        Self {
            text: String::new(),
            has_colour: io::stdout().is_terminal() && !is_unwanted && !is_dumb,
        }
    }

    pub fn paint(&self, style: Style, text: impl Display) -> String {
        match self.has_colour {
            true => format!("{style}{text}{style:#}"),
            false => text.to_string(),
        }
    }

    pub fn line(&mut self, text: impl Display) {
        let _ = writeln!(self.text, "{text}");
    }

    /// Starts a paragraph, unless this is the top.
    pub fn gap(&mut self) {
        if !self.is_empty() {
            self.line("");
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Becomes the pager, or else prints the text.
    pub fn show(self) -> Result<()> {
        if let Some(mut pager) = pager()
            && let Ok(mut input) = memory_file(self.text.as_bytes())
            && input.rewind().is_ok()
        {
            // As under git, less shows colours, and ends at once if the text fits the screen.
            if env::var_os("LESS").is_none() {
                pager.env("LESS", "FRX");
            }
            let _ = pager.stdin(input).exec();
        }
        Ok(io::stdout()
            .write_all(self.text.as_bytes())
            .at("write", "stdout")?)
    }
}

fn pager() -> Option<Command> {
    if !io::stdout().is_terminal() {
        return None;
    }
    let Some(text) = env::var_os("PAGER") else {
        let mut less = Command::new(trusted_program("less")?);
        less.arg("-R");
        return Some(less);
    };
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(&text);
    (!text.is_empty()).then_some(shell)
}
