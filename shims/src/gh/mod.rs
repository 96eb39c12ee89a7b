//! The gh gate.

pub(crate) mod alias;
pub(crate) mod api;
mod checkout;
mod config;
pub(crate) mod parse;
mod target;

use std::ffi::OsString;
use std::{env, fs, path};

use ai_sandbox_denylist::probe::{GhProbe, Probe};
use ai_sandbox_denylist::{Tool, Trigger};

use self::alias::Aliases;
use self::api::Request;
use self::checkout::Checkout;
use crate::ancestry;
use crate::gate::{BIN, Shim};
use crate::git::children::enclosing_command;
use crate::invocation::Invocation;
use crate::judge::{Doubt, Harm, Hearing};
use crate::tables::grammars;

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

pub(crate) fn judge(hearing: &mut Hearing) -> Result<(), Doubt> {
    let call = hearing.call;
    let mut walk = Walk {
        checkout: Checkout::new(call.gate, hearing.policy),
        aliases: Aliases::default(),
        seen: Vec::new(),
        sets_up_git: false,
    };
    let outcome = walk.judge(hearing, call.args, 0);
    hearing.environment.extend(
        call.shim
            .and_then(|shim| gh_path(shim, walk.sets_up_git))
            .map(|path| ("GH_PATH", path)),
    );
    outcome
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

struct Walk<'a> {
    checkout: Checkout<'a>,
    aliases: Aliases,
    seen: Vec<Vec<OsString>>,
    sets_up_git: bool,
}

impl Walk<'_> {
    fn judge(
        &mut self,
        hearing: &mut Hearing,
        args: &[OsString],
        depth: usize,
    ) -> Result<(), Doubt> {
        let readings = parse::read(args)?;
        for invocation in &readings.invocations {
            self.sets_up_git |= matches!(
                invocation.command,
                "auth setup-git" | "auth login" | "auth refresh"
            );
            examine(hearing, invocation, &self.checkout);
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
            examine(hearing, &Invocation::new(Tool::Gh, unknown), &self.checkout);
        }
        for words in expansions.into_iter().flatten() {
            if depth == MAX_ALIASES || self.seen.len() > 4 * MAX_ALIASES {
                return Err(Doubt::TooDeep {
                    what: "its aliases",
                    limit: MAX_ALIASES,
                });
            }
            if !self.seen.contains(&words) {
                self.seen.push(words.clone());
                self.judge(hearing, &words, depth + 1)?;
            }
        }
        Ok(())
    }
}

fn examine(hearing: &mut Hearing, invocation: &Invocation, checkout: &Checkout) {
    let request = Request::new(invocation, checkout);
    hearing.apply(invocation, |probe| match probe {
        Probe::Gh(GhProbe::Calls(endpoints)) => Harm::when(request.calls(endpoints)?),
        Probe::Gh(GhProbe::ApiWrites) => Harm::when(request.writes()?),
        Probe::Gh(GhProbe::WritesUnlisted) => {
            target::writes_unlisted(invocation, &request, checkout)
        }
        Probe::Gh(GhProbe::NamesProtectedBranch(option)) => match invocation.value(option) {
            // `repo sync` takes an empty name for the default branch.
            Some(branch) => Harm::when(
                (branch.is_empty() && option == "branch")
                    || checkout.protects(&branch.to_string_lossy())?,
            ),
            None => Ok(None),
        },
        Probe::Gh(GhProbe::HeadIsProtected) => {
            Harm::when(checkout.protects(&target::head_branch(invocation)?)?)
        }
        Probe::Gh(GhProbe::ShowsCredential) => {
            Harm::when(!ancestry::feeds_a_consumer(&enclosing_command()))
        }
        _ => Ok(None),
    });
}
