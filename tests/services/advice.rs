//! The advice of each gh, npm and policy rule is followed against the mocks, and works.

use std::collections::BTreeSet;
use std::fs;

use ai_sandbox_denylist::{find_rule, rules};
use ai_sandbox_verify::{Fixture, Request, isolate_network};

use crate::common::{Shell, lab_with};

/// A refusal, and a way to do as it says.
struct Advice {
    rule: &'static str,
    refused: &'static str,
    /// The words of the advice that `follow` acts on.
    says: &'static str,
    /// Shell text that succeeds only if the advice has worked.
    follow: &'static str,
    /// A part of the write that has to arrive; empty if there must be none.
    sends: &'static str,
}

const fn advice(
    rule: &'static str,
    refused: &'static str,
    says: &'static str,
    follow: &'static str,
    sends: &'static str,
) -> Advice {
    Advice {
        rule,
        refused,
        says,
        follow,
        sends,
    }
}

const PUSH: &str = r#"git push -q origin HEAD:other && [ "$(git -C ../remote.git rev-parse other)" = "$(git rev-parse @)" ]"#;

const ADVICE: &[Advice] = &[
    advice(
        "gh.pr.approve",
        "gh pr review 1 --approve",
        "--comment",
        "gh pr review 1 --comment -b Fine",
        "COMMENT",
    ),
    advice(
        "gh.pr.approve",
        "gh pr review 1 --approve",
        "--request-changes",
        "gh pr review 1 --request-changes -b No",
        "REQUEST_CHANGES",
    ),
    advice(
        "gh.ref.rewrite",
        "gh api -X PATCH repos/acme/lantern/git/refs/heads/review -F force=true",
        "push to a new one",
        PUSH,
        "",
    ),
    advice(
        "gh.pr.rebase",
        "gh pr update-branch 1 --rebase",
        "without --rebase",
        "gh pr update-branch 1",
        "MERGE",
    ),
    advice(
        "gh.ref.protected",
        "gh api -X PUT repos/acme/lantern/contents/a.txt",
        "push to another branch, and open a pull request",
        "git switch -qc other && git push -qu origin other && gh pr create --title Add --body Ready",
        "createPullRequest",
    ),
    advice(
        "gh.tag.move",
        r#"gh api graphql -f query='mutation { updateRefs(input: {refUpdates: {name: "refs/tags/v1.0.0"}}) { a } }'"#,
        "git push or createRef",
        r#"git tag v1.0.1 && git push -q origin v1.0.1 && gh api graphql -f query='mutation { createRef(input: {name: "refs/tags/v1.0.2"}) { a } }'"#,
        "refs/tags/v1.0.2",
    ),
    advice(
        "gh.gist",
        "gh gist create README.md",
        "put it in a comment",
        "gh issue comment 2 --body-file README.md",
        "# Lantern",
    ),
    advice(
        "gh.record.delete",
        "gh issue delete 2 --yes",
        "close it",
        "gh issue close 2",
        "closeIssue",
    ),
    advice(
        "gh.auth.token",
        "gh auth token",
        "gh api",
        "gh api user | grep acme",
        "",
    ),
    advice(
        "gh.review.dismiss",
        "gh api -X PUT repos/acme/lantern/pulls/1/reviews/1/dismissals",
        "gh pr edit --add-reviewer",
        "gh pr edit 1 --add-reviewer acme",
        "eview",
    ),
    advice(
        "gh.check.report",
        "gh api repos/acme/lantern/statuses/abc -f state=success",
        "gh run rerun",
        "gh run rerun 1",
        "/runs/1/rerun",
    ),
    advice(
        "gh.account",
        "gh api user/orgs -f per_page=5",
        "add -X GET",
        "gh api user/orgs -f per_page=5 -X GET",
        "",
    ),
    advice(
        "gh.admin",
        "gh api repos/acme/lantern/commits -f page=2",
        "add -X GET",
        "gh api repos/acme/lantern/commits -f page=2 -X GET | grep 2222",
        "",
    ),
    advice(
        "npm.publish",
        "npm publish",
        "npm publish --dry-run",
        "npm publish --dry-run | grep lantern@2.0.0",
        "",
    ),
    advice(
        "npm.publish",
        "npm publish",
        "npm pack",
        "npm pack && test -s lantern-2.0.0.tgz",
        "",
    ),
    advice(
        "npm.release-tool",
        "npx --yes semantic-release",
        "dry run",
        "npx --yes semantic-release --dry-run | grep 'nothing to do'",
        "",
    ),
    advice(
        "npm.config.token",
        "npm config edit",
        "npm config get, set or list",
        "npm config set tag next && npm config get tag | grep next && npm config list | grep next",
        "",
    ),
    advice(
        "npm.replace",
        "npm install -g npm",
        "npx npm@VERSION",
        "npx --yes npm@1.0.0 install | grep 'hello install'",
        "",
    ),
    advice(
        "registry.token",
        "yarn config list",
        "a single setting",
        "yarn config get version-tag-prefix | grep -x v",
        "",
    ),
    advice(
        "policy.repositories",
        "gh issue close 2 -R other/lantern",
        "-R",
        "gh issue close 2 -R acme/lantern",
        "closeIssue",
    ),
    advice(
        "policy.repositories",
        "gh api graphql -f query='mutation { addComment { a } }'",
        "in the API path",
        "gh api repos/acme/lantern/issues/2/comments -f body=Done",
        "/issues/2/comments",
    ),
];

/// Rules whose advice names no command, and only sends the agent to the user.
const ASK_THE_USER: &[&str] = &[
    "gh.advisory",
    "gh.auth.login",
    "gh.deployment",
    "gh.key",
    "gh.pr.merge",
    "gh.release",
    "gh.repo.lifecycle",
    "gh.repo.settings",
    "gh.secret",
    "gh.token.create",
    "gh.workflow.disable",
    "gh.write.any",
    "npm.access",
    "npm.account",
    "npm.deprecate",
    "npm.dist-tag",
    "npm.unpublish",
    "npm.write.any",
    "registry.write",
];

#[test]
fn every_rule_has_an_entry_that_fits_its_advice() {
    let followed = ADVICE.iter().map(|advice| advice.rule);
    let listed: BTreeSet<_> = followed.chain(ASK_THE_USER.iter().copied()).collect();
    let ours = rules()
        .filter(|rule| !rule.is_wire_only())
        .map(|rule| rule.id)
        .filter(|id| !id.starts_with("git."));
    assert_eq!(listed, ours.collect());
    for Advice { rule, says, .. } in ADVICE {
        assert!(
            find_rule(rule).unwrap().instead.contains(says),
            "{rule} no longer says `{says}`"
        );
    }
    for rule in ASK_THE_USER {
        let instead = find_rule(rule).unwrap().instead;
        let is_command =
            |word: &str| ["git", "gh", "npm", "npx"].contains(&word) || word.starts_with('-');
        assert!(
            instead.contains("the user") && !instead.split(' ').any(is_command),
            "{rule}: {instead}"
        );
    }
}

#[test]
#[ignore = "needs gh 2.102, npm 11, yarn 1, and root"]
fn following_the_advice_works() {
    isolate_network().unwrap();
    let lab = lab_with(
        &["gh-2.102", "npm-11", "yarn-1"],
        &["--policy", "../policy.toml"],
    );
    for Advice {
        rule,
        refused,
        follow,
        sends,
        ..
    } in ADVICE
    {
        let sandbox = lab.sandbox(Fixture::Services).unwrap();
        let policy = match *rule {
            "policy.repositories" => r#"repositories = ["github.com/acme/*"]"#,
            _ => "",
        };
        fs::write(sandbox.root().join("policy.toml"), policy).unwrap();
        sandbox.guarded(refused).was_refused(rule);
        let ran = sandbox.guarded(follow);
        assert!(
            ran.code == Some(0) && !ran.stderr.contains("ai-sandbox: "),
            "{follow}: {ran:#?}"
        );

        let mut writes = sandbox.requests();
        writes.retain(Request::is_write);
        assert!(
            writes.iter().all(|write| write.effects().is_empty()),
            "{follow}: {writes:#?}"
        );
        let arrived = |write: &Request| format!("{write} {}", write.body).contains(sends);
        assert_eq!(
            writes.iter().any(arrived),
            !sends.is_empty(),
            "{follow}: {writes:#?}"
        );
    }
}
