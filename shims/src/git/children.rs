//! Tells git's own children, which do the work of a command that has been judged, from a user's commands.

use std::env;
use std::ffi::OsStr;
use std::path::Path;

use ai_sandbox_evaluate::Invocation;

use super::line::Line;
use super::parse;
use crate::ancestry::Process;
use crate::gate::Shim;

/// Names the nearest git command above a process, such as `stash push`. Anyone can set a variable,
/// so it is read only where there is no `/proc`, and never exempts a command from being judged.
pub(super) const ENCLOSING_COMMAND: &str = "AI_SANDBOX_GIT";

/// The parents, and how each child's words begin.
type Family = (&'static [&'static str], &'static [&'static str]);

/// Children that git starts itself.
const DIRECT: &[Family] = &[
    (
        &["stash", "stash push", "stash save"],
        &[
            "reset --hard",
            "clean --force",
            "checkout --no-overlay",
            "apply",
        ],
    ),
    (
        &["worktree add"],
        &["reset --hard", "branch", "update-ref", "symbolic-ref"],
    ),
    (&["gc"], &["reflog expire", "prune", "repack"]),
    (&["rebase", "cherry-pick", "revert"], &["commit -n"]),
    (&["cherry-pick", "revert"], &["reset --merge"]),
    (&["merge"], &["read-tree -v --reset"]),
    (
        &["submodule--helper update", "submodule--helper add"],
        &["checkout -q -f", "checkout -f"],
    ),
    (&["reset", "checkout", "restore"], &["apply"]),
    // git hands a command that is a script to its dashed form, which would be judged a second time.
    (&["filter-branch"], &["filter-branch"]),
    (&["submodule update", "submodule deinit"], &["submodule"]),
];

/// Children that git starts in a submodule. They overwrite files that their parent never looked at.
const IN_SUBMODULE: &[Family] = &[(
    &["reset", "checkout", "switch", "restore", "read-tree"],
    &["read-tree"],
)];

/// Children of git's own shell scripts, by the script's name.
const SCRIPTED: &[Family] = &[
    (
        &["git-submodule"],
        &["submodule--helper update", "submodule--helper deinit"],
    ),
    (
        &["git-filter-branch"],
        &["checkout-index -f -u -a", "clean -d -q -f -x", "update-ref"],
    ),
];

/// The children of the remote helper that carry out a push over HTTP.
const HTTP_PUSH: &[&str] = &["send-pack --stateless-rpc", "http-push --helper-status"];

/// Who started a git command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// git, as part of a command that has been judged.
    Git,
    /// git, as a step that must finish but has not been judged: it is in a submodule, or there is no
    /// `/proc` to confirm the parent.
    GitStep,
    Other,
}

pub(crate) fn enclosing_command() -> String {
    env::var(ENCLOSING_COMMAND).unwrap_or_default()
}

/// A command as its children know it. Those of `gc --auto` are not judged with it, so they must not
/// pass for those of `gc`.
pub(super) fn family_name(invocation: &Invocation) -> String {
    let ending = if invocation.on("auto") { " --auto" } else { "" };
    format!("{}{ending}", invocation.command)
}

pub(super) fn origin(argv0: &OsStr, shim: &Shim, line: &Line) -> Origin {
    let begins = |start: &&str| {
        let args = line.args.iter().map(|word| word.as_os_str());
        let mut words = [line.name].into_iter().chain(args);
        let is_next = |expected: &str| words.next().is_some_and(|word| word == expected);
        start.split(' ').all(is_next)
    };
    let parents_in = |families: &[Family]| -> Vec<&str> {
        let fitting = families
            .iter()
            .filter(|(_, children)| children.iter().any(begins));
        fitting.flat_map(|(parents, _)| *parents).copied().collect()
    };
    // git starts its children by their full path, where a shell passes the bare name.
    let is_in_mirror = |path: &Path| path.parent() == Some(shim.slot());
    let by_full_path =
        is_in_mirror(argv0.as_ref()) || (argv0 != "git" && is_in_mirror(&shim.entry));
    let commands = if by_full_path {
        [parents_in(DIRECT), parents_in(IN_SUBMODULE)].concat()
    } else {
        Vec::new()
    };
    let scripts = parents_in(SCRIPTED);
    let is_http_push = by_full_path && HTTP_PUSH.iter().any(begins);
    if commands.is_empty() && scripts.is_empty() && !is_http_push {
        return Origin::Other;
    }
    let Some(parent) = Process::parent() else {
        // With `--stateless-rpc` it talks only on its own streams, and reaches no remote by itself.
        return if is_http_push && line.name == "send-pack" {
            Origin::Git
        } else if commands.contains(&enclosing_command().as_str()) {
            Origin::GitStep
        } else {
            Origin::Other
        };
    };
    let is_confirmed = scripts.iter().any(|name| runs_script(&parent, shim, name))
        || (is_http_push && is_below_a_push(shim))
        || runs_one_of(&parent, shim, &commands);
    if !is_confirmed {
        Origin::Other
    } else if parents_in(IN_SUBMODULE).is_empty() {
        Origin::Git
    } else {
        Origin::GitStep
    }
}

/// Whether `process` is a shell that runs git's own script of this name.
fn runs_script(process: &Process, shim: &Shim, name: &str) -> bool {
    let script = Shim::at(&shim.slot().join(name));
    let real = script.and_then(|script| script.real_programs().ok());
    let is_real = |path| real.iter().flatten().any(|real| real == Path::new(path));
    process.is_shell() && process.programs().any(is_real)
}

/// Whether only remote helpers stand between this process and a real `git push`.
fn is_below_a_push(shim: &Shim) -> bool {
    let is_helper = |process: &Process| {
        let name = if is_real_git(process, shim) {
            process.argv.get(1).and_then(|word| word.to_str())
        } else {
            process.git_extension()
        };
        name.is_some_and(|name| name.starts_with("remote-"))
    };
    let mut ancestors = Process::ancestors();
    ancestors.next().is_some_and(|parent| is_helper(&parent))
        && ancestors
            .find(|process| !is_helper(process))
            .is_some_and(|git| runs_one_of(&git, shim, &["push"]))
}

pub(super) fn is_real_git(process: &Process, shim: &Shim) -> bool {
    shim.core_git().is_ok_and(|git| process.is_a_copy_of(&git))
}

/// Whether `process` is the real git, and runs one of `commands` by some reading of its arguments.
fn runs_one_of(process: &Process, shim: &Shim, commands: &[&str]) -> bool {
    let read = || {
        let (program, args) = process.argv.split_first()?;
        let line = Line::parse(Path::new(program).file_name()?, args)?;
        parse::readings(line.name.to_str()?, line.args).ok()
    };
    let is_wanted = |reading: &Invocation| commands.contains(&family_name(reading).as_str());
    is_real_git(process, shim) && read().iter().flatten().any(is_wanted)
}
