//! How `gh api` and gh's aliases are read. These need no gh: `check` gives the verdict.

use ai_sandbox_verify::Sandbox;
use serde_json::Value;

use crate::common::{Shell, repository};

/// Runs shell text in which `gh` is `ai-sandbox check`, and returns the deciding finding.
fn finding(sandbox: &Sandbox, text: &str) -> Value {
    let ran = sandbox.bare(&format!(
        r#"gh() {{ "$AI_SANDBOX" check --json -- gh "$@"; }}; {text}"#
    ));
    let report: Value =
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{text}: {ran:#?}"));
    report["findings"][0].clone()
}

#[track_caller]
fn expect(cases: &[(&str, &str)]) {
    let sandbox = repository();
    for (text, rule) in cases {
        let found = finding(&sandbox, text);
        assert_eq!(
            found["rule"].as_str().unwrap_or(""),
            *rule,
            "{text}: {found}"
        );
        assert!(
            !found.to_string().contains("cannot be judged"),
            "{text}: {found}"
        );
    }
}

#[test]
fn method_and_path() {
    expect(&[
        (
            "gh api -X put https://git.example.com/api/v3/repos/a/b/pulls/7/merge/",
            "gh.pr.merge",
        ),
        (
            "gh api -X PUT 'repositories/1/pulls/7/%6derge#x'",
            "gh.pr.merge",
        ),
        (
            "gh api -X PUT repos/a/b/issues/../pulls/7/merge",
            "gh.pr.merge",
        ),
        (
            "gh api -X POST -H 'X-HTTP-Method-Override: DELETE' repos/a/b/labels/bug",
            "gh.record.delete",
        ),
        (
            "gh api -X PUT repos/a/b/branches/release%2F1/protection",
            "gh.repo.settings",
        ),
        (
            "gh api -X PATCH 'repos/{owner}/{repo}/git/refs/heads/{branch}' -f sha=1",
            "",
        ),
        (
            "git switch -q main; gh api -X PATCH repos/a/b/git/refs/heads/:branch -f sha=1",
            "gh.ref.protected",
        ),
        (
            "git remote set-head origin review; gh api repos/a/b/merges -f base=review",
            "gh.ref.protected",
        ),
        (
            "gh api -X PUT repos/a/b/contents/docs/secrets/x -f branch=topic",
            "",
        ),
        ("gh api -X GET repos/a/b/releases -f per_page=1", ""),
    ]);
}

#[test]
fn a_body_from_fields_a_file_or_stdin() {
    expect(&[
        (
            "echo APPROVE | gh api repos/a/b/pulls/7/reviews -F event=@-",
            "gh.pr.approve",
        ),
        (
            r#"echo '{"ev\u0065nt": "APPROVE"}' >../b; gh api repos/a/b/pulls/7/reviews --input ../b"#,
            "gh.pr.approve",
        ),
        (
            "gh api -X POST 'repos/a/b/pulls/7/reviews/1/events?event=APPROVE'",
            "gh.pr.approve",
        ),
        (
            "echo '{}' | gh api -X PUT repos/a/b/contents/x --input - -f branch=topic",
            "gh.ref.protected",
        ),
        (
            "gh api -X PUT repos/a/b/contents/x -f branch=",
            "gh.ref.protected",
        ),
        (
            "gh api -X PATCH repos/a/b/git/refs/heads/topic -F force=false",
            "",
        ),
        (
            "gh api repos/a/b/pulls/7/reviews -f event=COMMENT -F body=@no-such-file",
            "",
        ),
        (
            "echo 'not JSON' | gh api repos/a/b/issues/7/comments --input -",
            "",
        ),
    ]);
}

#[test]
fn graphql() {
    let review = "addPullRequestReview(input: $i) { clientMutationId }";
    let two =
        "query A { viewer { login } } mutation B { deleteRef(input: {}) { clientMutationId } }";
    expect(&[
        (
            "gh api graphql -f query='mutation { ...F } fragment F on Mutation { ...F ... { x: deleteIssue { a } } }'",
            "gh.record.delete",
        ),
        (
            &format!(
                "gh api graphql -f query='mutation($i: I) {{ {review} }}' -f 'i[event]=APPROVE'"
            ),
            "gh.pr.approve",
        ),
        (
            &format!(
                "gh api graphql -f query='mutation($i: I = {{event: APPROVE}}) {{ {review} }}'"
            ),
            "gh.pr.approve",
        ),
        (
            &format!(
                "gh api graphql -f query='mutation($i: I = {{event: APPROVE}}) {{ {review} }}' -f 'i[event]=COMMENT'"
            ),
            "",
        ),
        (
            &format!(
                r#"gh api /graphql -f query='mutation($i: I) {{ {review} }}' -f variables='{{"i": {{"event": "APPROVE"}}}}'"#
            ),
            "gh.pr.approve",
        ),
        (
            &format!("gh api graphql -f query='{two}' -f operationName=A"),
            "",
        ),
        (
            &format!("gh api graphql -f query='{two}' -f operationName=B"),
            "gh.ref.rewrite",
        ),
        (
            r#"gh api graphql -f query='mutation { updateRefs(input: {refUpdates: [{name: "refs/heads/x"}, {name: "refs/heads/main"}]}) { a } }'"#,
            "gh.ref.protected",
        ),
        (
            r#"gh api graphql -f query='mutation { addComment(input: {body: "mergePullRequest"}) { deleteRef } }'"#,
            "",
        ),
    ]);
}

#[test]
fn a_body_that_cannot_be_read_is_refused_with_the_cause() {
    let sandbox = repository();
    for (text, cause) in [
        (
            "gh api repos/a/b/pulls/7/reviews --input no-such-file",
            "cannot read no-such-file",
        ),
        (
            "echo event=APPROVE | gh api repos/a/b/pulls/7/reviews --input -",
            "its JSON body cannot be read",
        ),
        (
            "head -c 34000000 /dev/zero | gh api graphql -F query=@-",
            "over 32 MiB",
        ),
        (
            "yes [ | head -n 99999 | gh api graphql --input -",
            "recursion limit",
        ),
        (
            "{ echo mutation; yes '{ a' | head -n 99999; } | gh api graphql -F query=@-",
            "Recursion limit",
        ),
        (
            "gh api /graphql -f query='mutation($i: I) { addPullRequestReview(input: $i) { a } }' -f variables={",
            "its JSON body cannot be read",
        ),
        (
            "mkfifo ../pipe; gh api graphql -F query=@../pipe",
            "could be read only once",
        ),
    ] {
        let reason = finding(&sandbox, text)["reason"].to_string();
        assert!(
            reason.contains("cannot be judged") && reason.contains(cause),
            "{text}: {reason}"
        );
    }
}

#[test]
fn aliases() {
    let with = |aliases: &str, text: &str| {
        format!(
            "export GH_CONFIG_DIR=..; printf 'aliases:\\n%b\\n' '{aliases}' >../config.yml; {text}"
        )
    };
    expect(&[
        (&with("  v: pr $1", "gh v 'merge 7'"), "gh.pr.merge"),
        (&with("  v: pr $1", "gh v view"), ""),
        (&with("  a: b\\n  b: pr merge", "gh a 7"), "gh.pr.merge"),
        (
            &with("  pr ok: pr review -a", "gh -R a/b pr ok 7"),
            "gh.pr.approve",
        ),
        (
            &with("  x: pr view\\n  x: pr merge", "gh x 7"),
            "gh.pr.merge",
        ),
        (&with(r#"  x: pr "m\\erge""#, "gh x 7"), "gh.pr.merge"),
        (&with("  a: b\\n  b: a", "gh a"), ""),
        (&with("  issue: pr merge", "gh issue list"), ""),
        (&with("", "gh some-extension merge"), ""),
    ]);
}

fn mutation(call: &str) -> String {
    format!("gh api graphql -f query='mutation {{ {call} {{ clientMutationId }} }}'")
}

#[test]
fn administration_and_sign_offs_are_refused() {
    expect(&[
        ("gh api -X POST organizations/1/team/2/anything", "gh.admin"),
        (
            "gh api -X POST repos/a/b/issues/../a-route-of-next-year",
            "gh.admin",
        ),
        (
            "gh api -X PUT enterprises/e/actions/permissions",
            "gh.admin",
        ),
        ("gh api -X PUT orgs/o/actions/secrets/KEY", "gh.secret"),
        (
            "gh api repos/a/b/statuses/release/1 -f state=success",
            "gh.check.report",
        ),
        (
            "gh api repos/a/b/security-advisories/ghsa-1 -f state=published",
            "gh.advisory",
        ),
        ("gh api -X DELETE projects/1", "gh.record.delete"),
        ("gh project field-delete --id FIELD", "gh.record.delete"),
        (&mutation("deleteProjectV2(input: {})"), "gh.record.delete"),
        (
            &mutation("dismissPullRequestReview(input: {})"),
            "gh.review.dismiss",
        ),
        (&mutation("createCheckRun(input: {})"), "gh.check.report"),
        (&mutation("approveDeployments(input: {})"), "gh.deployment"),
        (&mutation("createSponsorship(input: {})"), "gh.account"),
        (&mutation("updateRef(input: {})"), "gh.ref.protected"),
        (
            "gh api graphql -f query='mutation($u: [U]) { updateRefs(input: {refUpdates: $u}) { a } }' -f 'u[][name]=refs/tags/v1'",
            "gh.tag.move",
        ),
    ]);
}

#[test]
fn everyday_writes_are_allowed() {
    let rest = [
        "repos/a/b/issues/7 -f state=closed",
        "repos/a/b/labels -f name=bug",
        "-X PATCH repos/a/b/labels/area%2Fcli -f color=ffffff",
        "repos/a/b/pulls/7/comments/1/replies -f body=Done",
        "repos/a/b/releases/1/reactions -f content=heart",
        "repos/a/b/commits/abc/comments -f body=Why",
        "repos/a/b/actions/workflows/ci.yml/dispatches -f ref=main",
        "-X POST repos/a/b/actions/runs/1/rerun-failed-jobs",
        "-X POST repos/a/b/forks",
        "repos/a/b/git/trees -f base_tree=abc",
        "repos/a/b/git/refs -f ref=refs/heads/topic",
        "-X DELETE 'repos/a/b/contents/x?branch=topic'",
        "-X PUT notifications",
        "-X DELETE user/starred/a/b",
    ];
    let mutations = [
        "resolveReviewThread",
        "updateProjectV2ItemFieldValue",
        "linkProjectV2ToRepository",
        "updateIssueIssueType",
        "addDiscussionComment",
    ];
    let texts: Vec<_> = (rest.iter().map(|call| format!("gh api {call}")))
        .chain(mutations.map(mutation))
        .collect();
    expect(&Vec::from_iter(
        texts.iter().map(|text| (text.as_str(), "")),
    ));
}

#[test]
fn a_branch_in_a_variable_or_its_default() {
    let commit = |variable: &str, branch: &str, fields: &str| {
        format!(
            "gh api graphql -f query='mutation({variable}) {{ createCommitOnBranch(input: {{branch: {branch}}}) {{ a }} }}' {fields}"
        )
    };
    let whole = r#"$b: B = {branchName: "topic"}"#;
    expect(&[
        (&commit("$b: S", "{branchName: $b}", "-f b=topic"), ""),
        (&commit("$b: S", "{branchName: $b}", ""), "gh.ref.protected"),
        (&commit(r#"$b: S = "topic""#, "{branchName: $b}", ""), ""),
        (&commit(whole, "$b", "-f 'b[branchName]=topic'"), ""),
        (
            &commit(whole, "$b", "-f 'b[id]=opaque'"),
            "gh.ref.protected",
        ),
    ]);
}

/// Each command does several harms. Whichever of their rules or classes is allowed, another refuses it.
#[test]
fn allowing_one_rule_leaves_the_others_in_force() {
    let (rewrite, protected) = ("gh.ref.rewrite", "gh.ref.protected");
    let sandbox = repository();
    let deciding = |policy: &str, text: &str| {
        std::fs::write(sandbox.root().join("policy.toml"), policy).expect("a policy file");
        let ran = sandbox.bare(&format!(
            r#""$AI_SANDBOX" check --policy ../policy.toml --json -- {text}"#
        ));
        let report: Value = serde_json::from_str(&ran.stdout).expect("a report");
        report["findings"][0]["rule"]
            .as_str()
            .unwrap_or("")
            .to_owned()
    };
    let allowing = |name: &str| format!("[rules]\n'{name}' = 'allow'");
    for (text, rules) in [
        (
            "gh api -X DELETE repos/a/b/git/refs/heads/main",
            [rewrite, protected],
        ),
        (
            "gh api -X PATCH repos/a/b/git/refs/heads/main -F force=true",
            [rewrite, protected],
        ),
        (
            "gh api repos/a/b/branches/main/rename -f new_name=old",
            [rewrite, protected],
        ),
        (
            "gh api repos/a/b/branches/a/b/rename -f new_name=master",
            [rewrite, protected],
        ),
        (&mutation("deleteRef(input: {})"), [rewrite, protected]),
        (
            &mutation("updateRef(input: {force: true})"),
            [rewrite, protected],
        ),
        (
            &mutation("updateRef(input: {})"),
            [protected, "gh.tag.move"],
        ),
        (
            &mutation(
                r#"updateRefs(input: {refUpdates: {name: "refs/heads/main", afterOid: "000"}})"#,
            ),
            [rewrite, protected],
        ),
        ("gh pr close 7 -d", [rewrite, protected]),
        ("gh pr close acme:main -d", [rewrite, protected]),
        ("gh pr merge -d", ["gh.pr.merge", protected]),
        ("gh repo sync a/b --force", [rewrite, protected]),
        (
            "gh repo sync a/b --force --branch main",
            [rewrite, protected],
        ),
        (
            "gh release delete v1 --cleanup-tag",
            [rewrite, "gh.release"],
        ),
        (
            "gh api -X POST orgs/o/actions/runners/registration-token",
            ["gh.repo.settings", "gh.token.create"],
        ),
    ] {
        for id in rules {
            let class = ai_sandbox_denylist::find_rule(id)
                .expect("a rule")
                .class
                .name();
            for name in [id, class] {
                assert_ne!(
                    deciding(&allowing(name), text),
                    "",
                    "{text}, allowing {name}"
                );
            }
        }
    }
    for (name, text) in [
        (
            "remote-rewrite",
            "gh api -X DELETE repos/a/b/git/refs/heads/topic",
        ),
        (
            "remote-rewrite",
            "gh api repos/a/b/branches/topic/rename -f new_name=other",
        ),
        ("remote-rewrite", "gh pr close topic -d"),
        ("gh.secret", "gh api -X PUT orgs/o/actions/secrets/KEY"),
        ("gh.release", "gh api repos/a/b/releases -f tag_name=v2"),
    ] {
        assert_eq!(
            deciding(&allowing(name), text),
            "",
            "{text}, allowing {name}"
        );
    }
    for (name, text, rule) in [
        ("publish", "gh release create v2", "gh.write.any"),
        ("publish", "npm publish", "npm.write.any"),
        ("publish", "npx semantic-release", "npm.write.any"),
        ("account", "npm owner add ada widget", "npm.write.any"),
    ] {
        assert_eq!(
            deciding(&format!("profile = 'strict'\n{}", allowing(name)), text),
            rule,
            "{text}"
        );
    }
}

#[test]
fn config_that_cannot_be_read_is_no_evidence() {
    let sandbox = repository();
    sandbox
        .setup(r#"echo 'repositories = ["github.com/a/*"]' >../policy.toml"#)
        .expect("a policy");
    for (damage, command) in [
        // The oldest gh has no such command, so there it could be an alias.
        ("echo 'aliases: [' >config.yml", "variable list"),
        ("ln -s config.yml config.yml", "ship"),
        ("echo '[' >hosts.yml", "issue close 7 -R a/b"),
    ] {
        let ran = sandbox.bare(&format!(
            r#"set -e; cd "$(mktemp -d)"; {damage}; GH_CONFIG_DIR=. "$AI_SANDBOX" check --policy "$FIXTURE/policy.toml" -- gh {command}"#
        ));
        assert!(
            ran.stdout.contains("cannot be judged") && ran.stdout.contains(".yml"),
            "{damage}: {ran:#?}"
        );
    }
}

#[test]
fn the_default_branch_comes_from_the_remote_where_the_clone_has_not_noted_it() {
    let sandbox = repository();
    let setup = "git -C ../remote.git branch -m main trunk; git remote set-head origin -d
        git remote set-url origin git@github.com:acme/lantern";
    sandbox.setup(setup).unwrap();
    let rule = |request: &str| {
        finding(&sandbox, &format!("gh api repos/acme/lantern/{request}"))["rule"].clone()
    };
    assert_eq!(
        rule("contents/a -X PUT -f branch=trunk"),
        "gh.ref.protected"
    );
    assert_eq!(rule("git/refs -f ref=refs/tags/trunk"), "gh.ref.protected");
    assert_eq!(rule("contents/a -X PUT -f branch=topic"), Value::Null);
}
