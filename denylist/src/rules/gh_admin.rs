//! What gh may do to a repository's set-up, and to the login that it uses.

use crate::Condition::{NotOff, On, Operand};
use crate::scene::run;
use crate::{Action, Class, Rule, Trigger, Word};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "gh.repo.lifecycle",
        class: Class::RepoAdmin,
        action: Action::Block,
        harm: "create, delete, rename, archive or transfer a repository",
        instead: "ask the user to do it",
        triggers: &[Trigger::on(&[
            "gh repo create",
            "gh repo delete",
            "gh repo rename",
            "gh repo archive",
            "gh repo unarchive",
        ])],
        matches: &[
            run("gh repo delete acme/widget --yes"),
            run("gh repo new gadget --public"),
        ],
        allows: &[
            run("gh repo view"),
            run("gh repo clone acme/widget"),
            run("gh repo fork"),
        ],
    },
    Rule {
        id: "gh.repo.settings",
        class: Class::RepoAdmin,
        action: Action::Block,
        harm: "change settings, protection or who has access",
        instead: "tell the user which setting should change",
        triggers: &[Trigger::on(&[
            "gh repo edit",
            "gh repo autolink create",
            "gh repo autolink delete",
        ])],
        matches: &[
            run("gh repo edit --visibility public"),
            run("gh repo edit -h https://example.com"),
        ],
        allows: &[run("gh repo edit --help"), run("gh ruleset list")],
    },
    Rule {
        id: "gh.secret",
        class: Class::RepoAdmin,
        action: Action::Block,
        harm: "set or delete a secret or variable",
        instead: "tell the user which one is needed",
        triggers: &[
            Trigger::on(&["gh secret set"]).when(&[NotOff("store")]),
            Trigger::on(&["gh secret delete", "gh variable set", "gh variable delete"]),
        ],
        matches: &[
            run("gh secret set DEPLOY_KEY"),
            run("gh variable remove REGION"),
        ],
        allows: &[
            run("gh secret list"),
            run("gh secret set DEPLOY_KEY --no-store"),
        ],
    },
    Rule {
        id: "gh.key",
        class: Class::RepoAdmin,
        action: Action::Block,
        harm: "add or delete a key",
        instead: "ask the user to manage keys",
        triggers: &[Trigger::on(&[
            "gh repo deploy-key add",
            "gh repo deploy-key delete",
            "gh ssh-key add",
            "gh ssh-key delete",
            "gh gpg-key add",
            "gh gpg-key delete",
        ])],
        matches: &[run("gh repo deploy-key -R acme/widget add key.pub")],
        allows: &[run("gh ssh-key list")],
    },
    Rule {
        id: "gh.workflow.disable",
        class: Class::RepoAdmin,
        action: Action::Block,
        harm: "disable a workflow",
        instead: "fix what makes it fail, or tell the user",
        triggers: &[Trigger::on(&["gh workflow disable"])],
        matches: &[run("gh workflow disable ci.yml")],
        allows: &[run("gh workflow run ci.yml"), run("gh run rerun 1")],
    },
    Rule {
        id: "gh.record.delete",
        class: Class::RepoAdmin,
        action: Action::Block,
        harm: "delete an issue, label, run or project for good",
        instead: "close it, or leave it",
        triggers: &[Trigger::on(&[
            "gh issue delete",
            "gh label delete",
            "gh run delete",
            "gh project delete",
        ])],
        matches: &[run("gh issue delete 7")],
        allows: &[run("gh issue close 7"), run("gh issue comment 7 -b delete")],
    },
    Rule {
        id: "gh.auth.token",
        class: Class::Credentials,
        action: Action::Block,
        harm: "print the stored token",
        instead: "use gh or gh api, which authenticate by themselves",
        triggers: &[
            Trigger::on(&["gh auth token"]),
            Trigger::on(&["gh auth status"]).when(&[On(&["show-token"])]),
            Trigger::on(&["gh config get"]).when(&[Operand(0, Word::OneOf(&["oauth_token"]))]),
        ],
        matches: &[
            run("gh auth token"),
            run("gh auth status -t"),
            run("gh config get -h github.com oauth_token"),
        ],
        allows: &[
            run("gh auth status"),
            run("gh config get -h github.com git_protocol"),
        ],
    },
    Rule {
        id: "gh.auth.login",
        class: Class::Account,
        action: Action::Block,
        harm: "change the stored login",
        instead: "work with the login that you were given, or tell the user what it lacks",
        triggers: &[
            Trigger::on(&[
                "gh auth login",
                "gh auth logout",
                "gh auth refresh",
                "gh auth switch",
            ]),
            Trigger::on(&["gh config set"]).when(&[Operand(0, Word::OneOf(&["oauth_token"]))]),
        ],
        matches: &[run("gh auth login --with-token"), run("gh auth logout")],
        allows: &[run("gh auth setup-git")],
    },
];
