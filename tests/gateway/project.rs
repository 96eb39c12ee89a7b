//! Writes that are limited to a project's repositories, and calls of GitHub's MCP server.

use std::io::Read;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use ai_sandbox_verify::Identity;

use crate::common::{BINARY, assert_holds};
use crate::rig::{Rig, SECRET, host, identity};

/// A gateway in front of one host, which notes the first line of each write.
struct Forge {
    rig: Rig,
    name: &'static str,
    port: u16,
    writes: Receiver<String>,
}

impl Forge {
    /// The user is `me`. `me/app` and `stranger/app` are forks of `acme/app`, and `me/old` is none.
    fn start(identity: &Identity, name: &'static str, variable: &str, options: &str) -> Self {
        let (sender, writes) = channel();
        let port = host(Some(identity), move |mut peer| {
            let head = peer.head().to_lowercase();
            let length = head
                .lines()
                .find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            peer.0.read_exact(&mut body).unwrap();
            let line = head
                .split(" http/")
                .next()
                .unwrap()
                .replace("/api/v3", "")
                .replace("/api/v1", "");
            let reply = match line.as_str() {
                "get /user" => r#"{"login": "me"}"#,
                "get /repos/me/app" | "get /repos/stranger/app" => {
                    r#"{"parent": {"full_name": "acme/app"}}"#
                }
                "get /repos/acme/app/pulls/1" => {
                    r#"{"head": {"ref": "a", "repo": {"full_name": "me/app"}}}"#
                }
                "get /repos/acme/app/pulls/2" => {
                    r#"{"head": {"ref": "a", "repo": {"full_name": "stranger/app"}}}"#
                }
                _ => "{}",
            };
            if !line.starts_with("get") {
                sender.send(line).unwrap();
            }
            let length = reply.len();
            peer.send(format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{reply}"
            ));
        });
        let mut program = Command::new(BINARY);
        program.env_clear().env(variable, SECRET);
        let options = format!("--secret={variable}={name}:{port}{options}");
        let rig = Rig::with(&mut program, identity, &options);
        Self {
            rig,
            name,
            port,
            writes,
        }
    }

    /// Whether a POST reaches the host. One that does not has to be refused in so many words.
    #[track_caller]
    fn lets_through(&self, path: &str, body: &str) -> bool {
        let (name, port, length) = (self.name, self.port, body.len());
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: {name}:{port}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        let reply = self.rig.tls(name, port).send(request).rest();
        let has_arrived = self.writes.try_recv().is_ok();
        if !has_arrived {
            assert_holds(&reply, "ai-sandbox: blocked:");
        }
        has_arrived
    }
}

#[test]
fn writes_go_to_the_project_and_to_the_users_fork_of_it() {
    for (variable, api) in [
        ("GH_ENTERPRISE_TOKEN", "/api/v3"),
        ("FORGE_TOKEN", "/api/v1"),
    ] {
        let forge = Forge::start(
            &identity(),
            "a.test",
            variable,
            " --repositories=a.test/acme/app",
        );
        for (route, expected) in [
            ("repos/acme/app/issues", true),
            ("repos/acme/app/forks", true),
            ("repos/me/app/issues", true),
            ("repos/stranger/app/issues", false),
            ("repos/me/old/issues", false),
            ("repos/me/old/pulls", false),
        ] {
            assert_eq!(
                forge.lets_through(&format!("{api}/{route}"), "{}"),
                expected,
                "{api}/{route}"
            );
        }
    }
}

#[test]
fn a_forks_parent_gets_only_the_projects_pull_requests() {
    let forge = Forge::start(
        &identity(),
        "a.test",
        "GH_ENTERPRISE_TOKEN",
        " --repositories=a.test/me/app",
    );
    for (route, expected) in [
        ("repos/acme/app/pulls", true),
        ("repos/acme/app/issues/1/comments", true),
        ("repos/acme/app/issues/2/comments", false),
        ("repos/acme/app/issues", false),
        ("gists", false),
    ] {
        assert_eq!(
            forge.lets_through(&format!("/api/v3/{route}"), "{}"),
            expected,
            "{route}"
        );
    }
}

#[test]
fn a_policys_list_replaces_the_projects() {
    for (list, expected) in [("**", [true, true]), ("a.test/me/old", [false, true])] {
        let policy = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&policy, format!("repositories = ['{list}']")).unwrap();
        let options = format!(
            " --repositories=a.test/acme/app --policy={}",
            policy.path().display()
        );
        let forge = Forge::start(&identity(), "a.test", "GH_ENTERPRISE_TOKEN", &options);
        let passes = ["acme/app", "me/old"]
            .map(|name| forge.lets_through(&format!("/api/v3/repos/{name}/issues"), "{}"));
        assert_eq!(passes, expected, "{list}");
    }
}

#[test]
fn a_tool_of_the_mcp_server_is_judged_as_the_api_is() {
    let name = "api.githubcopilot.com";
    let options = format!(
        ",api.github.com --add-host={name}:127.0.0.1 --add-host=api.github.com:127.0.0.1 --repositories=github.com/acme/app"
    );
    let forge = Forge::start(
        &Identity::new(&[name]).unwrap(),
        name,
        "COPILOT_GITHUB_TOKEN",
        &options,
    );
    let call = |tool: &str, owner: &str| {
        let arguments = format!(r#"{{"owner": "{owner}", "repo": "app", "pullNumber": 7}}"#);
        format!(
            r#"{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {{"name": "{tool}", "arguments": {arguments}}}}}"#
        )
    };
    let merge = call("merge_pull_request", "acme");
    for (body, expected) in [
        (
            r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#.to_owned(),
            true,
        ),
        (call("get_file_contents", "stranger"), true),
        (call("create_issue", "acme"), true),
        (call("create_issue", "stranger"), false),
        (call("paint_repository", "acme"), false),
        (merge.replace(r#""method""#, r#""Method""#), false),
        (
            merge.replace(r#""params""#, r#""method": "ping", "params""#),
            false,
        ),
        (format!("[{merge}]"), false),
        (merge, false),
    ] {
        assert_eq!(forge.lets_through("/mcp/", &body), expected, "{body}");
    }
}
