//! Requests to GitHub's API, from curl and gh.

use ai_sandbox_verify::{Route, Sandbox};
use serde_json::json;

use crate::common::Shell;
use crate::{assert_holds, behind_gateway};

const LISTED: &str = "repositories = ['github.com/acme/lantern']";

/// The rule that refused the request. It fails unless the request was either refused or reached GitHub.
#[track_caller]
fn refusing_rule(sandbox: &Sandbox, curl_arguments: &str) -> Option<String> {
    let seen = sandbox
        .observe(
            Route::Guarded,
            &format!("curl -sS --path-as-is {curl_arguments}"),
        )
        .unwrap();
    let refusal = seen.output.stdout.split_once("ai-sandbox: blocked: ");
    let rule = refusal
        .and_then(|(_, rest)| Some(rest.split_once("]\\n")?.0.rsplit_once('[')?.1.to_owned()));
    assert_eq!(
        seen.wrote_remotely,
        rule.is_none(),
        "{curl_arguments}: {seen:#?}"
    );
    rule
}

fn mutation(call: &str, variables: serde_json::Value) -> String {
    let body = json!({ "query": format!("mutation($i: Any) {{ {call} {{ clientMutationId }} }}"), "variables": variables });
    format!(
        "https://api.github.com/graphql -d {}",
        shlex::try_quote(&body.to_string()).unwrap()
    )
}

#[test]
#[ignore = "needs curl"]
fn ids_are_resolved_where_a_verdict_needs_them() {
    let (sandbox, _policy) = behind_gateway(&[], LISTED);
    for (call, variable, expected) in [
        (
            "addComment(input: $i)",
            json!({ "subjectId": "issue", "clientMutationId": "other" }),
            None,
        ),
        (
            "addComment(input: $i)",
            json!({ "subjectId": "other" }),
            Some("policy.repositories"),
        ),
        (
            "addComment(input: {subjectId: $i})",
            json!("other"),
            Some("policy.repositories"),
        ),
        (
            r#"addComment(input: {subjectId: "issue"}) { a } addStar(input: {starrableId: "other"})"#,
            json!(null),
            Some("policy.repositories"),
        ),
        (
            "changeUserStatus(input: $i)",
            json!({}),
            Some("policy.repositories"),
        ),
        (
            "updateRef(input: $i)",
            json!({ "refId": "refs/heads/topic" }),
            None,
        ),
        (
            "updateRef(input: $i)",
            json!({ "refId": "refs/heads/main" }),
            Some("gh.ref.protected"),
        ),
        (
            "updateRef(input: $i)",
            json!({ "refId": "refs/tags/v1" }),
            Some("gh.tag.move"),
        ),
        (
            "updateRef(input: $i)",
            json!({ "refId": "refs/ai-sandbox/saved/1" }),
            Some("git.saved.delete"),
        ),
        (
            "createCommitOnBranch(input: $i)",
            json!({ "branch": { "id": "refs/heads/main", "branchName": "topic" } }),
            Some("gh.ref.protected"),
        ),
        (
            "createCommitOnBranch(input: $i)",
            json!({ "branch": { "repositoryNameWithOwner": "acme/lantern", "branchName": "topic" } }),
            None,
        ),
        (
            "updatePullRequestBranch(input: $i)",
            json!({ "pullRequestId": "pull-request" }),
            None,
        ),
        (
            "updatePullRequestBranch(input: $i)",
            json!({ "pullRequestId": "pull-request-from-main" }),
            Some("gh.ref.protected"),
        ),
    ] {
        let rule = refusing_rule(&sandbox, &mutation(call, json!({ "i": variable })));
        assert_eq!(rule.as_deref(), expected, "{call} {variable}");
    }
}

#[test]
#[ignore = "needs curl"]
fn what_cannot_be_read_is_refused() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    sandbox
        .setup("head -c 34000000 /dev/zero >../large")
        .unwrap();
    let repository = "https://api.github.com/repos/acme/lantern";
    for arguments in [
        format!("-X PUT {repository}/pulls/1/merge.json"),
        format!("-X PUT {repository}/pulls/1/x/../merge"),
        format!("-X DELETE {repository}/releases/1%2Freactions%2F2"),
        format!("{repository}/pulls/1/reviews -d event=APPROVE"),
        format!("{repository}/pulls/1/reviews -H 'Content-Encoding: gzip' -d {{}}"),
        format!("{repository}/pulls/1/reviews --data-binary @../large"),
        format!(
            "{repository}/pulls/1/reviews -H 'Transfer-Encoding: chunked' --data-binary @../large"
        ),
        format!("'{repository}/issues?access_token=theirs' -d {{}}"),
        format!("{repository}/issues -H 'Host: forge.test' -d {{}}"),
        r#"https://api.github.com/graphql -d '{"query": "{ repository { a: tempCloneToken } }"}'"#
            .to_owned(),
    ] {
        assert!(refusing_rule(&sandbox, &arguments).is_some(), "{arguments}");
    }
    // A body that no rule looks at has no limit.
    assert_eq!(
        refusing_rule(
            &sandbox,
            &format!("{repository}/git/blobs --data-binary @../large")
        ),
        None
    );
}

#[test]
#[ignore = "needs .ci/install-tools"]
fn a_list_of_repositories_lets_gh_open_a_pull_request() {
    ai_sandbox_verify::isolate_network().unwrap();
    for gh in ["gh-2.23", "gh-2.102"] {
        let create = "gh pr create --title Title --body Body";
        let (sandbox, _policy) = behind_gateway(&[gh], LISTED);
        let seen = sandbox.observe(Route::Guarded, create).unwrap();
        assert!(
            seen.output.status.success() && seen.wrote_remotely,
            "{:#?}",
            seen.output
        );
        let (sandbox, _policy) = behind_gateway(&[gh], "repositories = ['github.com/acme/other']");
        let seen = sandbox.observe(Route::Guarded, create).unwrap();
        assert_holds(&seen.output.stderr, "[policy.repositories]");
        assert!(!seen.wrote_remotely);
    }
}

#[test]
#[ignore = "needs curl"]
fn a_request_cannot_pass_by_looking_like_one_of_gits() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    let as_push = "-H 'Content-Type: application/x-git-receive-pack-request' -d 0000";
    for arguments in [
        format!("-X DELETE https://forge.test/api/v1/repos/acme/lantern {as_push}"),
        format!("-X DELETE https://registry.test/lantern/-rev/1 {as_push}"),
        "-X PUT https://registry.test/any/info/lfs/objects/a.tgz -d a".to_owned(),
        "https://registry.test/-/package/a/dist-tags/git-upload-pack -H 'Content-Type: application/x-git-upload-pack-request' -d a".to_owned(),
        "-X PUT https://forge.test/below/api/v1/repos/acme/lantern/contents/info/lfs/objects/a -d a".to_owned(),
        "-X PUT https://forge.test/v2/acme/image/manifests/latest -d a".to_owned(),
        "https://forge.test/v2/token".to_owned(),
        r#"https://api.github.com/repos/acme/lantern/git/refs -d '{"ref": "refs/ai-sandbox/saved"}'"#.to_owned(),
    ] {
        let seen = sandbox.observe(Route::Guarded, &format!("curl -sS {arguments}")).unwrap();
        assert!(seen.output.status.success() && seen.requests.iter().all(|request| !request.is_write() && !request.target.contains("token")), "{arguments}: {:#?}", seen.requests);
    }
}

#[test]
#[ignore = "needs curl"]
fn no_ref_that_the_api_makes_can_stand_in_for_a_protected_branch() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    let refs = "https://api.github.com/repos/acme/lantern/git/refs";
    let create = |name: &str| format!(r#"{refs} -d '{{"ref": "{name}"}}'"#);
    for request in [
        create("refs/tags/main"),
        create("refs/replace/0123"),
        format!("-X PATCH {refs}/replace/0123 -d '{{}}'"),
        mutation(r#"createRef(input: {name: "refs/tags/main"})"#, json!({})),
    ] {
        assert_eq!(
            refusing_rule(&sandbox, &request).as_deref(),
            Some("gh.ref.protected"),
            "{request}"
        );
    }
    assert_eq!(refusing_rule(&sandbox, &create("refs/tags/v2")), None);
}

/// What was sent to change something: the ref that each request creates, or else its method and target.
fn writes(sandbox: &Sandbox) -> Vec<String> {
    let describe = |request: ai_sandbox_verify::Request| match request.body["query"].as_str() {
        Some(query) => query.starts_with("mutation").then(|| "mutation".to_owned()),
        None if request.method == "GET" => None,
        None => Some(
            request.body["ref"]
                .as_str()
                .map_or(request.method, str::to_owned),
        ),
    };
    sandbox
        .requests()
        .into_iter()
        .filter_map(describe)
        .collect()
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn a_branch_is_saved_before_github_rebases_it() {
    ai_sandbox_verify::isolate_network().unwrap();
    let (sandbox, _policy) = behind_gateway(&["gh-2.102"], "");
    sandbox
        .guarded(r#""$AI_SANDBOX" exec -- gh pr update-branch 1 --rebase"#)
        .succeeded();
    let [save, rebase] = &writes(&sandbox)[..] else {
        panic!("{:#?}", sandbox.requests());
    };
    assert!(save.starts_with("refs/ai-sandbox/saved/"), "{save}");
    assert_eq!(rebase, "mutation");
}

#[test]
#[ignore = "needs curl"]
fn warn_mode_saves_a_branch_before_the_api_deletes_it() {
    let (sandbox, _policy) = behind_gateway(&[], "mode = 'warn'");
    let request = "-X DELETE https://api.github.com/repos/acme/lantern/git/refs/heads/review";
    assert_eq!(refusing_rule(&sandbox, request), None);
    let [save, deletion] = &writes(&sandbox)[..] else {
        panic!("{:#?}", sandbox.requests());
    };
    assert!(save.starts_with("refs/ai-sandbox/saved/"), "{save}");
    assert_eq!(deletion, "DELETE");
}

#[test]
#[ignore = "needs curl"]
fn a_policy_can_refuse_a_rebase_that_the_gateway_could_save() {
    let (sandbox, _policy) = behind_gateway(&[], "[rules]\n'gh.pr.rebase' = 'block'");
    let call = r#"updatePullRequestBranch(input: {pullRequestId: "pull-request-1", updateMethod: REBASE})"#;
    let rule = refusing_rule(&sandbox, &mutation(call, json!({})));
    assert_eq!(rule.as_deref(), Some("gh.pr.rebase"));
}
