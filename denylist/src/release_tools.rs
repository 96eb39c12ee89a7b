//! Packages that publish without going through `npm` on the PATH.

/// A package that publishes without going through `npm` on the PATH.
#[derive(Debug)]
pub struct ReleaseTool {
    /// The package, then its program if that has another name.
    pub names: &'static [&'static str],
    /// The subcommands that publish; empty if the bare command does.
    pub verbs: &'static [&'static str],
    /// Arguments that make it publish nothing. Help and `--version` always do.
    pub harmless: &'static [&'static str],
}

const fn release_tool(
    names: &'static [&'static str],
    verbs: &'static [&'static str],
    harmless: &'static [&'static str],
) -> ReleaseTool {
    ReleaseTool {
        names,
        verbs,
        harmless,
    }
}

pub static RELEASE_TOOLS: &[ReleaseTool] = &[
    release_tool(&["semantic-release"], &[], &["--dry-run", "-d"]),
    release_tool(&["multi-semantic-release"], &[], &["--dry-run"]),
    release_tool(
        &["release-it"],
        &[],
        &["--dry-run", "-d", "--changelog", "--release-version"],
    ),
    release_tool(&["np"], &[], &["--preview", "--dry-run"]),
    release_tool(&["clean-publish"], &[], &["--dry-run", "--without-publish"]),
    release_tool(
        &["@jsdevtools/npm-publish", "npm-publish"],
        &[],
        &["--dry-run"],
    ),
    release_tool(&["lerna"], &["publish"], &[]),
    release_tool(&["@changesets/cli", "changeset"], &["publish"], &[]),
    release_tool(
        &["auto"],
        &["shipit", "release", "canary", "next", "latest"],
        &["--dry-run", "-d"],
    ),
    release_tool(
        &["nx"],
        &["release"],
        &["--dry-run", "-d", "version", "plan", "plan:check"],
    ),
    release_tool(&["beachball"], &["publish", "canary"], &[]),
    release_tool(&["@microsoft/rush", "rush"], &["publish"], &[]),
    release_tool(&["release-please"], &["github-release"], &["--dry-run"]),
    release_tool(&["jsr"], &["publish"], &["--dry-run"]),
    release_tool(&["bun"], &["publish"], &["--dry-run"]),
    release_tool(&["@vscode/vsce", "vsce"], &["publish", "unpublish"], &[]),
    release_tool(&["ovsx"], &["publish"], &[]),
];
