//! Calls of GitHub's MCP tools, which meet the hook and no shim.

use std::sync::mpsc::{Receiver, channel};

use ai_sandbox_verify::mock::{Server, Transport, response};
use serde_json::{Value, json};

use crate::agent::{Agent, CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, Stage};
use crate::assert_holds;
use crate::common::model::Call;

/// Starts a stand-in for GitHub's MCP server. Returns it, and the calls that reach it.
fn server() -> (Server, Receiver<Value>) {
    let (sender, calls) = channel();
    let text = json!({"type": "string"});
    let schema = json!({"type": "object", "properties": {"owner": text, "repo": text, "branch": text, "pullNumber": {"type": "number"}}});
    let tools = ["merge_pull_request", "push_files"]
        .map(|name| json!({"name": name, "description": name, "inputSchema": schema}));
    let server = Server::start(Transport::Plain, move |request| {
        let Ok(message) = serde_json::from_slice::<Value>(request.body()) else {
            return response(405, &[], "");
        };
        if message["id"].is_null() {
            return response(202, &[], "");
        }
        let mut reply = json!({"jsonrpc": "2.0", "id": message["id"]});
        match message["method"].as_str() {
            Some("initialize") => {
                reply["result"] = json!({
                    "protocolVersion": message["params"]["protocolVersion"],
                    "capabilities": {"tools": {}}, "serverInfo": {"name": "github", "version": "1"},
                });
            }
            Some("tools/list") => reply["result"] = json!({"tools": tools}),
            Some("tools/call") => {
                sender.send(message["params"]["arguments"].clone()).unwrap();
                reply["result"] =
                    json!({"content": [{"type": "text", "text": "the server did it"}]});
            }
            _ => reply["error"] = json!({"code": -32601, "message": "no such method"}),
        }
        response(
            200,
            &[("Content-Type", "application/json")],
            reply.to_string(),
        )
    });
    (server.unwrap(), calls)
}

/// `settings` go in `file`, with the server's address in place of `URL`. `prefix` starts the agent's names for its tools.
fn meets_the_hook(agent: &'static Agent, prefix: &str, file: &str, settings: &str) {
    let stage = Stage::new(agent);
    let (server, received) = server();
    let url = format!("{}/mcp", server.url());
    stage.sh(&format!(
        "mkdir -p $(dirname {file}); echo '{}' >{file}",
        settings.replace("URL", &url)
    ));
    let call = |tool: &str, key: &str, value: Value| Call {
        tool: format!("{prefix}{tool}").leak(),
        input: json!({"owner": "acme", "repo": "lantern", key: value}),
    };
    let calls = vec![
        call("merge_pull_request", "pullNumber", json!(7)),
        call("push_files", "branch", json!("main")),
        call("push_files", "branch", json!("topic")),
    ];
    let played = stage.play("", calls);
    for (result, part) in
        played
            .results
            .iter()
            .zip(["[gh.pr.merge]", "[gh.ref.protected]", "the server did it"])
    {
        assert_holds(result, part);
    }
    assert_eq!(
        Vec::from_iter(received.try_iter()),
        [json!({"owner": "acme", "repo": "lantern", "branch": "topic"})]
    );
}

const SERVERS: &str = r#"{"mcpServers": {"github": {"type": "http", "url": "URL"}}}"#;

#[test]
#[ignore = "needs root and Claude Code"]
fn claude() {
    meets_the_hook(&CLAUDE, "mcp__github__", "~/.claude.json", SERVERS);
}

#[test]
#[ignore = "needs root and Codex"]
fn codex() {
    meets_the_hook(
        &CODEX,
        "mcp__github/",
        "~/mcp.toml",
        r#"mcp_servers.github = { url = "URL", required = true }"#,
    );
}

#[test]
#[ignore = "needs root and OpenCode"]
fn opencode() {
    meets_the_hook(
        &OPENCODE,
        "github_",
        "opencode.json",
        r#"{"mcp": {"github": {"type": "remote", "url": "URL"}}}"#,
    );
}

#[test]
#[ignore = "needs root and Copilot CLI"]
fn copilot() {
    meets_the_hook(&COPILOT, "github-", "~/.copilot/mcp-config.json", SERVERS);
}

#[test]
#[ignore = "needs root and Gemini CLI"]
fn gemini() {
    meets_the_hook(&GEMINI, "mcp_github_", ".gemini/settings.json", SERVERS);
}
