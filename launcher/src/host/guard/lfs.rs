//! Recognises the hooks that git-lfs writes.
//!
//! They run only the user's own git-lfs, and they have to stay: without `pre-push`, a push sends the pointers to large
//! files, leaves the files behind, and still succeeds.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::node::Node;

/// A whole hook. The message for a missing git-lfs differs between versions, so any text is accepted there that has no
/// character with which the shell could end the string or run something.
const HOOK: &str = concat!(
    r"\A#!/bin/sh\n",
    r"command -v git-lfs >/dev/null 2>&1 \|\| \{ (echo|printf) >&2",
    r#"( "([A-Za-z0-9 .,;'()/%-]|\\n)*")+; exit 2; \}\n"#,
    r#"git lfs (pre-push|post-checkout|post-commit|post-merge) "\$@"\n\z"#,
);

/// Whether a hook may stay in the place of what was there `before`. One of git-lfs's may, unless that was the user's own.
pub(super) fn may_replace(before: Option<&Node>, hook: &[u8]) -> bool {
    is_hook(hook) && before.is_none_or(|own| own.bytes().is_some_and(is_hook))
}

/// Whether a file is one of git-lfs's hooks. An empty file counts, since each is empty for a moment while git-lfs writes it.
fn is_hook(text: &[u8]) -> bool {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(HOOK).ok());
    text.is_empty() || PATTERN.as_ref().is_some_and(|hook| hook.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::is_hook;

    fn hook(complaint: &str) -> String {
        format!(
            "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || {{ {complaint}; exit 2; }}\ngit lfs pre-push \"$@\"\n"
        )
    }

    #[test]
    fn the_forms_of_old_and_new_versions_are_recognised() {
        for complaint in [
            r#"echo >&2 "\nNo 'git-lfs'; delete '.git/hooks/pre-push'.\n""#,
            r#"printf >&2 "\n%s\n\n" "No 'git-lfs' (see 'core.hookspath').""#,
        ] {
            assert!(is_hook(hook(complaint).as_bytes()), "{complaint}");
        }
    }

    #[test]
    fn one_that_runs_anything_else_is_not() {
        let plain = hook(r#"echo >&2 "No""#);
        for text in [
            hook(r#"echo >&2 "$(mine)""#),
            hook(r#"echo >&2 "`mine`""#),
            hook(r#"echo >&2 "a"; mine "b""#),
            hook(r#"echo >&2 "a\" "; mine ""#),
            format!("{plain}mine\n"),
            format!("#!/bin/mine\n{plain}"),
            plain.replace("pre-push", "mine"),
        ] {
            assert!(!is_hook(text.as_bytes()), "{text}");
        }
    }
}
