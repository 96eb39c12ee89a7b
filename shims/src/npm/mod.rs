//! The npm and npx gate. It never starts node: all that a verdict needs is in argv, variables and files.

mod config;
mod facts;
mod files;
mod launch;
pub(crate) mod npmrc;
pub(crate) mod npx;
mod other_managers;
pub(crate) mod parse;
mod project;
mod release;
mod shell;
mod spec;
mod target;

use std::slice;

use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_engine::{Invocation, Match, Operation, RuleSet, Unknown, grammars};

use self::config::{Config, Installation};
use self::facts::NpmFacts;
use self::launch::Launch;
use crate::call::{Call, Evaluation};
use crate::readings::Readings;

/// How often one launcher may start another, as in `npx npx npm`.
const MAX_LAUNCHES: usize = 8;

/// What runs an npm command.
#[derive(Clone, Copy)]
enum Runner<'a> {
    /// The npm behind the shim.
    Installed(&'a Installation<'a>),
    /// An npm of any version, fetched by npx.
    Fetched,
    /// yarn or pnpm, which take no dry run from npm's config.
    Other,
}

pub(crate) fn evaluate<'a>(call: Call<'a>, rules: &RuleSet<'a>) -> Evaluation<'a> {
    // node decodes its arguments in the same way.
    let args: Vec<String> = call
        .args
        .iter()
        .map(|arg| arg.to_string_lossy().into_owned())
        .collect();
    let installation = Installation::behind(call.shim);
    Evaluation::of(Tool::Npm, |matches| {
        NpmCommand { rules, matches }.program(
            call.program,
            &args,
            Runner::Installed(&installation),
            0,
        )
    })
}

/// What each version would run, without repeats.
fn readings(program: Program, args: &[String]) -> Vec<Invocation> {
    let read = |grammar| match program {
        Program::Npx => parse::parse(grammar, &npx::as_npm_exec(grammar, args)),
        _ => parse::parse(grammar, args),
    };
    let mut readings: Vec<_> = grammars(Tool::Npm).iter().filter_map(read).collect();
    readings.dedup();
    readings
}

/// The readings of the `command` of an operator's rule.
pub(crate) fn rule_readings(program: Program, words: &[String]) -> Readings {
    let is_unknown = |word: &String| {
        let lacks_it = |grammar| {
            parse::options_and_operands(grammar, slice::from_ref(word))
                .options
                .is_empty()
        };
        word.starts_with('-') && grammars(Tool::Npm).iter().all(lacks_it)
    };
    let mut invocations = readings(program, words);
    // No rule is tried on a command that only asks for help.
    invocations.retain(|reading| !reading.on("usage"));
    Readings {
        invocations,
        is_guessed: program == Program::Npm
            && words
                .iter()
                .take_while(|word| *word != "--")
                .any(is_unknown),
        ..Readings::default()
    }
}

/// An npm command, as it is followed into the package managers that it starts.
struct NpmCommand<'a, 'r> {
    rules: &'r RuleSet<'a>,
    matches: &'r mut Vec<Match<'a>>,
}

impl NpmCommand<'_, '_> {
    fn program(
        &mut self,
        program: Program,
        args: &[String],
        runner: Runner,
        depth: usize,
    ) -> Result<(), Unknown> {
        readings(program, args)
            .iter()
            .try_for_each(|invocation| self.invocation(invocation, runner, depth))
    }

    fn invocation(
        &mut self,
        invocation: &Invocation,
        runner: Runner,
        depth: usize,
    ) -> Result<(), Unknown> {
        let config = Config::new(invocation, runner);
        if config.asks_for_usage()? {
            return Ok(());
        }
        let launches = launch::launches(invocation, &config)?;
        // An operator's rule for `npx tool` holds at any version, and in `-c` text.
        for Launch { program, args } in launches.iter().filter(|_| !self.rules.own.is_empty()) {
            let operands = [program].into_iter().chain(args).map(Into::into).collect();
            self.matches.extend(self.rules.find_own(&Invocation {
                operands,
                ..invocation.clone()
            }));
        }
        let facts = NpmFacts {
            invocation,
            config: &config,
            launches: &launches,
            is_npm: !matches!(runner, Runner::Other),
        };
        self.matches
            .extend(self.rules.find(Operation::Command(invocation), &facts));
        launches
            .iter()
            .try_for_each(|launch| self.launch(launch, depth + 1))
    }

    /// A package manager that npx fetches, or finds in the project, meets no shim of its own.
    fn launch(&mut self, launch: &Launch, depth: usize) -> Result<(), Unknown> {
        if depth > MAX_LAUNCHES {
            return Err(Unknown::TooDeep {
                what: "its launchers",
                limit: MAX_LAUNCHES,
            });
        }
        match launch.program.as_str() {
            "npm" => self.program(Program::Npm, &launch.args, Runner::Fetched, depth),
            "npx" => self.program(Program::Npx, &launch.args, Runner::Fetched, depth),
            _ => other_managers::as_npm(launch)?
                .iter()
                .try_for_each(|invocation| self.invocation(invocation, Runner::Other, depth)),
        }
    }
}
