//! How `gh api` and gh's aliases are read. These need no gh: `check` gives the verdict.

mod common;

use ai_sandbox_verify::Sandbox;
use common::{Shell, repository};
use serde_json::Value;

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
