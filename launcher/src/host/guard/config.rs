//! Which settings in a repository's config cannot make git run anything.

use std::path::Path;

use crate::config::git_config::Entry;
use crate::git::users_git;

/// The keys that run nothing, whatever their value. `*` stands for any subsection.
const INERT: &[&str] = &[
    "branch.*.description",
    "branch.*.gh-merge-base",
    "branch.*.merge",
    "branch.*.rebase",
    "branch.*.vscode-merge-base",
    "core.autocrlf",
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

/// The entries of a config file. The user's own git reads it, so that no other reading can differ from its.
pub(super) fn parse(text: &[u8]) -> Option<Vec<Entry>> {
    let list = users_git(Path::new("/")).command("config --file=- --no-includes --null --list");
    let mut entries = Vec::new();
    let add = |record: &[u8]| {
        let mut parts = record.splitn(2, |byte| *byte == b'\n').map(<[u8]>::to_vec);
        entries.push((parts.next().unwrap_or_default(), parts.next()));
    };
    list.input(text).records(add).ok()?;
    Some(entries)
}

/// Whether an entry runs nothing. `is_own_worktree` says whether a path is one that this repository may have as its working tree.
pub(super) fn is_inert((key, value): &Entry, is_own_worktree: impl Fn(&str) -> bool) -> bool {
    let value = value.as_deref().unwrap_or_default();
    let (Ok(key), Ok(value)) = (str::from_utf8(key), str::from_utf8(value)) else {
        return false;
    };
    let general = match (key.split_once('.'), key.rsplit_once('.')) {
        (Some((section, rest)), Some((_, name))) if rest != name => format!("{section}.*.{name}"),
        _ => key.to_owned(),
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_name = |text: &str| !text.starts_with('-') && text.chars().all(is_plain);
    match (general.as_str(), value) {
        ("remote.*.url" | "remote.*.pushurl" | "submodule.*.url", url) => is_network_url(url),
        ("branch.*.remote" | "branch.*.pushremote" | "remote.pushdefault", remote) => {
            is_name(remote) || is_network_url(remote)
        }
        ("core.bare", _) => true,
        ("core.worktree", path) => is_own_worktree(path),
        // What `git lfs install` writes.
        (_, "git-lfs clean -- %f" | "git-lfs smudge -- %f" | "git-lfs filter-process" | "true")
            if key.starts_with("filter.lfs.") =>
        {
            true
        }
        _ => INERT.contains(&general.as_str()),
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
    use crate::config::git_config::render;

    #[test]
    fn what_is_rendered_reads_back_the_same() {
        let entries =
            parse(b"[core]\nbare\n[a \"b.\\\"c\"]\nd = \" e\\n[f]\\\\ #\"\n[core]\nx=\n").unwrap();
        assert_eq!(entries.len(), 3);
        assert_eq!(parse(&render(&entries)).unwrap(), entries);
    }

    #[test]
    fn only_a_setting_that_runs_nothing_is_inert() {
        let check = |texts: &[&str], expected| {
            for (key, value) in texts.iter().filter_map(|text| text.split_once('=')) {
                assert_eq!(
                    is_inert(&(key.into(), Some(value.into())), |_| false),
                    expected,
                    "{key}={value}"
                );
            }
        };
        check(
            &[
                "branch.a.b.remote=origin",
                "remote.a.url=git@a.test:b/c.git",
                "remote.a.url=https://a.test/b",
                "user.name=!a",
            ],
            true,
        );
        check(
            &[
                "core.fsmonitor=a",
                "alias.a=log",
                "include.path=a",
                "core.worktree=/",
                "filter.lfs.clean=a",
                "remote.a.uploadpack=a",
            ],
            false,
        );
        check(
            &[
                "remote.a.url=ext::sh",
                "remote.a.url=ssh://-oProxyCommand=a",
                "remote.a.url=../b",
                "branch.a.remote=./b",
                "user.a.name=b",
            ],
            false,
        );
    }
}
