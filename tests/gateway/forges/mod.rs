//! A gateway in front of a mock forge that answers as GitLab and as Gitea, and the tests that concern both.

mod gitea;
mod gitlab;

use std::fs;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use ai_sandbox_verify::mock::{HttpRequest, Server, Transport, response};
use serde_json::{Value, json};

use crate::common::{BINARY, assert_holds};
use crate::rig::{Rig, SECRET, identity};

const JSON: &str = "Content-Type: application/json";
const FORM: &str = "Content-Type: application/x-www-form-urlencoded";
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
        "4" | "/settings.json" => json!({ "runners_token": "GR-made-up" }),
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
            let headers = [("content-type", "application/json")];
            response(200, &headers, answer(&request).to_string())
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
