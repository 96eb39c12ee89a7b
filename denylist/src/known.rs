//! Other programs that the rules need to know by name.

/// A program whose normal work needs a sweeping discard. It gets the work saved in place of a refusal.
/// That is all that an imitator would gain, so these signs need not be hard to forge.
#[derive(Debug)]
pub struct Discarder {
    /// The names that git's parent process may run under.
    pub programs: &'static [&'static str],
    /// One must be in git's arguments or directory. It tells an agent's own clean-up from a command
    /// that its model typed, whose shell may have replaced itself with git.
    pub signs: &'static [&'static str],
    /// Enough by itself where there is no `/proc` to show the parent.
    pub signs_without_proc: &'static [&'static str],
}

/// The name alone would also fit any script that serves as git's pre-commit hook.
const PRE_COMMIT: &[&str] = &["submodule.recurse=0"];
const NO_HOOKS: &[&str] = &["core.hooksPath=/dev/null"];
const OPENCODE: &[&str] = &["/opencode/snapshot/", "/opencode/worktree/"];

pub static DISCARDERS: &[Discarder] = &[
    Discarder {
        programs: &["pre-commit", "pre_commit"],
        signs: PRE_COMMIT,
        signs_without_proc: PRE_COMMIT,
    },
    Discarder {
        programs: &["lint-staged"],
        signs: &[],
        signs_without_proc: &["submodule.recurse=false"],
    },
    Discarder {
        programs: &["lefthook", "prek"],
        signs: &[],
        signs_without_proc: &[],
    },
    Discarder {
        programs: &["claude", "claude-code", "codex"],
        signs: NO_HOOKS,
        signs_without_proc: NO_HOOKS,
    },
    Discarder {
        programs: &["opencode"],
        signs: OPENCODE,
        signs_without_proc: OPENCODE,
    },
];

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
