//! In a container, sends a `git config` of a setting that can run something to a file that only the sandbox has.
//!
//! The repository's own config is the host's file there. Such a setting would be set aside at once, and until then the
//! user's git could run it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use ai_sandbox_evaluate::Invocation;
use ai_sandbox_git::Repo;
use ai_sandbox_git::inert::is_inert;

use super::line::Line;
use super::parse;
use crate::gate::{SHARED_REPOSITORY, Shim};

/// The options that name another file than the repository's config.
const OTHER_FILES: &[&str] = &["blob", "file", "global", "system", "worktree"];
/// The options with which `git config KEY VALUE` only reads, or is about a section.
const NOT_SETTING: &[&str] = &[
    "get",
    "get-all",
    "get-color",
    "get-colorbool",
    "get-regexp",
    "get-urlmatch",
    "remove-section",
    "rename-section",
];

/// The arguments with which git is to write to the private file, if it should. `GIT_CONFIG` then has to name that.
pub(crate) fn redirect(shim: &Shim, program: &OsStr, args: &[OsString]) -> Option<Vec<OsString>> {
    let shared = env::var_os(SHARED_REPOSITORY)?;
    let line = Line::parse(program, args).filter(|line| line.name == "config")?;
    let readings = parse::readings("config", line.args).ok()?;
    if env::var_os("GIT_CONFIG").is_some() || !readings.iter().any(changes_what_runs) {
        return None;
    }
    if Repo::new(Some(shim), &line.globals).common_dir().ok()? != Path::new(&shared) {
        return None;
    }
    Some(Vec::from_iter(
        args.iter().filter(|arg| *arg != "--local").cloned(),
    ))
}

fn changes_what_runs(config: &Invocation) -> bool {
    let operands = config.operand_texts();
    let Some(key) = operands.first().map(|key| key.to_lowercase()) else {
        return false;
    };
    if config.any_on(OTHER_FILES) || config.any_on(NOT_SETTING) {
        return false;
    }
    if config.command == "config unset" || config.any_on(&["unset", "unset-all"]) {
        // A key that runs nothing with an ordinary value is in the repository's own config.
        return !is_inert(&key, "https://host/path") && !is_inert(&key, "true");
    }
    matches!(config.command, "config" | "config set")
        && operands.get(1).is_some_and(|value| !is_inert(&key, value))
}
