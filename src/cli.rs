//! What the subcommands share: the `--policy` option, their result type, and printing.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_image::{Gate, load_policy};
use ai_sandbox_shims::EXIT_BROKEN;

#[derive(clap::Args)]
pub struct PolicyArg {
    /// The policy file [default: that of the gate in force, or else the standard profile]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl PolicyArg {
    pub fn file(&self) -> Option<&Path> {
        self.policy.as_deref()
    }

    pub fn load(&self) -> Result<Policy, ai_sandbox_image::Error> {
        match (self.file(), Gate::in_force()) {
            (Some(file), _) => Ok(load_policy(file)?.0),
            (None, Some(gate)) => gate.policy(),
            (None, None) => Ok(Policy::default()),
        }
    }
}

/// An exit status, or the error that ends a subcommand.
pub type Outcome = Result<u8, Box<dyn std::error::Error>>;

pub fn fail(error: impl Display) -> u8 {
    let _ = writeln!(io::stderr(), "ai-sandbox: error: {error}");
    EXIT_BROKEN
}

/// Prints a line. Unlike `println!`, it does not panic if stdout is closed or full.
pub fn print(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(serde_json::to_string_pretty(value)?)
}
