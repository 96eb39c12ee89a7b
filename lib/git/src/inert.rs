//! Which settings in a repository's config cannot make git run anything. Keys are spelled as git lists them.

/// The keys that run nothing, whatever their value. `*` stands for any subsection.
const INERT: &[&str] = &[
    "branch.*.description",
    "branch.*.gh-merge-base",
    "branch.*.merge",
    "branch.*.rebase",
    "branch.*.vscode-merge-base",
    "core.autocrlf",
    "core.bare",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.precomposeunicode",
    "core.repositoryformatversion",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.relativeworktrees",
    "extensions.worktreeconfig",
    "gc.auto",
    "index.sparse",
    "lfs.*.access",
    "lfs.*.locksverify",
    "lfs.repositoryformatversion",
    "pull.ff",
    "pull.rebase",
    "push.autosetupremote",
    "push.default",
    "remote.*.fetch",
    "remote.*.gh-resolved",
    "remote.*.partialclonefilter",
    "remote.*.promisor",
    "remote.*.tagopt",
    "rerere.enabled",
    "submodule.*.active",
    "submodule.active",
    "user.email",
    "user.name",
];

/// The keys that run nothing if their value is the URL of another machine.
const URLS: &[&str] = &["remote.*.pushurl", "remote.*.url", "submodule.*.url"];
/// The keys that run nothing if their value is such a URL, or the name of a remote.
const REMOTES: &[&str] = &[
    "branch.*.pushremote",
    "branch.*.remote",
    "remote.pushdefault",
];
/// The values that `git lfs install` gives to the keys of its filter.
const LFS_FILTER: &[&str] = &[
    "git-lfs clean -- %f",
    "git-lfs filter-process",
    "git-lfs smudge -- %f",
    "true",
];

/// A key with `*` in the place of its subsection.
pub fn general_form(key: &str) -> String {
    match (key.split_once('.'), key.rsplit_once('.')) {
        (Some((section, rest)), Some((_, name))) if rest != name => format!("{section}.*.{name}"),
        _ => key.to_owned(),
    }
}

/// Whether a setting runs nothing.
pub fn is_inert(key: &str, value: &str) -> bool {
    let general = general_form(key);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_name = !value.starts_with('-') && value.chars().all(is_plain);
    if URLS.contains(&general.as_str()) {
        is_network_url(value)
    } else if REMOTES.contains(&general.as_str()) {
        is_name || is_network_url(value)
    } else if key.starts_with("filter.lfs.") {
        LFS_FILTER.contains(&value)
    } else {
        INERT.contains(&general.as_str())
    }
}

/// Whether a URL plainly names another machine. A path does not, and a push to it would run that repository's hooks.
/// Nor does a URL that names a helper or an option.
fn is_network_url(url: &str) -> bool {
    let starts = ["https://", "http://", "ssh://", "git@"];
    let Some(rest) = starts.iter().find_map(|start| url.strip_prefix(start)) else {
        return false;
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-~:/@".contains(c);
    let host = rest.split('/').next().unwrap_or_default();
    rest.starts_with(|c: char| c.is_ascii_alphanumeric())
        && rest.chars().all(is_plain)
        && !rest.contains("@-")
        && !rest.contains("::")
        && (!url.starts_with("git@") || host.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_setting_that_runs_nothing_is_inert() {
        for (key, value, expected) in [
            ("branch.a.b.remote", "origin", true),
            ("remote.a.url", "git@a.test:b/c.git", true),
            ("remote.a.url", "https://a.test/b", true),
            ("user.name", "!a", true),
            ("core.fsmonitor", "a", false),
            ("alias.a", "log", false),
            ("include.path", "a", false),
            ("core.worktree", "/", false),
            ("filter.lfs.clean", "a", false),
            ("remote.a.uploadpack", "a", false),
            ("remote.a.url", "ext::sh", false),
            ("remote.a.url", "ssh://-oProxyCommand=a", false),
            ("remote.a.url", "../b", false),
            ("branch.a.remote", "./b", false),
            ("user.a.name", "b", false),
        ] {
            assert_eq!(is_inert(key, value), expected, "{key}={value}");
        }
    }
}
