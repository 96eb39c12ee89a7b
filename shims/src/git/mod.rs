//! The git gate: finds the command that git would really run, and the rules that it matches.

pub(crate) mod alias;
pub(crate) mod children;
pub(crate) mod dashed;
mod driver;
mod facts;
pub(crate) mod gemini;
pub(crate) mod hooks;
pub(crate) mod line;
pub(crate) mod listing;
pub(crate) mod loss;
pub(crate) mod parse;
pub(crate) mod private_config;
pub(crate) mod push;
mod query;
mod recovery;
pub(crate) mod scratch;

use std::ffi::OsString;
use std::path::Path;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::known::FILTER_REPO;
use ai_sandbox_evaluate::{Invocation, Match, Operation, RuleSet, Unknown, tables};
use ai_sandbox_git::Repo;
use ai_sandbox_git::repo::FindGit;

use self::alias::Meaning;
use self::children::{ENCLOSING_COMMAND, Origin, family_name};
use self::facts::GitFacts;
use self::line::Line;
use crate::call::{Call, Evaluation, Purpose};

/// How many aliases may lead to one another.
const MAX_ALIASES: usize = 32;

/// Finds the rules that a git command matches. Also gives its repository, with what git has told of it.
pub(crate) fn evaluate<'a>(
    call: Call<'a>,
    rules: &RuleSet<'a>,
) -> (Evaluation<'a>, Option<Repo<'a>>) {
    let program = Path::new(call.argv0).file_name().unwrap_or_default();
    let line = Line::parse(program, call.args);
    let mut command = Search {
        call,
        rules,
        name: line.as_ref().map(|line| line.name.to_owned()),
        repo: None,
        may_show_a_secret: false,
    };
    let mut evaluation = Evaluation::of(Tool::Git, |matches| {
        line.map_or(Ok(()), |line| command.find(&line, matches, 0))
    });
    if let Some(shim) = call.shim {
        // Even `git --exec-path`, which has no command, has to name the mirror.
        let variables = &mut evaluation.environment;
        variables.push(("GIT_EXEC_PATH", shim.slot().into()));
        variables.extend(command.name.map(|name| (ENCLOSING_COMMAND, name)));
    }
    evaluation.masks_output = command.may_show_a_secret;
    (evaluation, command.repo)
}

/// The search for a git command's matches, which follows it through aliases and autocorrect.
struct Search<'a, 'r> {
    call: Call<'a>,
    rules: &'r RuleSet<'a>,
    /// What the command's children should know it as.
    name: Option<OsString>,
    repo: Option<Repo<'a>>,
    may_show_a_secret: bool,
}

impl<'a> Search<'a, '_> {
    fn find(
        &mut self,
        line: &Line,
        matches: &mut Vec<Match<'a>>,
        depth: usize,
    ) -> Result<(), Unknown> {
        let Self { call, rules, .. } = *self;
        let origin = match call.shim {
            Some(shim) if call.purpose == Purpose::Run => children::origin(call.argv0, shim, line),
            _ => Origin::Other,
        };
        if origin == Origin::Git {
            return Ok(());
        }
        let finder = call.shim.map(|shim| shim as &dyn FindGit);
        let repo = &*self.repo.insert(Repo::new(finder, &line.globals));
        let mut find = |invocation: &Invocation| {
            let facts = GitFacts::new(call, rules.policy, repo, line, invocation, origin);
            let mut found = rules.find(Operation::Command(invocation), &facts);
            found.retain(|found| !facts.leaves_to_gateway(found.rule.id()));
            matches.extend(found);
        };
        if !line.globals.is_empty() {
            find(&Invocation::new(Tool::Git, ""));
        }

        let name = line.name.to_str().unwrap_or_default();
        // Helpers all speak one protocol, whatever they are called.
        let is_helper = name.starts_with("credential-") && !name.starts_with("credential-cache");
        let name = if is_helper { "credential-store" } else { name };
        if name == FILTER_REPO {
            find(&Invocation {
                operands: line.args.to_vec(),
                ..Invocation::new(Tool::Git, FILTER_REPO)
            });
        } else if tables::has_rules(Tool::Git, name) || !rules.own.is_empty() {
            for invocation in parse::readings(name, line.args)? {
                self.name = Some(family_name(&invocation).into());
                find(&invocation);
            }
        }
        self.may_show_a_secret = listing::may_show_a_secret(repo, rules.policy, name, line.args);
        let Some(words) = expansion(call, repo, line, depth)? else {
            return Ok(());
        };
        let words = [&words, line.args].concat();
        let Some(mut expanded) = Line::parse("git".as_ref(), &words) else {
            return Ok(());
        };
        expanded.globals.splice(..0, line.globals.iter().cloned());
        self.name = Some(expanded.name.to_owned());
        self.find(&expanded, matches, depth + 1)
    }
}

/// The words that git would run in place of a name that is none of its commands, if they are to be judged here.
fn expansion(
    call: Call,
    repo: &Repo,
    line: &Line,
    depth: usize,
) -> Result<Option<Vec<OsString>>, Unknown> {
    let Some(shim) = call.shim else {
        return Ok(None);
    };
    // git cannot start in a directory that does not exist.
    if alias::is_command(line.name, shim.slot())
        || (repo.changes_directory() && !repo.directory().is_dir())
    {
        return Ok(None);
    }
    if depth == MAX_ALIASES {
        return Err(Unknown::TooDeep {
            what: "its aliases",
            limit: MAX_ALIASES,
        });
    }
    Ok(match alias::meaning(repo, line.name)? {
        Meaning::Guess(command) => Some(vec![command.into()]),
        // git runs an alias as a child, which meets the gate with the words spelled out.
        Meaning::Alias(words) if call.purpose == Purpose::Explain => Some(words),
        Meaning::Alias(_) | Meaning::Other => None,
    })
}
