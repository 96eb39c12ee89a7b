//! GitLab's API and push options, with each spelling that the server accepts.

use std::fs;
use std::process::Command;

use ai_sandbox_verify::mock::{Server, Transport, response};
use serde_json::{Value, json};

use super::{APP, FORM, Forge, JSON, PASSES, UNREADABLE};
use crate::behind_gateway;
use crate::common::{BINARY, Ran, Shell, assert_holds};
use crate::rig::Rig;

const PARTS: &str = "Content-Type: multipart/form-data; boundary=B";

fn graphql(query: &str, variables: Value) -> String {
    json!({ "query": query, "variables": variables }).to_string()
}

#[test]
fn a_path_is_read_as_gitlab_routes_it() {
    Forge::gitlab("", "").check_json(&[
        ("PUT ~/merge_requests/7/merge.json", "{}", "forge.merge"),
        (
            "PUT //api/v4/projects/1/merge_requests/7/%6derge/",
            "{}",
            "forge.merge",
        ),
        ("GET ~/variables.json", "", "forge.secret.read"),
        (
            "GET /api/v%34/groups/5/variables/KEY",
            "",
            "forge.secret.read",
        ),
        (
            "GET /gitlab/api/v4/projects/1/variables",
            "",
            "forge.secret.read",
        ),
        ("GET ~/issues/../variables", "", UNREADABLE),
        ("GET /api/x/../v4/projects/1/variables", "", UNREADABLE),
        ("GET /api/v4/projects/acme%2Fvariables", "", PASSES),
        ("GET ~/repository/files/variables/raw", "", PASSES),
        ("GET ~/jobs/1/trace", "", PASSES),
        ("POST ~/issues.json", "{}", PASSES),
        ("POST ~/terraform/state/notes", "{}", "forge.write"),
        ("POST ~/access_tokens", "{}", "service.token.create"),
        ("POST /api/v4/a_route_of_next_year", "{}", "forge.write"),
        ("POST /acme/app/-/merge_requests/7/merge", "{}", UNREADABLE),
        ("GET /-/cable", "", "forge.write"),
    ]);
}

#[test]
fn a_quick_action_is_found_in_each_kind_of_parameter() {
    let (note, approve) = ("POST ~/merge_requests/7/notes", "forge.approve");
    let part = |head: &str, text: &str| {
        format!("--B\r\nContent-Disposition: form-data; {head}\r\n\r\n{text}\r\n--B--\r\n")
    };
    Forge::gitlab("", "").check(&[
        (note, JSON, r#"{"body": "Done.\n/approve"}"#, approve),
        (
            note,
            JSON,
            r#"{"body": "/APP\rrove", "body": "Done."}"#,
            approve,
        ),
        (note, JSON, r#"{"body": "/submit_review approve"}"#, approve),
        (
            note,
            JSON,
            r#"{"body": "/submit_review\n`/approve`\n/approved\n/label ~a"}"#,
            PASSES,
        ),
        (note, JSON, r#"{"body": "/rebase"}"#, "forge.ref.rewrite"),
        (note, JSON, r#"{"body": /* */ "/approve"}"#, UNREADABLE),
        (note, "", r#"{"body": "/approve"}"#, approve),
        (note, "", "body=/approve", approve),
        (note, FORM, "a=b&[body]=Done.%0A%2Fapprove", approve),
        (note, FORM, "body=Done.", PASSES),
        (note, PARTS, &part(r#"name="body""#, "/approve"), approve),
        (note, PARTS, &part(r#"name="body""#, "Done."), PASSES),
        (
            note,
            PARTS,
            &part(r#"name="a"; name="body""#, "/approve"),
            UNREADABLE,
        ),
        (note, &format!("{JSON}\r\n{FORM}"), "{}", UNREADABLE),
        (
            "POST ~/merge_requests/7/notes?a=b;body=/approve",
            "",
            "",
            approve,
        ),
        (
            "PUT ~/merge_requests/7",
            JSON,
            r#"{"description": "/merge"}"#,
            "forge.merge",
        ),
        (
            "POST ~/merge_requests/7/draft_notes",
            JSON,
            r#"{"note": "/approve"}"#,
            approve,
        ),
        (
            "POST ~/issues/7/notes",
            JSON,
            r#"{"body": "/move stranger/app"}"#,
            "forge.write",
        ),
        (
            "POST ~/uploads",
            PARTS,
            &part(r#"name="file"; filename="content-plan.txt""#, "/approve"),
            PASSES,
        ),
    ]);
}

#[test]
fn no_parameter_changes_the_user_or_the_method() {
    Forge::gitlab("", "").check(&[
        ("GET /api/v4/user?sudo=root", "", "", UNREADABLE),
        ("GET /api/v4/user?[private_token]=other", "", "", UNREADABLE),
        ("GET /api/v4/user", FORM, "job_token=other", UNREADABLE),
        ("POST ~/issues", JSON, r#"{"sudo": "root"}"#, UNREADABLE),
        ("POST ~/labels", FORM, "_method=DELETE", UNREADABLE),
        ("POST ~/issues", JSON, r#"{"title": "sudo"}"#, PASSES),
    ]);
}

#[test]
fn gitlabs_api_writes_no_protected_branch() {
    let (file, protected) = (
        "PUT ~/repository/files/src%2Fapi_keys%2Fa.rs",
        "forge.ref.protected",
    );
    Forge::gitlab("", "protected_tags = ['v*']").check_json(&[
        (file, r#"{"branch": "topic"}"#, PASSES),
        (file, r#"{"branch": "main"}"#, protected),
        (file, r#"{"branch": "trunk"}"#, protected),
        (file, "{}", protected),
        (
            "POST /api/v4/projects/1/repository/commits?branch=trunk",
            r#"{"branch": "topic"}"#,
            protected,
        ),
        (
            "POST /api/v4/projects/9/repository/commits",
            r#"{"branch": "topic"}"#,
            protected,
        ),
        (
            "POST ~/repository/commits",
            r#"{"branch": "topic", "force": true}"#,
            "forge.ref.rewrite",
        ),
        (
            "POST ~/repository/commits/abc/cherry_pick",
            r#"{"branch": "trunk"}"#,
            protected,
        ),
        (
            "POST ~/repository/branches?branch=topic&ref=trunk",
            "",
            PASSES,
        ),
        ("DELETE ~/repository/branches/trunk.json", "", protected),
        (
            "DELETE ~/repository/branches/topic",
            "",
            "forge.ref.rewrite",
        ),
        ("POST ~/repository/tags", r#"{"tag_name": "v2"}"#, protected),
        ("POST ~/repository/tags", r#"{"tag_name": "try"}"#, PASSES),
        (
            "PUT /api/v4/projects/1/merge_requests/8/rebase",
            "{}",
            protected,
        ),
    ]);
}

#[test]
fn a_mutation_is_judged_with_its_variables() {
    let post = "POST /api/graphql";
    let note = r#"mutation($say: String!) { createNote(input: {noteableId: "gid://gitlab/MergeRequest/70", body: $say}) { errors } }"#;
    let commit = "mutation($it: CommitCreateInput!) { commitCreate(input: $it) { errors } }";
    let on = |branch| {
        graphql(
            commit,
            json!({ "it": { "projectPath": "acme/tools/app", "branch": branch } }),
        )
    };
    let bare = |name| {
        graphql(
            &format!("mutation {{ a: {name}(input: {{}}) {{ errors }} }}"),
            json!(null),
        )
    };
    Forge::gitlab("", "repositories = ['a.test/acme/**']").check_json(&[
        (
            post,
            &graphql("{ currentUser { name } }", json!({})),
            PASSES,
        ),
        (
            post,
            &graphql(
                "{ project { a: ciVariables { nodes { value } } } }",
                json!({}),
            ),
            "forge.secret.read",
        ),
        (post, &graphql(note, json!({ "say": "Done." })), PASSES),
        (
            post,
            &graphql(&note.replace("70", "80"), json!({ "say": "Done." })),
            "policy.repositories",
        ),
        (
            post,
            &graphql(note, json!({ "say": "/approve" })),
            "forge.approve",
        ),
        (
            post,
            &graphql(note, json!(r#"{"say": "/approve"}"#)),
            "forge.approve",
        ),
        (post, &on("topic"), PASSES),
        (post, &on("trunk"), "forge.ref.protected"),
        (post, &bare("branchRuleDelete"), "forge.protection"),
        (post, &bare("runnerCreate"), "service.token.create"),
        (post, &bare("paintProject"), "forge.write"),
        (
            "POST /api/graphql.json",
            &bare("mergeRequestAccept"),
            "forge.merge",
        ),
        (
            "GET /api/graphql?query=mutation%7BmergeRequestAccept%7Berrors%7D%7D",
            "",
            "forge.merge",
        ),
        (
            post,
            &format!("[{}]", bare("mergeRequestAccept")),
            UNREADABLE,
        ),
    ]);
}

#[test]
fn writes_go_to_the_project_and_to_its_forks() {
    let unlisted = "policy.repositories";
    for variable in ["GITLAB_ACCESS_TOKEN", "FORGE_TOKEN"] {
        Forge::start(variable, "--repositories=a.test/acme/tools/app", "").check_json(&[
            ("POST ~/issues", "{}", PASSES),
            ("POST /api/v4/projects/1/issues", "{}", PASSES),
            (
                "POST /api/v4/projects/2/merge_requests",
                r#"{"target_project_id": 1}"#,
                PASSES,
            ),
            (
                "POST /api/v4/projects/2/merge_requests",
                r#"{"target_project_id": 3}"#,
                unlisted,
            ),
            ("POST /api/v4/projects/3/issues", "{}", unlisted),
            ("POST /api/v4/projects/9/issues", "{}", unlisted),
        ]);
    }
    Forge::gitlab("--repositories=a.test/me/app", "").check_json(&[
        (
            "POST /api/v4/projects/2/merge_requests",
            r#"{"target_project_id": 1}"#,
            PASSES,
        ),
        (
            "POST /api/v4/projects/1/merge_requests/7/notes",
            "{}",
            PASSES,
        ),
        (
            "POST /api/v4/projects/1/merge_requests/8/notes",
            "{}",
            unlisted,
        ),
        ("POST /api/v4/projects/1/issues/7/notes", "{}", unlisted),
    ]);
}

#[test]
fn a_policy_lifts_a_rule_by_its_id_or_as_forge_write() {
    let merge = |project| format!("PUT /api/v4/projects/{project}/merge_requests/7/merge");
    for id in ["forge.merge", "forge.write"] {
        let exception = format!("[[allow]]\nrule = '{id}'\nrepository = 'a.test/me/app'");
        Forge::gitlab("", &exception)
            .check_json(&[(&merge(2), "{}", PASSES), (&merge(1), "{}", "forge.merge")]);
        Forge::gitlab("", &format!("[rules]\n'{id}' = 'allow'")).check_json(&[
            (&merge(1), "{}", PASSES),
            ("GET ~/variables", "", "forge.secret.read"),
        ]);
    }
    Forge::gitlab("", "[rules]\n'forge.secret.read' = 'allow'").check_json(&[(
        "GET ~/variables",
        "",
        PASSES,
    )]);
    Forge::gitlab("", "profile = 'strict'").check_json(&[
        ("POST ~/issues", "{}", "gh.write.any"),
        ("POST /api/graphql", r#"{"query": "{ a }"}"#, PASSES),
    ]);
}

#[test]
fn a_write_is_logged_with_its_repository() {
    let forge = Forge::gitlab("", "");
    forge.check_json(&[("POST /api/v4/projects/1/merge_requests", "{}", PASSES)]);
    let log = fs::read_to_string(forge.rig.state("log.jsonl")).unwrap();
    assert_holds(&log, ai_sandbox_decisions::rules::PULL_REQUEST);
    assert_holds(&log, r#""repository":"a.test/acme/tools/app""#);
}

#[test]
fn gitlab_as_a_registry_alone_is_for_reading() {
    let identity = ai_sandbox_verify::Identity::new(&["gitlab.com"]).unwrap();
    let server = Server::start(Transport::Tls(identity.config.clone()), |_| {
        response(200, &[], "arrived")
    })
    .unwrap();
    let rig = Rig::start(
        &identity,
        &format!("--registry=gitlab.com --upstream-proxy={}", server.url()),
    );
    let post = |route: &str| {
        let head = format!("POST {APP}/{route} HTTP/1.1\r\nHost: gitlab.com\r\nConnection: close");
        rig.tls("gitlab.com", 443)
            .send(format!("{head}\r\nContent-Length: 0\r\n\r\n"))
            .rest()
    };
    assert_holds(
        &post("packages/npm/-/npm/v1/security/audits/quick"),
        "arrived",
    );
    assert_holds(&post("issues"), "ai-sandbox: blocked:");
}

#[test]
fn an_approval_is_for_one_request_with_its_body() {
    let (forge, merge) = (
        Forge::gitlab("", "[rules]\nmerge = 'ask'"),
        "PUT ~/merge_requests/7/merge",
    );
    let reply = forge.send(merge, JSON, r#"{"sha": "a"}"#);
    let (_, rest) = reply.split_once("ai-sandbox approve ").unwrap();
    let id = rest.split_whitespace().next().unwrap();
    let mut approve = Command::new(BINARY);
    approve
        .env_clear()
        .args(["approve", id, "--state"])
        .arg(forge.rig.state(""));
    Ran::of(&mut approve).succeeded();
    forge.check_json(&[
        (merge, r#"{"sha": "b"}"#, "forge.merge"),
        (merge, r#"{"sha": "a"}"#, PASSES),
    ]);
}

#[test]
fn a_push_option_is_read_as_gitlab_reads_it() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    sandbox
        .setup("git -C ../remote.git config receive.advertisePushOptions true")
        .unwrap();
    let push = |option: &str| {
        sandbox.guarded(&format!(
            "git push -o '{option}' origin HEAD:refs/heads/new"
        ))
    };
    for (option, rule) in [
        ("merge_request.auto_merge", "forge.merge"),
        (" mr . merge_when_pipeline_succeeds", "forge.merge"),
        (r"mr.description=Done.\n/approve", "forge.approve"),
        ("secret_detection.skip_all", "forge.protection"),
        ("security_policy.bypass_reason=none", "forge.protection"),
        ("ci.variable=A=b", "forge.variable"),
        ("repo.private=false", "forge.admin"),
    ] {
        assert_holds(&push(option).stderr, &format!("[{rule}]"));
    }
    assert_eq!(
        sandbox
            .setup("git -C ../remote.git branch --list new")
            .unwrap(),
        ""
    );
    push("mr.title=/merge mr.auto_merge' -o mr.create -o 'mr.description=Please /approve")
        .succeeded();
}

#[test]
fn a_fork_goes_only_to_the_users_namespace_and_no_query_reads_a_schedules_variables() {
    let schedules = r#"{"query": "{ project { pipelineSchedules { nodes { variables { nodes { value } } } } } }"}"#;
    Forge::gitlab("", "").check_json(&[
        ("POST ~/fork", r#"{"path": "app"}"#, PASSES),
        (
            "POST ~/fork",
            r#"{"namespace_path": "stranger"}"#,
            "forge.admin",
        ),
        ("POST ~/fork", r#"{"namespace_id": 7}"#, "forge.admin"),
        ("POST /api/graphql", schedules, "forge.secret.read"),
    ]);
}

#[test]
fn the_token_that_registers_a_runner_is_masked_whatever_the_login_is_called() {
    for variable in ["GITLAB_TOKEN", "FORGE_TOKEN"] {
        let project = Forge::start(variable, "", "").send("GET /api/v4/projects/4", "", "");
        assert_holds(&project, r#""runners_token":"xxxxxxxxxx""#);
    }
    let file = Forge::start("FORGE_TOKEN", "", "").send("GET /settings.json", "", "");
    assert_holds(&file, r#""runners_token":"GR-made-up""#);
}

#[test]
fn no_read_gets_the_tokens_of_other_services() {
    let (post, refused) = ("POST /api/graphql", "forge.secret.read");
    let query = |fields| graphql(&format!("{{ project {{ {fields} }} }}"), json!({}));
    Forge::gitlab("", "").check_json(&[
        ("GET /api/v4/application/settings", "", refused),
        (post, &query("alertManagementIntegrations { a }"), refused),
        (
            post,
            &query("alertManagementHttpIntegrations { a }"),
            refused,
        ),
        (
            post,
            &query("runners { a: ephemeralAuthenticationToken }"),
            refused,
        ),
        (post, &query("runners { status }"), PASSES),
    ]);
}
