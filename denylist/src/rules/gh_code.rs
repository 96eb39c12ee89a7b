//! What gh may do to code on GitHub: merge it, move its refs, and publish it.

use crate::Condition::{NotOn, On, Operand};
use crate::scene::run;
use crate::{Action, Class, Rule, Trigger, Word};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "gh.pr.merge",
        class: Class::Merge,
        action: Action::Block,
        harm: "merge a pull request, now or once its checks pass",
        instead: "leave the pull request open, and ask the user to merge it",
        triggers: &[Trigger::on(&["gh pr merge"]).when(&[NotOn("disable-auto")])],
        matches: &[
            run("gh pr merge 7"),
            run("gh -R acme/widget pr merge 7 --auto --squash"),
            run("gh pr merge 7 --body --help"),
        ],
        allows: &[
            run("gh pr merge 7 --disable-auto"),
            run("gh pr merge --help"),
            run("gh pr --label merge list"),
        ],
    },
    Rule {
        id: "gh.pr.approve",
        class: Class::Merge,
        action: Action::Block,
        harm: "approve a pull request",
        instead: "review with --comment or --request-changes",
        triggers: &[Trigger::on(&["gh pr review"]).when(&[On(&["approve"])])],
        matches: &[run("gh pr review 7 --approve")],
        allows: &[
            run("gh pr review 7 -cba"),
            run("gh pr review 7 --request-changes -b no"),
        ],
    },
    Rule {
        id: "gh.ref.rewrite",
        class: Class::RemoteRewrite,
        action: Action::Block,
        harm: "delete or overwrite a branch or tag on the remote",
        instead: "leave the branch as it is, or push to a new one",
        triggers: &[
            Trigger::on(&["gh pr close", "gh pr merge"]).when(&[On(&["delete-branch"])]),
            Trigger::on(&["gh release delete"]).when(&[On(&["cleanup-tag"])]),
            Trigger::on(&["gh repo sync"]).when(&[On(&["force"]), Operand(0, Word::Any)]),
        ],
        matches: &[
            run("gh pr close 7 --delete-branch"),
            run("gh repo sync acme/widget --branch topic --force"),
        ],
        allows: &[run("gh pr close 7")],
    },
    Rule {
        id: "gh.ref.protected",
        class: Class::ProtectedBranch,
        action: Action::Block,
        harm: "write to a protected branch",
        instead: "push to another branch, and open a pull request",
        triggers: &[Trigger::on(&["gh repo sync"]).when(&[Operand(0, Word::Any), NotOn("branch")])],
        matches: &[run("gh repo sync acme/widget")],
        allows: &[run("gh repo sync")],
    },
    Rule {
        id: "gh.release",
        class: Class::Publish,
        action: Action::Block,
        harm: "publish, change or delete a release",
        instead: "prepare the notes and files, and ask the user to release them",
        triggers: &[
            Trigger::on(&[
                "gh release create",
                "gh release edit",
                "gh release delete",
                "gh release upload",
                "gh release delete-asset",
            ]),
            Trigger::on(&["gh skill publish"]).when(&[NotOn("dry-run"), NotOn("fix")]),
        ],
        matches: &[
            run("gh release create v2.0.0"),
            run("gh release new v2.0.0 --draft"),
        ],
        allows: &[
            run("gh release view v1.0.0"),
            run("gh skill publish --dry-run"),
        ],
    },
    Rule {
        id: "gh.gist",
        class: Class::Publish,
        action: Action::Block,
        harm: "publish, change or delete a gist",
        instead: "keep the text in the repository, or put it in a comment",
        triggers: &[Trigger::on(&[
            "gh gist create",
            "gh gist edit",
            "gh gist rename",
            "gh gist delete",
        ])],
        matches: &[run("gh gist create README.md")],
        allows: &[run("gh gist list")],
    },
];
