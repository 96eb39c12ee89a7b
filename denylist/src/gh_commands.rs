//! What each gh command does that no rule is about. A test fails on a command that is in neither
//! list and in no rule, so a new version of gh cannot add a write unnoticed.

/// Commands that change nothing on GitHub, by group.
pub static READS: &[(&str, &[&str])] = &[
    (
        "",
        &[
            "__complete",
            "__completeNoDesc",
            "accessibility",
            "actions",
            "browse",
            "completion",
            "credits",
        ],
    ),
    (
        "",
        &["help", "licenses", "send-telemetry", "status", "version"],
    ),
    // These start other programs, whose gh and git meet the gate.
    ("", &["copilot"]),
    (
        "extension",
        &[
            "browse", "create", "exec", "install", "list", "remove", "search", "upgrade",
        ],
    ),
    ("agent-task", &["list", "view"]),
    ("alias", &["delete", "import", "list", "set"]),
    (
        "attestation",
        &["download", "inspect", "trusted-root", "verify"],
    ),
    (
        "auth",
        &[
            "git-credential",
            "login",
            "logout",
            "refresh",
            "setup-git",
            "status",
            "switch",
            "token",
        ],
    ),
    ("cache", &["list"]),
    (
        "codespace",
        &["list", "logs", "ports", "ports forward", "select", "view"],
    ),
    ("config", &["clear-cache", "get", "list", "set"]),
    ("discussion", &["list", "view"]),
    ("gist", &["clone", "list", "view"]),
    ("gpg-key", &["list"]),
    ("issue", &["list", "status", "view"]),
    ("label", &["list"]),
    ("org", &["list"]),
    (
        "pr",
        &["checkout", "checks", "diff", "list", "status", "view"],
    ),
    ("preview", &["prompter"]),
    ("project", &["field-list", "item-list", "list", "view"]),
    (
        "release",
        &["download", "list", "verify", "verify-asset", "view"],
    ),
    (
        "repo",
        &[
            "autolink list",
            "autolink view",
            "clone",
            "credits",
            "deploy-key list",
            "garden",
            "list",
        ],
    ),
    (
        "repo",
        &[
            "gitignore list",
            "gitignore view",
            "license list",
            "license view",
        ],
    ),
    ("repo", &["read-dir", "read-file", "set-default", "view"]),
    ("ruleset", &["check", "list", "view"]),
    ("run", &["download", "list", "view", "watch"]),
    ("search", &["code", "commits", "issues", "prs", "repos"]),
    ("secret", &["list"]),
    ("skill", &["install", "list", "preview", "search", "update"]),
    ("ssh-key", &["list"]),
    ("variable", &["get", "list"]),
    ("workflow", &["list", "view"]),
];

/// Everyday writes, which only the strict profile and the `repositories` key refuse.
pub static ALLOWED_WRITES: &[(&str, &[&str])] = &[
    ("agent-task", &["create"]),
    ("cache", &["delete"]),
    (
        "codespace",
        &[
            "code",
            "cp",
            "create",
            "delete",
            "edit",
            "jupyter",
            "ports visibility",
            "rebuild",
            "ssh",
            "stop",
        ],
    ),
    ("discussion", &["comment", "create", "edit"]),
    (
        "issue",
        &[
            "close", "comment", "create", "develop", "edit", "lock", "pin", "reopen", "transfer",
            "unlock", "unpin",
        ],
    ),
    ("label", &["clone", "create", "edit"]),
    (
        "pr",
        &[
            "close",
            "comment",
            "create",
            "edit",
            "lock",
            "ready",
            "reopen",
            "revert",
            "review",
            "unlock",
            "update-branch",
        ],
    ),
    (
        "project",
        &[
            "close",
            "copy",
            "create",
            "edit",
            "field-create",
            "link",
            "mark-template",
            "unlink",
        ],
    ),
    (
        "project",
        &[
            "item-add",
            "item-archive",
            "item-create",
            "item-delete",
            "item-edit",
        ],
    ),
    ("repo", &["fork"]),
    ("run", &["cancel", "rerun"]),
    ("workflow", &["enable", "run"]),
];

/// The full names in one of the lists above.
pub fn names(list: &[(&str, &[&str])]) -> impl Iterator<Item = String> {
    list.iter().flat_map(|(group, verbs)| {
        verbs
            .iter()
            .map(move |verb| format!("{group} {verb}").trim().to_owned())
    })
}
