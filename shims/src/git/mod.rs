//! The git gate: finds the command that git would really run, and has it examined.

pub(crate) mod alias;
pub(crate) mod children;
mod config;
pub(crate) mod dashed;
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

use std::path::Path;

use ai_sandbox_denylist::Tool;

use self::alias::Meaning;
use self::children::{Lineage, Marker};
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
    let mut marker = Marker::named(line.name);
    let outcome = judge_line(hearing, &line, &mut marker, 0);
    if let Some(shim) = call.shim {
        hearing.environment.extend([
            ("GIT_EXEC_PATH", shim.slot().into()),
            marker.into_variable(),
        ]);
    }
    outcome
}

/// Sets `marker` to what this command's children should know it as.
fn judge_line(
    hearing: &mut Hearing,
    line: &Line,
    marker: &mut Marker,
    depth: usize,
) -> Result<(), Doubt> {
    let call = hearing.call;
    let mirror = call.shim.map(|shim| shim.slot());
    if let Some(shim) = call.shim.filter(|_| call.purpose == Purpose::Run) {
        let lineage = Lineage::new(call.argv0, shim);
        if lineage.is_gits_own(line) {
            *marker = Marker::of_child(line);
            return Ok(());
        }
        if lineage.carries_on_a_push(line) {
            *marker = Marker::named("push".as_ref());
        }
    }
    let repo = Repo::new(call.shim, &line.globals);
    if !line.globals.is_empty() {
        examine(hearing, &repo, line, &Invocation::new(Tool::Git, ""));
    }

    let name = line.name.to_str().unwrap_or_default();
    // Helpers all speak one protocol, whatever they are called.
    let is_helper = name.starts_with("credential-") && !name.starts_with("credential-cache");
    let name = if is_helper { "credential-store" } else { name };
    if tables::is_watched(Tool::Git, name) || hearing.has_own_rules() {
        for invocation in parse::readings(name, line.args)? {
            *marker = Marker::of(&invocation);
            examine(hearing, &repo, line, &invocation);
        }
    }
    let is_settled =
        hearing.is_refused() || mirror.is_none_or(|mirror| alias::is_command(line.name, mirror));
    let repo = hearing.repo.insert(repo);
    if is_settled {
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
    *marker = Marker::named(expanded.name);
    judge_line(hearing, &expanded, marker, depth + 1)
}
