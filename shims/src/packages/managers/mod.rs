//! pnpm, yarn, bun, corepack, cargo and uv, which one parser reads.

mod cargo;
mod dialect;
pub(super) mod parse;
mod target;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::probe::{NpmProbe, Probe};
use ai_sandbox_evaluate::{Answer, Facts, Invocation, Target, Unknown};

use self::dialect::Dialect;
use super::launch::Launch;
use super::{release, shell};

pub(super) struct ManagerFacts<'a> {
    pub invocation: &'a Invocation,
    pub launches: &'a [Launch],
    /// It has an unknown option, which could choose another package.
    pub is_guessed: bool,
}

impl Facts for ManagerFacts<'_> {
    fn targets(&self) -> Vec<Target> {
        if self.is_guessed {
            return Vec::new();
        }
        target::packages(self.invocation).unwrap_or_default()
    }

    fn probe(&self, probe: Probe) -> Answer {
        match probe {
            Probe::Npm(NpmProbe::RunsReleaseTool) => Ok(release::harm(self.launches)),
            _ => Err(Unknown::FOREIGN_PROBE),
        }
    }
}

/// The programs that a command would start. An alias of cargo's counts as starting cargo again.
pub(super) fn launches(invocation: &Invocation) -> Result<Vec<Launch>, Unknown> {
    let launchers = Dialect::of(invocation.tool).launchers;
    if !launchers.contains(&invocation.command) {
        return Ok(Vec::new());
    }
    let words = invocation.operand_texts();
    let Some((first, rest)) = words.split_first() else {
        return Ok(Vec::new());
    };
    if invocation.tool == Tool::Cargo {
        let again = |alias: Vec<String>| Launch {
            program: Tool::Cargo.name().to_owned(),
            args: [&alias, rest].concat(),
        };
        return Ok(cargo::aliases(first)?.into_iter().map(again).collect());
    }
    let is_shell_text = (invocation.command == "exec" || invocation.on("shell-mode"))
        && first.contains(char::is_whitespace);
    if !is_shell_text {
        return Ok(Vec::from_iter(Launch::of(&words)?));
    }
    let mut commands = shell::commands(first)?;
    if let Some(last) = commands.last_mut() {
        last.extend_from_slice(rest);
    }
    commands
        .iter()
        .filter_map(|words| Launch::of(words).transpose())
        .collect()
}
