//! The program that drives git, where a refusal would leave its work half done.

use std::ffi::OsString;
use std::path::Path;

use ai_sandbox_denylist::known::{FILTER_REPO, GIT_EXTENSION, KNOWN_TOOLS, KnownTool};

use super::children::is_real_git;
use crate::ancestry::Process;
use crate::gate::Shim;

/// Programs that only start a command on behalf of their parent, as a shell does.
const LAUNCHERS: &[&str] = &["xargs", "find", "timeout"];
/// The options with which `git filter-repo` changes nothing.
const FILTER_REPO_READS: &[&str] = &["--help", "-h", "--version", "--analyze", "--dry-run"];

/// The known tool or extension that started git with `args` in `directory`.
pub(super) fn find(shim: &Shim, args: &[OsString], directory: &Path) -> Option<&'static KnownTool> {
    let texts = || {
        args.iter()
            .map(|arg| arg.to_string_lossy())
            .chain([directory.to_string_lossy()])
    };
    let shows = |signs: &[&str]| texts().any(|text| signs.iter().any(|sign| text.contains(sign)));
    let parent = Process::parent();
    let known = KNOWN_TOOLS.iter().find(|tool| match &parent {
        Some(parent) => parent.runs(tool.programs) && (tool.signs.is_empty() || shows(tool.signs)),
        None => shows(tool.signs_without_proc),
    });
    known.or_else(|| extension(shim).map(|_| &GIT_EXTENSION))
}

/// Whether this git is a step of `git-filter-repo`, which can also be started without git.
pub(super) fn is_step_of_filter_repo(shim: &Shim) -> bool {
    extension(shim).is_some_and(|process| {
        process.git_extension() == Some(FILTER_REPO) && filter_repo_rewrites(&process.argv)
    })
}

pub(super) fn filter_repo_rewrites(args: &[OsString]) -> bool {
    !args
        .iter()
        .any(|arg| FILTER_REPO_READS.iter().any(|read| arg == read))
}

/// The nearest `git-NAME` program above this one, with only shells and launchers in between.
fn extension(shim: &Shim) -> Option<Process> {
    let is_in_between = |process: &Process| {
        process.git_extension().is_none() && (process.is_shell() || process.runs(LAUNCHERS))
    };
    let nearest = Process::ancestors().find(|process| !is_in_between(process))?;
    // git itself also runs under dashed names, and its hooks and aliases are the user's.
    (nearest.git_extension().is_some() && !is_real_git(&nearest, shim)).then_some(nearest)
}
