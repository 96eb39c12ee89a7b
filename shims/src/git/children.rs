//! Tells git's own children, which do the work of a command that has been judged, from a user's commands.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::line::Line;
use crate::ancestry::Process;
use crate::gate::Shim;
use crate::invocation::Invocation;

/// Names the nearest git command above a process, such as `stash push`. Hooks inherit it too,
/// so by itself it exempts nothing.
const MARKER: &str = "AI_SANDBOX_GIT";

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

/// What a command's children are to know it as.
pub(super) struct Marker(OsString);

impl Marker {
    pub fn named(command: &OsStr) -> Self {
        Self(command.to_owned())
    }

    /// The children of `gc --auto` are not judged with it, so they must not pass for those of `gc`.
    pub fn of(invocation: &Invocation) -> Self {
        let auto = if invocation.on("auto") { " --auto" } else { "" };
        Self([invocation.command, auto].concat().into())
    }

    /// For a child of git's own, which is not parsed, because it is not judged.
    pub fn of_child(line: &Line) -> Self {
        match line.args.first() {
            Some(subcommand) if line.name == "submodule--helper" => {
                Self([line.name, subcommand].join(" ".as_ref()))
            }
            _ => Self::named(line.name),
        }
    }

    pub fn into_variable(self) -> (&'static str, OsString) {
        (MARKER, self.0)
    }
}

/// How this process came to be started.
pub(super) struct Lineage<'a> {
    argv0: &'a OsStr,
    shim: &'a Shim,
    enclosing: String,
}

impl<'a> Lineage<'a> {
    pub fn new(argv0: &'a OsStr, shim: &'a Shim) -> Self {
        Self {
            argv0,
            shim,
            enclosing: enclosing_command(),
        }
    }

    pub fn is_gits_own(&self, line: &Line) -> bool {
        let begins = |start: &&str| {
            let mut words = [line.name]
                .into_iter()
                .chain(line.args.iter().map(|word| word.as_os_str()));
            start
                .split(' ')
                .all(|expected| words.next().is_some_and(|word| word == expected))
        };
        let fits = |(parents, children): &Family| {
            parents.contains(&self.enclosing.as_str()) && children.iter().any(begins)
        };
        !self.enclosing.is_empty()
            && (SCRIPTED.iter().any(fits) || (DIRECT.iter().any(fits) && self.is_started_by_git()))
    }

    /// Whether this is the transport helper of a push.
    pub fn carries_on_a_push(&self, line: &Line) -> bool {
        self.enclosing == "push"
            && line.name.as_encoded_bytes().starts_with(b"remote-")
            && self.is_started_by_git()
    }

    /// git starts its children by their full path, where a shell passes the bare name.
    fn is_started_by_git(&self) -> bool {
        let is_in_mirror = |path: &Path| path.parent() == Some(self.shim.slot());
        let by_full_path = is_in_mirror(self.argv0.as_ref())
            || (self.argv0 != "git" && is_in_mirror(&self.shim.entry));
        by_full_path && Process::parent().is_none_or(|parent| parent.is_git())
    }
}
