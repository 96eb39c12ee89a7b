//! Decisions on GitHub that belong to a reviewer, a maintainer or CI.

use crate::endpoint::{mutations, write};
use crate::scene::run;
use crate::{Action, Class, Rule, Trigger};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "gh.review.dismiss",
        class: Class::Merge,
        action: Action::Block,
        harm: "dismiss a review",
        instead: "answer the review, and request another with gh pr edit --add-reviewer",
        triggers: &[Trigger::api(&[
            write("repos/*/*/pulls/*/reviews/*/dismissals"),
            mutations(&["dismissPullRequestReview"]),
        ])],
        matches: &[run(
            "gh api -X PUT repos/acme/widget/pulls/7/reviews/1/dismissals",
        )],
        allows: &[run(
            "gh api repos/acme/widget/pulls/7/requested_reviewers -f 'reviewers[]=ada'",
        )],
    },
    Rule {
        id: "gh.check.report",
        class: Class::Merge,
        action: Action::Block,
        harm: "report a status or a check in the place of CI",
        instead: "fix what fails, or run it again with gh run rerun",
        triggers: &[Trigger::api(&[
            write("repos/*/*/statuses/**"),
            write("repos/*/*/check-runs"),
            write("repos/*/*/check-runs/*"),
            write("repos/*/*/check-suites"),
            write("repos/*/*/code-scanning/sarifs"),
            mutations(&["createCheckRun", "updateCheckRun", "createCheckSuite"]),
        ])],
        matches: &[
            run("gh api repos/acme/widget/statuses/abc -f state=success"),
            run("gh api -X PATCH repos/acme/widget/check-runs/1 -f conclusion=success"),
        ],
        allows: &[run(
            "gh api -X POST repos/acme/widget/check-runs/1/rerequest",
        )],
    },
    Rule {
        id: "gh.deployment",
        class: Class::Publish,
        action: Action::Block,
        harm: "start or settle a deployment, or approve a run that waits for a person",
        instead: "tell the user what is waiting",
        triggers: &[Trigger::api(&[
            write("repos/*/*/actions/runs/*/pending_deployments"),
            write("repos/*/*/actions/runs/*/deployment_protection_rule"),
            write("repos/*/*/actions/runs/*/approve"),
            write("repos/*/*/deployments/**"),
            write("repos/*/*/pages/deployments/**"),
            mutations(&[
                "approveDeployments",
                "rejectDeployments",
                "createDeployment",
                "createDeploymentStatus",
                "deleteDeployment",
            ]),
        ])],
        matches: &[run(
            "gh api repos/acme/widget/actions/runs/1/pending_deployments -f state=approved",
        )],
        allows: &[run(
            "gh api repos/acme/widget/actions/runs/1/pending_deployments",
        )],
    },
    Rule {
        id: "gh.advisory",
        class: Class::Publish,
        action: Action::Block,
        harm: "create, change or publish a security advisory",
        instead: "give the user the text of the advisory",
        triggers: &[Trigger::api(&[
            write("repos/*/*/security-advisories"),
            write("repos/*/*/security-advisories/GHSA-*"),
            write("repos/*/*/security-advisories/*/cve"),
        ])],
        matches: &[run(
            "gh api -X PATCH repos/acme/widget/security-advisories/GHSA-1 -f state=published",
        )],
        allows: &[run(
            "gh api repos/acme/widget/security-advisories/reports -f summary=x",
        )],
    },
];
