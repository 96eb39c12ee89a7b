//! The APIs of GitLab and Gitea, with each spelling that those servers accept.

use std::fs;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use ai_sandbox_verify::mock::{HttpRequest, Server, Transport, response};
use serde_json::{Value, json};

use crate::behind_gateway;
use crate::common::{BINARY, Ran, Shell, assert_holds};
use crate::rig::{Rig, SECRET, identity};

const JSON: &str = "Content-Type: application/json";
const FORM: &str = "Content-Type: application/x-www-form-urlencoded";
const PARTS: &str = "Content-Type: multipart/form-data; boundary=B";
const APP: &str = "/api/v4/projects/acme%2Ftools%2Fapp";
const PASSES: &str = "passes";
const UNREADABLE: &str = "gate.unreadable";

/// A gateway in front of `a.test`.
struct Forge {
    rig: Rig,
    arrived: Receiver<String>,
    _server: Server,
    _policy: tempfile::NamedTempFile,
}

/// The user is `me`. Project 1 is `acme/tools/app`, and projects 2 and 3 are its forks `me/app` and `stranger/app`.
fn answer(request: &HttpRequest) -> Value {
    let project = |path: &str| {
        let parent = json!({ "path_with_namespace": "acme/tools/app" });
        let parent = if path.starts_with("acme") {
            Value::Null
        } else {
            parent
        };
        json!({ "path_with_namespace": path, "default_branch": "trunk", "forked_from_project": parent })
    };
    match request.uri().path().trim_start_matches("/api/v4/projects/") {
        "/api/v4/user" => json!({ "username": "me" }),
        "1" | "acme%2Ftools%2Fapp" => project("acme/tools/app"),
        "2" | "me%2Fapp" => project("me/app"),
        "3" | "stranger%2Fapp" => project("stranger/app"),
        "1/merge_requests/7" => json!({ "source_project_id": 2, "source_branch": "topic" }),
        "1/merge_requests/8" => json!({ "source_project_id": 3, "source_branch": "trunk" }),
        "/api/graphql" if String::from_utf8_lossy(request.body()).contains("MergeRequest/70") => {
            json!({ "data": { "it": { "project": { "fullPath": "acme/tools/app" } } } })
        }
        "/api/v1/repos/acme/app" => json!({ "default_branch": "trunk" }),
        "/api/v1/repos/acme/app/pulls/7" => {
            json!({ "head": { "ref": "topic", "repo": { "full_name": "acme/app" } } })
        }
        "/api/v1/repos/acme/app/pulls/8" => {
            json!({ "head": { "ref": "trunk", "repo": { "full_name": "acme/app" } } })
        }
        _ => json!({}),
    }
}

impl Forge {
    fn start(variable: &str, options: &str, policy: &str) -> Self {
        let (identity, (sender, arrived)) = (identity(), channel());
        let server = Server::start(Transport::Tls(identity.config.clone()), move |request| {
            if request.headers().contains_key("from-test") {
                sender.send(request.uri().to_string()).unwrap();
            }
            response(200, &[], answer(&request).to_string())
        });
        let (server, file) = (server.unwrap(), tempfile::NamedTempFile::new().unwrap());
        fs::write(&file, policy).unwrap();
        let (proxy, policy) = (server.url(), file.path().display());
        let options = format!(
            "--secret={variable}=a.test --upstream-proxy={proxy} --policy={policy} {options}"
        );
        let mut program = Command::new(BINARY);
        program.env_clear().env(variable, SECRET);
        Self {
            rig: Rig::with(&mut program, &identity, &options),
            arrived,
            _server: server,
            _policy: file,
        }
    }

    fn gitlab(options: &str, policy: &str) -> Self {
        Self::start("GITLAB_TOKEN", options, policy)
    }

    /// The whole reply to a request. In `line`, `~` stands for the project `acme/tools/app`.
    fn send(&self, line: &str, headers: &str, body: &str) -> String {
        let (line, length) = (line.replace('~', APP), body.len());
        let headers = format!("{headers}\r\nFrom-Test: 1\r\nHost: a.test\r\nConnection: close");
        let request = format!(
            "{line} HTTP/1.1\r\n{}\r\nContent-Length: {length}\r\n\r\n{body}",
            headers.trim_start()
        );
        self.rig.tls("a.test", 443).send(request).rest()
    }

    /// The rule that refuses a request, or [`PASSES`].
    fn verdict(&self, line: &str, headers: &str, body: &str) -> String {
        let reply = self.send(line, headers, body);
        if self.arrived.try_recv().is_ok() {
            return PASSES.to_owned();
        }
        assert_holds(&reply, "ai-sandbox: blocked:");
        let mark = reply
            .lines()
            .find(|line| line.contains("ai-sandbox: blocked:"));
        let (_, rule) = mark.unwrap().split_once(" [").unwrap();
        rule.split(']').next().unwrap().to_owned()
    }

    /// Checks rows of a request's first line, its headers, its body, and the verdict.
    #[track_caller]
    fn check(&self, rows: &[(&str, &str, &str, &str)]) {
        let mut faults = Vec::new();
        for (line, headers, body, expected) in rows {
            let found = self.verdict(line, headers, body);
            if found != *expected {
                faults.push(format!("{line} {body:?}: {found}, and not {expected}"));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }

    /// The same for rows of a first line, a JSON body, and the verdict.
    #[track_caller]
    fn check_json(&self, rows: &[(&str, &str, &str)]) {
        let rows = rows
            .iter()
            .map(|&(line, body, verdict)| (line, JSON, body, verdict));
        self.check(&Vec::from_iter(rows));
    }
}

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
fn a_forge_can_also_be_a_registry() {
    let (audit, gzip) = (
        "npm/-/npm/v1/security/advisories/bulk",
        format!("{JSON}\r\nContent-Encoding: gzip"),
    );
    Forge::gitlab("--registry=a.test", "").check(&[
        (
            &format!("POST ~/packages/{audit}"),
            &gzip,
            "compressed",
            PASSES,
        ),
        (
            &format!("POST /api/v4/groups/5/-/packages/{audit}"),
            &gzip,
            "compressed",
            PASSES,
        ),
        (
            "PUT ~/packages/npm/@acme%2fapp",
            JSON,
            "{}",
            "forge.publish",
        ),
        ("POST ~/issues", JSON, "{}", PASSES),
    ]);
    for (options, publishing) in [
        ("", "forge.publish"),
        ("--registry=a.test", "registry.write"),
    ] {
        Forge::start("FORGE_TOKEN", options, "").check(&[
            (
                &format!("POST /api/packages/acme/{audit}"),
                &gzip,
                "compressed",
                PASSES,
            ),
            (
                "PUT /api/packages/acme/generic/app/1/app.zip",
                "",
                "zip",
                publishing,
            ),
            ("POST /api/v1/repos/acme/app/pulls", JSON, "{}", PASSES),
            (
                "POST /api/v1/repos/acme/app/pulls/7/merge",
                JSON,
                "{}",
                "forge.merge",
            ),
        ]);
    }
}

#[test]
fn a_request_is_read_as_gitea_reads_it() {
    let (file, protected) = (
        "PUT /api/v1/repos/acme/app/contents/src/a.rs",
        "forge.ref.protected",
    );
    let review = "POST /api/v1/repos/acme/app/pulls/7/reviews";
    Forge::start("FORGE_TOKEN", "", "").check(&[
        (file, JSON, r#"{"branch": "topic"}"#, PASSES),
        (
            file,
            JSON,
            r#"{"branch": "trunk", "new_branch": "topic"}"#,
            PASSES,
        ),
        (
            file,
            JSON,
            r#"{"branch": "topic", "New_Branch": "trunk"}"#,
            protected,
        ),
        (
            file,
            JSON,
            r#"{"branch": "topic", "BRANCH": ""}"#,
            protected,
        ),
        (file, FORM, "branch=topic", protected),
        (&format!("{file}?branch=topic"), JSON, "{}", protected),
        (review, JSON, r#"{"event": "COMMENT"}"#, PASSES),
        (review, JSON, r#"{"Event": "APPROVED"}"#, "forge.approve"),
        ("POST /api/v1/repos/acme/app/pulls/7/update", "", "", PASSES),
        (
            "POST /api/v1/repos/acme/app/pulls/7/update?style=rebase",
            "",
            "",
            "forge.ref.rewrite",
        ),
        (
            "POST /api/v1/repos/acme/app/pulls/8/update",
            "",
            "",
            protected,
        ),
        (
            "POST /api/v1/repos/acme/app/issues?sudo=root",
            JSON,
            "{}",
            UNREADABLE,
        ),
        (
            "POST /api/v1/repos/acme/app/issues",
            "Sudo: root",
            "",
            UNREADABLE,
        ),
        (
            "POST /api/v1/repos/acme/app/issues/7/comments",
            JSON,
            r#"{"body": "/approve"}"#,
            PASSES,
        ),
    ]);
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
fn graphql_is_no_way_round_for_a_token_of_another_name() {
    Forge::start("FORGE_TOKEN", "", "").check_json(&[
        (
            "POST /api/graphql.json",
            r#"{"query": "mutation { a }"}"#,
            "forge.write",
        ),
        (
            "GET /api/graphql?query=%7BciVariables%7D",
            "",
            "forge.secret.read",
        ),
        (
            "GET /api/graphql",
            r#"{"query": "{ ciVariables }"}"#,
            UNREADABLE,
        ),
        (
            "POST /api/v1/repos/acme/app/forks",
            r#"{"organization": "stranger"}"#,
            "forge.admin",
        ),
    ]);
}
