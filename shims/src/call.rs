//! A command to judge, and what a tool's module makes of it.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_evaluate::{Match, Unknown};

use crate::gate::Shim;

/// A command to judge.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub program: Program,
    /// The name that it is started under.
    pub argv0: &'a OsStr,
    pub args: &'a [OsString],
    /// The way to the real tool, if that is installed.
    pub shim: Option<&'a Shim>,
    /// The gate's directory, in which gh's shim finds a git to ask.
    pub gate: Option<&'a Path>,
    pub purpose: Purpose,
}

/// Why a command is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The command runs if it passes, and what it starts in turn meets the gate again.
    Run,
    /// Only the verdict is wanted.
    Explain,
}

/// The rules that a command matches, and how to start it if they let it run.
pub(crate) struct Evaluation<'p> {
    pub matches: Vec<Match<'p>>,
    /// Variables to set for the real tool.
    pub environment: Vec<(&'static str, OsString)>,
    /// Whether the real tool's output has to pass a filter that masks passwords.
    pub masks_output: bool,
}

impl<'p> Evaluation<'p> {
    /// The matches that `collect` adds. If it cannot read the whole command, that is one more.
    pub fn of(
        tool: Tool,
        collect: impl FnOnce(&mut Vec<Match<'p>>) -> Result<(), Unknown>,
    ) -> Self {
        let mut matches = Vec::new();
        if let Err(why) = collect(&mut matches) {
            matches.push(Match::unreadable(tool, why));
        }
        Self {
            matches,
            environment: Vec::new(),
            masks_output: false,
        }
    }
}
