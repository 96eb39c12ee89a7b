//! The gate for package managers. It starts none of them: all that a verdict needs is in argv, variables and files.

mod files;
mod launch;
mod managers;
pub(crate) mod npm;
mod release;
mod shell;
mod spec;

use std::path::Path;

use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_evaluate::{Facts, Invocation, Match, Operation, RuleSet, Unknown};

use self::launch::Launch;
use self::managers::ManagerFacts;
use self::npm::config::{Config, Installation};
use self::npm::facts::NpmFacts;
pub use self::shell::commands as shell_commands;
use crate::call::{Call, Evaluation};
use crate::readings::Readings;

/// How often one launcher may start another, as in `npx npx npm`.
const MAX_LAUNCHES: usize = 8;

pub(crate) fn evaluate<'a>(call: Call<'a>, rules: &RuleSet<'a>) -> Evaluation<'a> {
    // node decodes its arguments in the same way.
    let args = call.args.iter().map(|arg| arg.to_string_lossy());
    let args: Vec<_> = args.map(String::from).collect();
    // bun is one file, which goes by the name that it is given.
    let name = Path::new(call.argv0).file_name().unwrap_or_default();
    let program = match call.program.tool() {
        Tool::Bun if name.as_encoded_bytes().ends_with(b"bunx") => Program::Bunx,
        Tool::Bun => Program::Bun,
        _ => call.program,
    };
    let installation = Installation::behind(call.shim);
    Evaluation::of(program.tool(), |matches| {
        Command { rules, matches }.program(program, &args, Some(&installation), 0)
    })
}

/// The readings of the `command` of an operator's rule.
pub(crate) fn rule_readings(program: Program, words: &[String]) -> Readings {
    match program.tool() {
        Tool::Npm => npm::rule_readings(program, words),
        _ => managers::parse::readings(program, words).unwrap_or_default(),
    }
}

/// A command, as it is followed into the package managers that it starts.
struct Command<'a, 'r> {
    rules: &'r RuleSet<'a>,
    matches: &'r mut Vec<Match<'a>>,
}

impl Command<'_, '_> {
    /// `installation` is what stands behind the shim. There is none for a program that a launcher fetches.
    fn program(
        &mut self,
        program: Program,
        args: &[String],
        installation: Option<&Installation>,
        depth: usize,
    ) -> Result<(), Unknown> {
        if depth > MAX_LAUNCHES {
            return Err(Unknown::TooDeep {
                what: "its launchers and aliases",
                limit: MAX_LAUNCHES,
            });
        }
        if program.tool() == Tool::Npm {
            for invocation in &npm::readings(program, args) {
                let config = &Config::new(invocation, installation);
                if !config.asks_for_usage()? {
                    let launches = &npm::launches(invocation, config)?;
                    let facts = NpmFacts {
                        invocation,
                        config,
                        launches,
                    };
                    self.invocation(invocation, &facts, launches, depth)?;
                }
            }
            return Ok(());
        }
        let readings = managers::parse::readings(program, args)?;
        for invocation in &readings.invocations {
            let launches = &managers::launches(invocation)?;
            let facts = ManagerFacts {
                invocation,
                launches,
                is_guessed: readings.is_guessed,
            };
            self.invocation(invocation, &facts, launches, depth)?;
        }
        Ok(())
    }

    fn invocation(
        &mut self,
        invocation: &Invocation,
        facts: &dyn Facts,
        launches: &[Launch],
        depth: usize,
    ) -> Result<(), Unknown> {
        // An operator's rule for `npx tool` holds at any version, and in `-c` text.
        if !self.rules.own.is_empty() {
            for Launch { program, args } in launches {
                let operands = [program].into_iter().chain(args).map(Into::into).collect();
                self.matches.extend(self.rules.find_own(&Invocation {
                    operands,
                    ..invocation.clone()
                }));
            }
        }
        self.matches
            .extend(self.rules.find(Operation::Command(invocation), facts));
        // A package manager that a launcher fetches, or finds in the project, meets no shim of its own.
        for launch in launches {
            if let Some(program) = launch.package_manager() {
                self.program(program, &launch.args, None, depth + 1)?;
            }
        }
        Ok(())
    }
}
