//! Forges and registries as they really answer: with redirects, on further hosts, and below paths.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use ai_sandbox_verify::Identity;
use ai_sandbox_verify::mock::{HttpRequest, HttpResponse, Server, Transport, header, response};

use crate::assert_holds;
use crate::common::{BINARY, Ran};
use crate::rig::{Rig, SECRET};

const HOSTS: [&str; 10] = [
    "uploads.github.com",
    "api.github.com",
    "github.com",
    "raw.githubusercontent.com",
    "forge.test",
    "raw.forge.test",
    "uploads.forge.test",
    "packages.test",
    "storage.test",
    "other.test",
];

/// A gateway, and the one server behind it.
struct World {
    rig: Rig,
    /// For each request that has arrived: its host, its path, and whether it had the token.
    heard: Arc<Mutex<Vec<String>>>,
    _hosts: Server,
}

impl World {
    fn new(options: &str, answer: fn(&HttpRequest) -> HttpResponse) -> Self {
        let (identity, heard) = (
            Identity::new(&HOSTS).unwrap(),
            Arc::new(Mutex::new(Vec::new())),
        );
        let notes = Arc::clone(&heard);
        let serve = move |request: HttpRequest| {
            let login = if request.headers().contains_key("Authorization") {
                " with a login"
            } else {
                ""
            };
            let has_token = header(&request, "Authorization").ends_with(SECRET);
            let login = if has_token { " with the token" } else { login };
            notes.lock().unwrap().push(format!(
                "{}{}{login}",
                header(&request, "Host"),
                request.uri().path()
            ));
            answer(&request)
        };
        let hosts = Server::start(Transport::Tls(Arc::clone(&identity.config)), serve).unwrap();
        let mut program = Command::new(BINARY);
        program
            .env_clear()
            .env("GH_TOKEN", SECRET)
            .env("GH_ENTERPRISE_TOKEN", SECRET);
        let rig = Rig::with(
            &mut program,
            &identity,
            &format!("--upstream-proxy={} {options}", hosts.url()),
        );
        Self {
            rig,
            heard,
            _hosts: hosts,
        }
    }

    fn sh(&self, text: &str) -> Ran {
        let mut shell = Command::new("/bin/sh");
        shell
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs(&self.rig.gateway.variables);
        Ran::of(shell.current_dir(&self.rig.folder).args(["-ec", text]))
    }

    fn heard(&self) -> Vec<String> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

fn redirect(status: u16, to: &str) -> HttpResponse {
    response(status, &[("Location", to)], "")
}

fn with_storage(request: &HttpRequest) -> HttpResponse {
    match (header(request, "Host"), request.uri().query()) {
        ("storage.test" | "other.test", _) => {
            response(200, &[], format!("stored {}", header(request, "X-Note")))
        }
        (_, Some(query)) => redirect(302, query.trim_start_matches("to=")),
        _ => redirect(302, "https://storage.test/file?signature=s"),
    }
}

#[test]
#[ignore = "needs curl"]
fn a_download_is_fetched_from_its_storage_with_nothing_of_the_clients() {
    let world = World::new("--secret=GH_TOKEN --registry=packages.test", with_storage);
    for url in [
        "api.github.com/repos/a/b/actions/jobs/7/logs",
        "packages.test/m/@v/v1.zip",
    ] {
        assert_eq!(
            world
                .sh(&format!("curl -fsSL -H 'X-Note: hush' https://{url}"))
                .succeeded(),
            "stored "
        );
        assert_eq!(world.heard()[1], "storage.test/file");
    }
    assert_holds(
        &fs::read_to_string(world.rig.state("log.jsonl")).unwrap(),
        "keeps a download at storage.test",
    );
}

#[test]
#[ignore = "needs curl"]
fn a_token_in_a_stored_log_is_masked() {
    let world = World::new("--secret=GH_TOKEN", |request| {
        match header(request, "Host") {
            "storage.test" => response(200, &[], SECRET),
            _ => with_storage(request),
        }
    });
    let log = world.sh("curl -fsS https://api.github.com/repos/a/b/actions/jobs/7/logs");
    assert_eq!(log.succeeded(), "x".repeat(SECRET.len()));
}

#[test]
#[ignore = "needs curl"]
fn the_storage_is_not_open_and_the_client_cannot_choose_it() {
    let world = World::new("--secret=GH_TOKEN --registry=packages.test", with_storage);
    world.sh("curl -fsSL https://packages.test/a").succeeded();
    world.heard();
    for url in [
        "storage.test/file",
        "packages.test/a?to=https://other.test/hush",
        "github.com/login",
        "github.com/a/files/issues/hush",
        "packages.test/api/v4/projects/1/releases/v1/downloads/a",
    ] {
        assert_ne!(
            world.sh(&format!("curl -fsSL 'https://{url}'")).code,
            Some(0),
            "{url}"
        );
    }
    assert_eq!(
        world.heard(),
        [
            "packages.test/a",
            "github.com/login",
            "github.com/a/files/issues/hush",
            "packages.test/api/v4/projects/1/releases/v1/downloads/a"
        ]
    );
}

#[test]
#[ignore = "needs curl"]
fn a_file_gets_the_token_only_if_the_client_sends_its_placeholder() {
    let world = World::new(
        "--secret=GH_TOKEN --secret=GH_ENTERPRISE_TOKEN=forge.test",
        |_| response(200, &[], ""),
    );
    for (url, name) in [
        ("github.com/a/b/releases/download/v1/f", "GH_TOKEN"),
        ("raw.githubusercontent.com/a/b/main/f", "GH_TOKEN"),
        ("raw.forge.test/a/b/main/f", "GH_ENTERPRISE_TOKEN"),
    ] {
        world.sh(&format!(r#"for login in another "${name}"; do curl -fsS -H "Authorization: token $login" https://{url}; done"#)).succeeded();
        assert_eq!(
            world.heard(),
            [url.to_owned(), format!("{url} with the token")]
        );
    }
}

#[test]
#[ignore = "needs curl"]
fn an_upload_to_a_servers_subdomain_is_judged() {
    let world = World::new("--secret=GH_ENTERPRISE_TOKEN=forge.test", |_| {
        response(200, &[], "{}")
    });
    assert_holds(
        &world
            .sh("curl -sS -XDELETE https://uploads.forge.test/repos/a/b")
            .succeeded(),
        "[gh.repo.",
    );
    assert_eq!(world.heard(), [""; 0]);
}

#[test]
#[ignore = "needs curl"]
fn a_renamed_repository_is_still_the_projects() {
    let world = World::new(
        "--secret=GH_TOKEN --repositories=github.com/acme/old",
        |request| {
            let status = if request.method() == "GET" { 301 } else { 307 };
            match request.uri().path().strip_prefix("/repos/acme/old") {
                Some(rest) => redirect(
                    status,
                    &format!("https://api.github.com/repositories/1{rest}"),
                ),
                None => response(
                    200,
                    &[],
                    r#"{"default_branch": "main", "full_name": "acme/new"}"#,
                ),
            }
        },
    );
    let put = |name: &str, branch: &str| {
        world.sh(&format!(r#"curl -sSL -XPUT -d '{{"branch": "{branch}"}}' -H 'Content-Type: application/json' https://api.github.com/repos/acme/{name}/contents/f"#)).succeeded()
    };
    assert_holds(&put("old", "topic"), "acme/new\"");
    assert_holds(&put("new", "topic"), "acme/new\"");
    assert_holds(&put("old", "main"), "ai-sandbox: blocked:");
    assert_holds(&put("other", "topic"), "not one of this project's");
}

#[test]
#[ignore = "needs curl"]
fn an_attachment_goes_only_to_the_projects_repository() {
    let world = World::new(
        "--secret=GH_TOKEN --repositories=github.com/acme/app",
        |request| match request.uri().path() {
            "/repositories/1" if header(request, "Host") == "api.github.com" => {
                response(200, &[], r#"{"full_name": "acme/app"}"#)
            }
            "/repositories/2" => response(200, &[], r#"{"full_name": "other/app"}"#),
            "/user-attachments/assets" => response(201, &[], "uploaded"),
            _ => response(404, &[], ""),
        },
    );
    let upload = |query: &str| {
        world
            .sh(&format!(
                "curl -sS -d a 'https://uploads.github.com/user-attachments/assets?{query}'"
            ))
            .succeeded()
    };
    assert_eq!(upload("repository_id=1"), "uploaded");
    for query in [
        "repository_id=2",
        "repository_id=1&repository_id=2",
        "name=a",
    ] {
        assert_holds(&upload(query), "ai-sandbox: blocked:");
    }
}

#[test]
#[ignore = "needs curl"]
fn an_audit_below_a_path_passes_and_a_write_does_not() {
    let world = World::new("--registry=packages.test", |_| response(200, &[], "{}"));
    let post = |path: &str| {
        world
            .sh(&format!(
                "curl -sS -d '{{}}' https://packages.test/repository/npm/{path}"
            ))
            .succeeded()
    };
    assert_eq!(post("-/npm/v1/security/advisories/bulk"), "{}");
    assert_holds(&post("-/npm/v1/tokens"), "ai-sandbox: blocked:");
}

#[test]
#[ignore = "needs curl"]
fn a_rejected_token_is_named_and_git_asks_for_no_password() {
    let world = World::new("--secret=GH_TOKEN", |_| {
        response(401, &[("WWW-Authenticate", "Basic realm=\"a\"")], "")
    });
    let git = world.sh("git ls-remote https://github.com/a/b.git");
    assert_holds(&git.stderr, "github.com has rejected the token in GH_TOKEN");
    assert!(!git.stderr.contains("Username"), "{git:#?}");
    assert_holds(
        &world.sh("curl -sS https://api.github.com/user").succeeded(),
        "rejected the token in GH_TOKEN",
    );
}
