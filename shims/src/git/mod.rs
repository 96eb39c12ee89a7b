//! The git gate: finds the command that git would really run, and has it examined.

pub(crate) mod alias;
pub(crate) mod children;
mod config;
pub(crate) mod dashed;
mod driver;
mod examine;
mod hooks;
pub(crate) mod line;
pub(crate) mod loss;
pub(crate) mod parse;
pub(crate) mod porcelain;
pub(crate) mod push;
pub(crate) mod query;
mod recovery;
pub(crate) mod repo;
mod scratch;

use std::ffi::OsString;
use std::path::Path;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::known::FILTER_REPO;

use self::alias::Meaning;
use self::children::{ENCLOSING_COMMAND, Origin, family_name};
use self::examine::examine;
use self::line::Line;
use self::repo::Repo;
use crate::invocation::Invocation;
use crate::judge::{Doubt, Hearing, Purpose};
use crate::tables;

/// How many aliases may lead to one another.
const MAX_ALIASES: usize = 32;

pub(crate) fn judge(hearing: &mut Hearing) -> Result<(), Doubt> {
    let call = hearing.call;
    let program = Path::new(call.argv0).file_name().unwrap_or_default();
    let Some(line) = Line::parse(program, call.args) else {
        // `git --exec-path` has to name the mirror too.
        hearing
            .environment
            .extend(call.shim.map(|shim| ("GIT_EXEC_PATH", shim.slot().into())));
        return Ok(());
    };
    let mut marker = line.name.to_owned();
    let outcome = judge_line(hearing, &line, &mut marker, 0);
    if let Some(shim) = call.shim {
        hearing.environment.extend([
            ("GIT_EXEC_PATH", shim.slot().into()),
            (ENCLOSING_COMMAND, marker),
        ]);
    }
    outcome
}

/// Sets `marker` to what this command's children should know it as.
fn judge_line(
    hearing: &mut Hearing,
    line: &Line,
    marker: &mut OsString,
    depth: usize,
) -> Result<(), Doubt> {
    let call = hearing.call;
    let mirror = call.shim.map(|shim| shim.slot());
    let origin = match call.shim.filter(|_| call.purpose == Purpose::Run) {
        Some(shim) => children::origin(call.argv0, shim, line),
        None => Origin::Other,
    };
    if origin == Origin::Git {
        return Ok(());
    }
    let repo = Repo::new(call.shim, &line.globals);
    if !line.globals.is_empty() {
        examine(
            hearing,
            &repo,
            line,
            &Invocation::new(Tool::Git, ""),
            origin,
        );
    }

    let name = line.name.to_str().unwrap_or_default();
    // Helpers all speak one protocol, whatever they are called.
    let is_helper = name.starts_with("credential-") && !name.starts_with("credential-cache");
    let name = if is_helper { "credential-store" } else { name };
    if name == FILTER_REPO {
        let invocation = Invocation {
            operands: line.args.to_vec(),
            ..Invocation::new(Tool::Git, FILTER_REPO)
        };
        examine(hearing, &repo, line, &invocation, origin);
    } else if tables::is_watched(Tool::Git, name) || hearing.has_own_rules() {
        for invocation in parse::readings(name, line.args)? {
            *marker = family_name(&invocation).into();
            examine(hearing, &repo, line, &invocation, origin);
        }
    }
    let is_settled =
        hearing.is_refused() || mirror.is_none_or(|mirror| alias::is_command(line.name, mirror));
    let repo = hearing.repo.insert(repo);
    // git cannot start in a directory that does not exist.
    if is_settled || (repo.changes_directory() && !repo.directory().is_dir()) {
        return Ok(());
    }
    if depth == MAX_ALIASES {
        return Err(Doubt::TooDeep {
            what: "its aliases",
            limit: MAX_ALIASES,
        });
    }
    let words = match alias::meaning(repo, line.name)? {
        Meaning::Guess(command) => vec![command.into()],
        // git runs an alias as a child, which meets the gate with the words spelled out.
        Meaning::Alias(words) if call.purpose == Purpose::Explain => words,
        Meaning::Alias(_) | Meaning::Other => return Ok(()),
    };
    let words = [&words, line.args].concat();
    let Some(mut expanded) = Line::parse("git".as_ref(), &words) else {
        return Ok(());
    };
    expanded.globals.splice(..0, line.globals.iter().copied());
    *marker = expanded.name.to_owned();
    judge_line(hearing, &expanded, marker, depth + 1)
}
