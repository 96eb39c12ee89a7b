//! Packages that publish without going through a package manager on the PATH.

use self::Harmless::{Alone, Flag, Subcommand, Together};

/// A package that publishes without going through a package manager on the PATH.
#[derive(Debug)]
pub struct ReleaseTool {
    /// The package, then its program if that has another name.
    pub names: &'static [&'static str],
    /// The subcommands that publish; empty if the bare command does.
    pub verbs: &'static [&'static str],
    /// Any one of these makes it publish nothing. The tools differ even in help: `-V` or `-v` may mean verbose.
    pub harmless: &'static [Harmless],
}

/// The ways to write one option.
pub type Spellings = &'static [&'static str];

/// Arguments with which a release tool publishes nothing.
#[derive(Debug)]
pub enum Harmless {
    /// An option that no other argument takes back.
    Flag(Spellings),
    /// An option that the tool heeds only as its one argument.
    Alone(Spellings),
    /// One of these words, straight after the verb.
    Subcommand(&'static [&'static str]),
    /// All of `flags`, and none of the options or words in `unless`.
    Together {
        flags: &'static [Spellings],
        unless: &'static [&'static str],
    },
}

const HELP: Harmless = Flag(&["--help", "-h"]);
const LONG_HELP: Harmless = Flag(&["--help"]);
const VERSION: Harmless = Flag(&["--version", "-v"]);
const LONG_VERSION: Harmless = Flag(&["--version"]);
const CAPITAL_VERSION: Harmless = Flag(&["--version", "-V"]);
const DRY_RUN: Harmless = Flag(&["--dry-run", "-d"]);
const LONG_DRY_RUN: Harmless = Flag(&["--dry-run"]);
const HELP_OR_VERSION_ALONE: Harmless = Alone(&["--help", "--version"]);

const fn release_tool(
    names: &'static [&'static str],
    verbs: &'static [&'static str],
    harmless: &'static [Harmless],
) -> ReleaseTool {
    ReleaseTool {
        names,
        verbs,
        harmless,
    }
}

pub static RELEASE_TOOLS: &[ReleaseTool] = &[
    release_tool(&["semantic-release"], &[], &[HELP, LONG_VERSION, DRY_RUN]),
    release_tool(
        &["multi-semantic-release"],
        &[],
        &[HELP_OR_VERSION_ALONE, LONG_DRY_RUN],
    ),
    release_tool(
        &["release-it"],
        &[],
        &[
            HELP,
            VERSION,
            DRY_RUN,
            Flag(&["--changelog"]),
            Flag(&["--release-version"]),
            Together {
                flags: &[
                    &["--no-npm", "--no-npm.publish", "--npm.publish=false"],
                    &["--no-git", "--no-git.push", "--git.push=false"],
                ],
                unless: &["--github.release", "--gitlab.release"],
            },
        ],
    ),
    release_tool(
        &["np"],
        &[],
        &[
            HELP_OR_VERSION_ALONE,
            Flag(&["--dry-run", "--preview"]),
            Flag(&["--no-publish"]),
            Flag(&["--release-draft-only"]),
        ],
    ),
    release_tool(
        &["clean-publish"],
        &[],
        &[
            LONG_HELP,
            LONG_VERSION,
            LONG_DRY_RUN,
            Flag(&["--without-publish"]),
        ],
    ),
    release_tool(
        &["@jsdevtools/npm-publish", "npm-publish"],
        &[],
        &[HELP, VERSION, LONG_DRY_RUN],
    ),
    release_tool(&["lerna"], &["publish"], &[HELP, VERSION]),
    release_tool(
        &["@changesets/cli", "changeset"],
        &["publish"],
        &[LONG_HELP],
    ),
    release_tool(
        &["auto"],
        &["shipit", "release", "canary", "next", "latest"],
        &[HELP, DRY_RUN],
    ),
    release_tool(
        &["nx"],
        &["release"],
        &[
            LONG_HELP,
            DRY_RUN,
            Subcommand(&["version", "v", "plan", "pl", "plan:check"]),
            Together {
                flags: &[&["--skip-publish"]],
                unless: &["publish", "p", "changelog", "c"],
            },
        ],
    ),
    release_tool(
        &["beachball"],
        &["publish", "canary"],
        &[
            Flag(&["--help", "-h", "-?"]),
            VERSION,
            Together {
                flags: &[&["--no-publish"], &["--no-push"]],
                unless: &[],
            },
        ],
    ),
    release_tool(&["@microsoft/rush", "rush"], &["publish"], &[HELP]),
    release_tool(
        &["release-please"],
        &["github-release"],
        &[LONG_HELP, LONG_VERSION, LONG_DRY_RUN],
    ),
    release_tool(&["jsr"], &["publish"], &[HELP, VERSION, LONG_DRY_RUN]),
    release_tool(
        &["@vscode/vsce", "vsce"],
        &["publish", "unpublish"],
        &[HELP, CAPITAL_VERSION],
    ),
    release_tool(&["ovsx"], &["publish"], &[HELP, CAPITAL_VERSION]),
    release_tool(&["twine"], &["upload"], &[HELP]),
    release_tool(&["poetry"], &["publish"], &[HELP, LONG_DRY_RUN]),
    release_tool(&["flit", "hatch", "pdm"], &["publish"], &[HELP]),
    release_tool(&["maturin"], &["publish", "upload"], &[HELP]),
];
