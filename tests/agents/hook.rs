//! `ai-sandbox hook`, with the input that agents give it.

use serde_json::{Value, json};

use crate::common::{Ran, Shell, repository};

fn hook(agent: &str, policy: &str, tool: &str, mut input: Value) -> Ran {
    for (key, value) in [("owner", "acme"), ("repo", "lantern")] {
        if input[key].is_null() && input["tracker"].is_null() {
            input[key] = value.into();
        }
    }
    let event = json!({"tool_name": tool, "tool_input": input});
    repository().bare(&format!(
        "cat >../policy.toml <<'END'\n{policy}\nEND\n\"$AI_SANDBOX\" hook {agent} --policy ../policy.toml <<'END'\n{event}\nEND"
    ))
}

#[test]
fn each_call_meets_the_rule_of_its_api_request() {
    let strict = "profile = 'strict'";
    let listed = "repositories = ['github.com/acme/*']";
    for (policy, tool, input, rule) in [
        (
            "",
            "mcp__gh__merge_pull_request",
            json!({"pullNumber": 7}),
            "gh.pr.merge",
        ),
        (
            "",
            "mcp__gh__merge_pull_request",
            json!({"pullNumber": "7/../../x"}),
            "gh.pr.merge",
        ),
        (
            "",
            "my-github-push_files",
            json!({"branch": "main"}),
            "gh.ref.protected",
        ),
        (
            "",
            "github_push_files",
            json!({"branch": "refs/heads/main"}),
            "gh.ref.protected",
        ),
        ("", "github_delete_file", json!({}), "gh.ref.protected"),
        ("", "github_push_files", json!({"branch": "topic"}), ""),
        ("", "github_create_branch", json!({"branch": "topic"}), ""),
        (
            "",
            "github_pull_request_review_write",
            json!({"pullNumber": 7, "event": "APPROVE"}),
            "gh.pr.approve",
        ),
        (
            "",
            "github_pull_request_review_write",
            json!({"pullNumber": 7, "event": "COMMENT"}),
            "",
        ),
        ("", "github_delete_repository", json!({}), "gh.repo."),
        (
            "",
            "github_label_write",
            json!({"method": "delete", "name": "a/b"}),
            "gh.",
        ),
        (
            "",
            "github_label_write",
            json!({"method": "create", "name": "bug"}),
            "",
        ),
        (
            "",
            "github_actions_run_trigger",
            json!({"method": "rerun_failed_jobs", "run_id": 1}),
            "",
        ),
        ("", "github_create_pull_request", json!({}), ""),
        (
            strict,
            "github_create_pull_request",
            json!({}),
            "gh.write.any",
        ),
        (strict, "github_get_file_contents", json!({}), ""),
        (
            strict,
            "tracker_create_issue",
            json!({"tracker": "other"}),
            "",
        ),
        (
            listed,
            "github_add_issue_comment",
            json!({"owner": "other"}),
            "policy.repositories",
        ),
        (listed, "github_add_issue_comment", json!({}), ""),
        (
            "[[allow]]\nrule = 'gh.pr.merge'\nrepository = 'github.com/acme/*'\nreason = 'Ours.'",
            "github_merge_pull_request",
            json!({"pullNumber": 7}),
            "",
        ),
    ] {
        let ran = hook("claude", policy, tool, input);
        let is_right = match rule {
            "" => (ran.code, ran.stderr.as_str()) == (Some(0), ""),
            rule => ran.code == Some(2) && ran.stderr.contains(&format!("[{rule}")),
        };
        assert!(is_right && ran.stdout.is_empty(), "{tool} {rule}: {ran:#?}");
    }
}

#[test]
fn an_approval_covers_one_call_with_the_same_contents() {
    let sandbox = repository();
    let push = |content: &str| {
        let event = json!({"tool_name": "github_push_files", "tool_input": {"owner": "a", "repo": "b", "branch": "main", "files": [content]}});
        sandbox.guarded(&format!("echo '{event}' | ai-sandbox hook gemini"))
    };
    sandbox
        .bare(&format!(
            r#""$AI_SANDBOX" approve {}"#,
            push("one").request()
        ))
        .succeeded();
    assert_eq!(
        ["two", "one", "one"].map(|content| push(content).code),
        [2, 0, 2].map(Some)
    );
}

#[test]
fn what_cannot_be_judged_is_refused() {
    for input in [
        "",
        "[",
        "{}",
        r#"{"tool_name": "github_push_files", "tool_input": "main"}"#,
    ] {
        let ran = repository().bare(&format!(r#"echo '{input}' | "$AI_SANDBOX" hook codex"#));
        assert!(
            ran.code == Some(2) && ran.stderr.contains("cannot judge"),
            "{input}: {ran:#?}"
        );
    }
    assert_eq!(
        hook("claude", "nonsense", "github_push_files", json!({})).code,
        Some(2)
    );
}

#[test]
fn copilot_is_refused_a_prefix_but_not_text() {
    for (command, is_refused) in [
        ("cd app && git push --force origin", true),
        ("git push --force-with-lease", false),
        ("echo 'npm publish'", false),
        ("cat >notes <<E\nnpm publish\nE", false),
    ] {
        let said = hook("copilot", "", "Bash", json!({"command": command})).succeeded();
        assert_eq!(
            said.contains(r#""permissionDecision":"deny""#),
            is_refused,
            "{command}"
        );
    }
}

#[test]
fn the_refusal_of_a_prefix_is_logged() {
    let event = json!({"tool_name": "Bash", "tool_input": {"command": "ls && git push --force"}});
    let text =
        format!(r#"echo '{event}' | "$AI_SANDBOX" hook copilot >&2; "$AI_SANDBOX" log --json"#);
    let entry: Value = serde_json::from_str(&repository().bare(&text).succeeded()).unwrap();
    assert_eq!(entry["rule"], "git.push.force");
    assert_eq!(entry["argv"], json!(["git", "push", "--force"]));
}
