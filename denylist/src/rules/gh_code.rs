//! What gh may do to code on GitHub: merge it, move its refs, and publish it.

use crate::Condition::{NotOn, On, Operand};
use crate::endpoint::Check::*;
use crate::endpoint::{mutations, rest, write};
use crate::probe::{GhProbe, Probe, Refs};
use crate::scene::run;
use crate::{Action, Class, Rule, Trigger, Word};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "gh.pr.merge",
        class: Class::Merge,
        action: Action::Block,
        harm: "merge a pull request, now or once its checks pass",
        instead: "leave the pull request open, and ask the user to merge it",
        triggers: &[
            Trigger::on(&["gh pr merge"]).when(&[NotOn("disable-auto")]),
            Trigger::api(&[
                write("repos/*/*/pulls/*/merge"),
                write("repos/*/*/pulls/*/merge-async"),
                mutations(&[
                    "mergePullRequest",
                    "enablePullRequestAutoMerge",
                    "enqueuePullRequest",
                ]),
            ]),
        ],
        matches: &[
            run("gh pr merge 7"),
            run("gh -R acme/widget pr merge 7 --auto --squash"),
            run("gh pr merge 7 --body --help"),
            run("gh api -X PUT repos/acme/widget/pulls/7/merge"),
            run(
                "gh api graphql -f query='mutation { m: mergePullRequest(input: {}) { clientMutationId } }'",
            ),
        ],
        allows: &[
            run("gh pr merge 7 --disable-auto"),
            run("gh pr merge --help"),
            run("gh pr --label merge list"),
            run("gh api repos/acme/widget/pulls/7/merge"),
        ],
    },
    Rule {
        id: "gh.pr.approve",
        class: Class::Merge,
        action: Action::Block,
        harm: "approve a pull request",
        instead: "review with --comment or --request-changes",
        triggers: &[
            Trigger::on(&["gh pr review"]).when(&[On(&["approve"])]),
            Trigger::api(&[
                rest(&["POST"], "repos/*/*/pulls/*/reviews").with(Equals("event", "APPROVE")),
                rest(&["POST"], "repos/*/*/pulls/*/reviews/*/events")
                    .with(Equals("event", "APPROVE")),
                mutations(&["addPullRequestReview", "submitPullRequestReview"])
                    .with(Equals("event", "APPROVE")),
            ]),
        ],
        matches: &[
            run("gh pr review 7 --approve"),
            run("gh api repos/acme/widget/pulls/7/reviews -f event=APPROVE"),
        ],
        allows: &[
            run("gh pr review 7 -cba"),
            run("gh pr review 7 --request-changes -b no"),
            run("gh api repos/acme/widget/pulls/7/reviews -f event=COMMENT -f body=APPROVE"),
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
            Trigger::api(&[
                rest(&["DELETE"], "repos/*/*/git/refs/**"),
                rest(&["PATCH"], "repos/*/*/git/refs/tags/**"),
                rest(&["PATCH"], "repos/*/*/git/refs/*/**").with(Set("force")),
                write("repos/*/*/branches/**/rename"),
                mutations(&["deleteRef"]),
                mutations(&["updateRef"]).with(Set("force")),
                mutations(&["updateRefs"]).with(Set("refUpdates.force")),
                mutations(&["updateRefs"]).with(NullId("refUpdates.afterOid")),
            ]),
        ],
        matches: &[
            run("gh pr close 7 --delete-branch"),
            run("gh repo sync acme/widget --branch topic --force"),
            run("gh api -X PATCH repos/acme/widget/git/refs/heads/topic -f sha=abc -F force=true"),
        ],
        allows: &[
            run("gh pr close 7"),
            run("gh api -X PATCH repos/acme/widget/git/refs/heads/topic -f sha=abc"),
        ],
    },
    Rule {
        id: "gh.pr.rebase",
        class: Class::RemoteRewrite,
        action: Action::Block,
        harm: "have GitHub rewrite a pull request's branch",
        instead: "update the branch without --rebase, or rebase it here and push with --force-with-lease",
        triggers: &[
            Trigger::on(&["gh pr update-branch"])
                .when(&[On(&["rebase"])])
                .ask_gh(GhProbe::RewritesBranch),
            Trigger::api(&[
                mutations(&["updatePullRequestBranch"]).with(Equals("updateMethod", "REBASE"))
            ])
            .ask_gh(GhProbe::RewritesBranch),
        ],
        matches: &[
            run("gh pr update-branch 7 --rebase"),
            run(
                "gh api graphql -f query='mutation { updatePullRequestBranch(input: {updateMethod: REBASE}) { clientMutationId } }'",
            ),
        ],
        allows: &[run("gh pr update-branch 7")],
    },
    Rule {
        id: "gh.ref.protected",
        class: Class::ProtectedBranch,
        action: Action::Block,
        harm: "write to a protected branch",
        instead: "push to another branch, and open a pull request",
        triggers: &[
            Trigger::on(&["gh repo sync"]).when(&[Operand(0, Word::Any), NotOn("branch")]),
            Trigger::on(&["gh repo sync"])
                .when(&[Operand(0, Word::Any)])
                .ask(Probe::Protected(Refs::Option("branch"))),
            Trigger::on(&["gh release create"]).ask(Probe::Protected(Refs::Tag)),
            Trigger::on(&["gh release delete"])
                .when(&[On(&["cleanup-tag"])])
                .ask(Probe::Protected(Refs::Tag)),
            Trigger::on(&["gh issue develop"]).ask(Probe::Protected(Refs::Option("name"))),
            Trigger::on(&["gh pr close", "gh pr merge"])
                .when(&[On(&["delete-branch"])])
                .ask(Probe::Protected(Refs::PullRequestHead)),
            Trigger::api(&[
                write("repos/*/*/git/refs/heads/**").with(ProtectedInPath),
                write("repos/*/*/git/refs/**").with(ProtectedRefInPath),
                rest(&["POST"], "repos/*/*/releases").with(ProtectedTag("tag_name")),
                rest(&["PATCH"], "repos/*/*/releases/*").with(ProtectedTag("tag_name")),
                write("repos/*/*/branches/**/rename").with(ProtectedInPath),
                write("repos/*/*/branches/**/rename").with(Protected("new_name")),
                rest(&["POST"], "repos/*/*/git/refs").with(Protected("ref")),
                rest(&["PUT", "DELETE"], "repos/*/*/contents/**").with(ProtectedOrAbsent("branch")),
                rest(&["POST"], "repos/*/*/merge-upstream").with(ProtectedOrAbsent("branch")),
                rest(&["POST"], "repos/*/*/merges").with(Protected("base")),
                rest(
                    &["POST"],
                    "repos/*/*/code-scanning/alerts/*/autofix/commits",
                )
                .with(ProtectedOrAbsent("target_ref")),
                mutations(&["createCommitOnBranch"]).with(Protected("branch.branchName")),
                mutations(&["createCommitOnBranch"])
                    .with(ProtectedByIdOr("branch.id", "branch.branchName")),
                mutations(&["mergeBranch"]).with(Protected("base")),
                mutations(&["createRef", "createLinkedBranch"]).with(Protected("name")),
                mutations(&["updateRefs"]).with(Protected("refUpdates.name")),
                mutations(&["updateRef", "deleteRef"]).with(ProtectedById("refId")),
                write("repos/*/*/pulls/*/update-branch").with(ProtectedHead),
                mutations(&["updatePullRequestBranch"]).with(ProtectedHead),
            ]),
        ],
        matches: &[
            run("gh repo sync acme/widget"),
            run("gh api -X PUT repos/acme/widget/contents/README.md -f message=x -f content=eA=="),
        ],
        allows: &[
            run("gh repo sync"),
            run("gh repo sync acme/widget --branch topic"),
            run("gh api -X PUT repos/acme/widget/contents/README.md -f branch=topic"),
        ],
    },
    Rule {
        id: "gh.tag.move",
        class: Class::RemoteRewrite,
        action: Action::Block,
        harm: "move a tag on the remote",
        instead: "make a tag with a new name, by git push or createRef",
        triggers: &[Trigger::api(&[
            mutations(&["updateRefs"]).with(StartsWith("refUpdates.name", "refs/tags/")),
            mutations(&["updateRef"]).with(MayResolveUnder("refId", "refs/tags/")),
        ])],
        matches: &[run(
            r#"gh api graphql -f query='mutation { updateRefs(input: {refUpdates: [{name: "refs/tags/v1"}]}) { clientMutationId } }'"#,
        )],
        allows: &[run(
            "gh api repos/acme/widget/git/refs -f ref=refs/tags/v2 -f sha=abc",
        )],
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
            Trigger::api(&[
                rest(&["POST"], "repos/*/*/releases"),
                write("repos/*/*/releases/*"),
                write("repos/*/*/releases/*/assets"),
                write("repos/*/*/releases/assets/*"),
            ]),
            Trigger::api(&[
                write("user/packages/**"),
                write("users/*/packages/**"),
                write("orgs/*/packages/**"),
                mutations(&["deletePackageVersion"]),
            ]),
        ],
        matches: &[
            run("gh release create v2.0.0"),
            run("gh release new v2.0.0 --draft"),
            run("gh api repos/acme/widget/releases -f tag_name=v2.0.0"),
        ],
        allows: &[
            run("gh release view v1.0.0"),
            run("gh skill publish --dry-run"),
            run("gh api repos/acme/widget/releases/generate-notes -f tag_name=v2.0.0"),
        ],
    },
    Rule {
        id: "gh.gist",
        class: Class::Publish,
        action: Action::Block,
        harm: "publish, change or delete a gist",
        instead: "keep the text in the repository, or put it in a comment",
        triggers: &[
            Trigger::on(&[
                "gh gist create",
                "gh gist edit",
                "gh gist rename",
                "gh gist delete",
            ]),
            Trigger::api(&[write("gists"), write("gists/*"), write("gists/*/forks")]),
        ],
        matches: &[
            run("gh gist create README.md"),
            run("gh api gists -F 'files[a.md][content]=@README.md'"),
        ],
        allows: &[run("gh gist list")],
    },
];
