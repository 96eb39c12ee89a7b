//! How npm and npx read their arguments and their config.

pub(super) mod config;
pub(super) mod facts;
pub(crate) mod npmrc;
pub(crate) mod npx;
pub(crate) mod parse;
mod project;
mod target;

use std::slice;

use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_evaluate::{Invocation, Unknown, grammars};
use once_cell::unsync::OnceCell;

use self::config::Config;
use super::launch::Launch;
use super::shell;
use crate::readings::Readings;

/// What each version would run, without repeats.
pub(super) fn readings(program: Program, args: &[String]) -> Vec<Invocation> {
    let read = |grammar| match program {
        Program::Npx => parse::parse(grammar, &npx::as_npm_exec(grammar, args)),
        _ => parse::parse(grammar, args),
    };
    let mut readings: Vec<_> = grammars(Tool::Npm).iter().filter_map(read).collect();
    readings.dedup();
    readings
}

/// The readings of the `command` of an operator's rule.
pub(super) fn rule_readings(program: Program, words: &[String]) -> Readings {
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
    let mut options = words.iter().take_while(|word| *word != "--");
    Readings {
        invocations,
        is_guessed: program == Program::Npm && options.any(is_unknown),
        ..Readings::default()
    }
}

/// The programs that `npm exec` and `npm explore` would start.
pub(super) fn launches(invocation: &Invocation, config: &Config) -> Result<Vec<Launch>, Unknown> {
    let words = invocation.operand_texts();
    match invocation.command {
        "exec" if !words.is_empty() => Ok(Vec::from_iter(Launch::of(&words)?)),
        "exec" => in_shell_text(&config.text("call")?.unwrap_or_default(), config),
        "explore" => in_shell_text(&words.get(1..).unwrap_or_default().join(" "), config),
        _ => Ok(Vec::new()),
    }
}

/// The plain commands in a shell line. Whatever else it does meets the shims on the PATH, and so does
/// its `npm`, unless a package puts another first.
fn in_shell_text(text: &str, config: &Config) -> Result<Vec<Launch>, Unknown> {
    let (mut launches, has_own_npm) = (Vec::new(), OnceCell::new());
    for words in shell::commands(text)? {
        let Some(launch) = Launch::of(&words)? else {
            continue;
        };
        let is_npm = matches!(launch.program.as_str(), "npm" | "npx");
        if !is_npm || *has_own_npm.get_or_try_init(|| config.may_bring_its_own_npm())? {
            launches.push(launch);
        }
    }
    Ok(launches)
}
