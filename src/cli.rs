//! What the subcommands share: the `--policy` option, their result type, and printing.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::rules::GateRule;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_image::{Gate, load_policy, standard_policy};
use ai_sandbox_launcher::{LaunchError, project_policy};
use ai_sandbox_shims::{EXIT_BROKEN, refuse_behind_gate};
use jiff::{Span, SpanRelativeTo, Timestamp};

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
            (None, None) => standard_policy(),
        }
    }

    /// Like `load`, but the policy that the project names comes before the standard profile.
    pub fn load_in_project(&self) -> Result<Policy, LaunchError> {
        if self.file().is_none() && Gate::in_force().is_none() {
            return project_policy();
        }
        Ok(self.load()?)
    }
}

/// An exit status, or the error that ends a subcommand.
pub type Outcome = Result<u8, Box<dyn std::error::Error>>;

/// Refuses one of our own commands, which `words` spell, because it is run behind a gate.
pub fn for_a_person(gate: &Gate, rule: GateRule, words: &[&str]) -> Outcome {
    let command = words.first().unwrap_or(&"");
    let reason = format!("ai-sandbox {command} is for a person outside the sandbox");
    let advice = "give the user the command, and wait until they have run it";
    let finding = Finding::new(rule.id(), Class::Guard, Action::Block, reason, advice);
    Ok(refuse_behind_gate(&finding, words, &gate.policy()?))
}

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

/// A time, a date in UTC, or a span before now.
pub fn since(text: &str) -> Result<Timestamp, &'static str> {
    let before_now = || {
        let span = text.parse::<Span>()?.abs();
        Timestamp::now().checked_sub(span.to_duration(SpanRelativeTo::days_are_24_hours())?)
    };
    let time = text
        .parse()
        .or_else(|_| format!("{text}T00:00Z").parse())
        .or_else(|_| before_now());
    time.map_err(
        |_| "expected a span such as 8h or 2d, a date, or a time such as 2027-03-01T09:00Z",
    )
}
