//! Other programs that the rules need to know by name.

/// A program that drives git in several steps, and would be left half done by a refusal. Its discards
/// are saved and run. That, and the hooks below, are all that an imitator would gain, so these signs
/// need not be hard to forge.
#[derive(Debug)]
pub struct KnownTool {
    /// The names that git's parent process may run under.
    pub programs: &'static [&'static str],
    /// One must be in git's arguments or directory. It tells an agent's own clean-up from a command
    /// that its model typed, whose shell may have replaced itself with git.
    pub signs: &'static [&'static str],
    /// Enough by itself where there is no `/proc` to show the parent.
    pub signs_without_proc: &'static [&'static str],
    /// The hooks that it always skips. That is logged, and the command runs.
    pub skipped_hooks: &'static [&'static str],
    /// It keeps its own record of the commits that a branch has held, and checks its leases against that.
    pub checks_its_leases: bool,
}

const fn tool(programs: &'static [&'static str]) -> KnownTool {
    KnownTool {
        programs,
        signs: &[],
        signs_without_proc: &[],
        skipped_hooks: &[],
        checks_its_leases: false,
    }
}

const fn tool_with_signs(
    programs: &'static [&'static str],
    signs: &'static [&'static str],
) -> KnownTool {
    KnownTool {
        signs,
        signs_without_proc: signs,
        ..tool(programs)
    }
}

pub static KNOWN_TOOLS: &[KnownTool] = &[
    // The name alone would also fit any script that serves as git's pre-commit hook.
    tool_with_signs(&["pre-commit", "pre_commit"], &["submodule.recurse=0"]),
    KnownTool {
        signs_without_proc: &["submodule.recurse=false"],
        ..tool(&["lint-staged"])
    },
    tool(&["lefthook", "prek"]),
    KnownTool {
        skipped_hooks: &["pre-push"],
        ..tool(&["lerna"])
    },
    KnownTool {
        skipped_hooks: &["pre-push"],
        checks_its_leases: true,
        ..tool(&["jj"])
    },
    KnownTool {
        skipped_hooks: &["reference-transaction"],
        ..tool_with_signs(
            &["claude", "claude-code", "codex"],
            &["core.hooksPath=/dev/null"],
        )
    },
    tool_with_signs(
        &["opencode"],
        &["/opencode/snapshot/", "/opencode/worktree/"],
    ),
];

/// Any program called `git-NAME`.
pub static GIT_EXTENSION: KnownTool = tool(&[]);

/// A child of git's own that is judged all the same: one in a submodule, or any where there is no `/proc`.
pub static GIT_STEP: KnownTool = KnownTool {
    skipped_hooks: &["pre-commit", "commit-msg"],
    ..tool(&[])
};

/// A variable that makes a hook runner skip its checks.
#[derive(Debug)]
pub struct HookSwitch {
    pub variable: &'static str,
    /// The values that do so. If there are none, the value is a list of the checks to skip.
    pub values: &'static [&'static str],
    /// A hook that has one of these in it starts that runner.
    pub signs: &'static [&'static str],
}

const fn switch(
    variable: &'static str,
    values: &'static [&'static str],
    signs: &'static [&'static str],
) -> HookSwitch {
    HookSwitch {
        variable,
        values,
        signs,
    }
}

pub static HOOK_SWITCHES: &[HookSwitch] = &[
    switch("HUSKY", &["0"], &["husky.sh"]),
    switch(
        "HUSKY_SKIP_HOOKS",
        &["1", "true"],
        &["husky-run", "husky/run"],
    ),
    switch(
        "SKIP",
        &[],
        &["pre_commit", "pre-commit run", "prek", "overcommit"],
    ),
    switch("PREK_SKIP", &[], &["prek"]),
    switch("LEFTHOOK", &["0", "false"], &["lefthook"]),
    switch("LEFTHOOK_EXCLUDE", &[], &["lefthook"]),
    switch("OVERCOMMIT_DISABLE", &["1"], &["overcommit"]),
    switch("SKIP_SIMPLE_GIT_HOOKS", &["1"], &[]),
];

/// How every placeholder that a gateway hands out begins.
pub const PLACEHOLDER: &str = "ai-sandbox-placeholder-";

/// In a sandbox, the folder with the sign-ins that agents keep themselves, and that all projects share.
pub const SIGN_INS: &str = "/var/lib/ai-sandbox/sign-ins";

/// The extension that rewrites whole histories. It is no part of git, so no grammar has it.
pub const FILTER_REPO: &str = "filter-repo";

/// The namespace of the refs that hold saved work.
pub const SAVED_WORK: &str = "refs/ai-sandbox/";

/// Programs that ask for a credential in order to use it, and do not print it.
pub static CREDENTIAL_CONSUMERS: &[&str] = &[
    "git-remote-http",
    "git-remote-https",
    "git-remote-ftp",
    "git-remote-ftps",
    "git-http-fetch",
    "git-http-push",
    "git-imap-send",
    "git-send-email",
    "git-lfs",
    "git-annex",
    "git-credential-manager",
];

/// gh's extensions are consumers too. They run from a folder with this in its path.
pub const GH_EXTENSIONS: &str = "/extensions/gh-";

/// Commands that match these rules may have a secret of any shape among their arguments.
pub static SECRET_BEARING_RULES: &[&str] = &[
    "gh.secret",
    "gh.auth.login",
    "npm.account",
    "npm.release-tool",
    "registry.write",
];

#[cfg(test)]
mod tests {
    #[test]
    fn the_secret_bearing_rules_exist() {
        assert!(
            super::SECRET_BEARING_RULES
                .iter()
                .all(|id| crate::find_rule(id).is_some())
        );
    }
}
