//! The gh gate.

pub(crate) mod alias;
mod api;
mod checkout;
mod config;
mod facts;
pub(crate) mod mcp;
pub(crate) mod parse;
mod target;

use std::ffi::OsString;
use std::{env, fs, path};

use ai_sandbox_denylist::{Tool, Trigger};
use ai_sandbox_evaluate::github::ApiRequest;
use ai_sandbox_evaluate::{Invocation, Match, Operation, RuleSet, Unknown, grammars};

use self::alias::Aliases;
use self::api::ApiCall;
use self::checkout::Checkout;
use self::facts::GhFacts;
use crate::call::{Call, Evaluation};
use crate::gate::{BIN, Shim};

/// How many aliases may lead to one another.
const MAX_ALIASES: usize = 16;
const HELP_TOPICS: &[&str] = &[
    "environment",
    "exit-codes",
    "formatting",
    "mintty",
    "reference",
    "telemetry",
];

pub(crate) fn evaluate<'a>(call: Call<'a>, rules: &RuleSet<'a>) -> Evaluation<'a> {
    let mut command = GhCommand {
        rules,
        checkout: Checkout::new(call.gate, rules.policy),
        aliases: Aliases::default(),
        seen: Vec::new(),
        sets_up_git: false,
    };
    let mut evaluation = Evaluation::of(Tool::Gh, |matches| command.find(call.args, matches, 0));
    let path = call
        .shim
        .and_then(|shim| gh_path(shim, command.sets_up_git));
    evaluation
        .environment
        .extend(path.map(|path| ("GH_PATH", path)));
    evaluation
}

/// gh gives this path to its extensions and to git, and by default it is the real gh's.
fn gh_path(shim: &Shim, sets_up_git: bool) -> Option<OsString> {
    // The path would be written to git's config, and outlive a gate that `exec` made.
    if sets_up_git && shim.gate().join(BIN).exists() {
        return Some(OsString::new());
    }
    let is_real = |path: &OsString| {
        let real = shim
            .real_programs()
            .ok()
            .and_then(|programs| fs::canonicalize(programs.first()?).ok());
        path.is_empty() || fs::canonicalize(path).ok() == real
    };
    env::var_os("GH_PATH")
        .is_none_or(|path| is_real(&path))
        .then(|| path::absolute(&shim.entry).ok())?
        .map(Into::into)
}

/// A gh command, as it is followed through its aliases.
struct GhCommand<'a, 'r> {
    rules: &'r RuleSet<'a>,
    checkout: Checkout<'a>,
    aliases: Aliases,
    seen: Vec<Vec<OsString>>,
    sets_up_git: bool,
}

impl<'a> GhCommand<'a, '_> {
    fn find(
        &mut self,
        args: &[OsString],
        matches: &mut Vec<Match<'a>>,
        depth: usize,
    ) -> Result<(), Unknown> {
        let readings = parse::read(args)?;
        for invocation in &readings.invocations {
            self.sets_up_git |= matches!(
                invocation.command,
                "auth setup-git" | "auth login" | "auth refresh"
            );
            matches.extend(self.matches_of(invocation));
        }
        if readings.unknown_to == 0 {
            return Ok(());
        }
        // gh expands a plain alias inside its own process.
        let is_unknown = readings.unknown_to == grammars(Tool::Gh).len();
        let expansions = self.aliases.expand(args)?;
        if is_unknown
            && expansions.is_empty()
            && !args
                .first()
                .is_some_and(|word| HELP_TOPICS.iter().any(|topic| word == topic))
        {
            let unknown = Tool::split(Trigger::GH_UNKNOWN).map_or("", |(_, name)| name);
            matches.extend(self.matches_of(&Invocation::new(Tool::Gh, unknown)));
        }
        for words in expansions.into_iter().flatten() {
            if depth == MAX_ALIASES || self.seen.len() > 4 * MAX_ALIASES {
                return Err(Unknown::TooDeep {
                    what: "its aliases",
                    limit: MAX_ALIASES,
                });
            }
            if !self.seen.contains(&words) {
                self.seen.push(words.clone());
                self.find(&words, matches, depth + 1)?;
            }
        }
        Ok(())
    }

    /// `gh api` is two operations: the command, and the request that it sends.
    fn matches_of(&self, invocation: &Invocation) -> Vec<Match<'a>> {
        let api = (invocation.command == "api").then(|| ApiCall::new(invocation, &self.checkout));
        let facts = GhFacts {
            invocation,
            checkout: &self.checkout,
            api: api.as_ref(),
        };
        let mut matches = self.rules.find(Operation::Command(invocation), &facts);
        if let Some(api) = &api {
            matches.extend(
                self.rules
                    .find(Operation::GitHub(&ApiRequest::new("gh api", api)), &facts),
            );
        }
        matches
    }
}
