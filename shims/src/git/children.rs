//! Tells git's own children, which do the work of a command that has been judged, from a user's commands.

use std::env;
use std::ffi::OsStr;
use std::path::Path;

use super::line::Line;
use crate::ancestry::Process;

/// Names the nearest git command above a process, such as `stash push`. Hooks inherit it too,
/// so by itself it exempts nothing.
pub(super) const MARKER: &str = "AI_SANDBOX_GIT";

/// The parents, and how each child's words begin.
type Family = (&'static [&'static str], &'static [&'static str]);

/// Children that git starts itself.
const DIRECT: &[Family] = &[
    (
        &["stash", "stash push", "stash save"],
        &["reset --hard", "clean --force", "checkout --no-overlay"],
    ),
    (
        &["worktree add"],
        &["reset --hard", "branch", "update-ref", "symbolic-ref"],
    ),
    (&["gc"], &["reflog expire", "prune", "repack"]),
    (
        &["rebase", "cherry-pick", "revert"],
        &["commit -n", "reset --merge"],
    ),
    (&["merge"], &["read-tree -v --reset"]),
    (
        &["submodule--helper update", "submodule--helper add"],
        &["checkout"],
    ),
    (
        &["reset", "checkout", "switch", "restore", "read-tree"],
        &["read-tree"],
    ),
    (
        &["push"],
        &["send-pack --stateless-rpc", "http-push --helper-status"],
    ),
    // git hands a command that is a script to its dashed form, which would be judged a second time.
    (&["filter-branch"], &["filter-branch"]),
    (&["submodule update", "submodule deinit"], &["submodule"]),
];

/// Children of git's shell scripts, which look like a user's in every other way.
const SCRIPTED: &[Family] = &[
    (
        &["submodule", "submodule update"],
        &["submodule--helper update"],
    ),
    (
        &["submodule", "submodule deinit"],
        &["submodule--helper deinit"],
    ),
    (
        &["filter-branch"],
        &["checkout-index -f -u -a", "clean -d -q -f -x", "update-ref"],
    ),
];

pub(crate) fn enclosing_command() -> String {
    env::var(MARKER).unwrap_or_default()
}

/// git starts its children by their full path, where a shell passes the bare name.
pub(super) fn is_started_by_git(argv0: &OsStr, entry: &Path, mirror: &Path) -> bool {
    let by_full_path = Path::new(argv0).parent() == Some(mirror)
        || (argv0 != "git" && entry.parent() == Some(mirror));
    by_full_path && Process::parent().is_none_or(|parent| parent.is_git())
}

pub(super) fn is_gits_own(line: &Line, started_by_git: impl FnOnce() -> bool) -> bool {
    let parent = enclosing_command();
    let begins = |start: &&str| {
        let mut words = [line.name]
            .into_iter()
            .chain(line.args.iter().map(|word| word.as_os_str()));
        start
            .split(' ')
            .all(|expected| words.next().is_some_and(|word| word == expected))
    };
    let fits = |(parents, children): &Family| {
        parents.contains(&parent.as_str()) && children.iter().any(begins)
    };
    SCRIPTED.iter().any(fits) || (DIRECT.iter().any(fits) && started_by_git())
}
