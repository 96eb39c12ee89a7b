//! Each agent finishes a turn with its provider's own host behind the gateway, and holds only a placeholder.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use ai_sandbox_verify::mock::{Identity, Server, Transport, response};
use ai_sandbox_verify::{Route, RunningGateway};

use crate::agent::{Agent, CLAUDE, CODEX, OPENCODE, Stage};
use crate::assert_holds;
use crate::common::{BINARY, Ran, installed};

const KEY: &str = "sk-made-up-model-key";

fn finishes_a_turn(agent: &'static Agent, variable: &str, host: &str, settings: &str) {
    let (stage, conversation) = (Stage::new(agent), Arc::new(Mutex::default()));
    let (calls, latest) = (
        [(agent.shell)("echo the key is $(cat key)")],
        Arc::clone(&conversation),
    );
    let identity = Identity::new(&[host]).unwrap();
    let hosts = Server::start(Transport::Tls(identity.config), move |request| {
        let has_key = request
            .headers()
            .values()
            .any(|value| value.as_bytes().ends_with(KEY.as_bytes()));
        if !has_key {
            response(401, &[], "")
        } else if request.headers().contains_key("upgrade") {
            // Codex then does without a WebSocket.
            response(426, &[], "")
        } else {
            agent.api.answer(&request, &calls, &latest)
        }
    })
    .unwrap();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("hosts.pem"), identity.authority).unwrap();
    let mut command = Command::new(BINARY);
    command.env_clear().env(variable, KEY).current_dir(&folder);
    command.args([
        "gateway",
        "--listen=127.0.0.1:0",
        "--ca-cert=hosts.pem",
        "--secret",
        variable,
        "--upstream-proxy",
        &hosts.url(),
    ]);
    let gateway = RunningGateway::start(&mut command, &folder.path().join("state")).unwrap();

    let program = installed(agent.name).join(agent.name);
    let text = format!(
        "echo ${variable} >key\n{settings}\nexec timeout 200 {program:?} {} go </dev/null",
        agent.unattended
    );
    Ran::of(
        stage
            .sandbox
            .command(Route::Guarded, &text)
            .envs(&gateway.variables),
    )
    .succeeded();
    let results = agent.api.results(&conversation.lock().unwrap());
    assert_holds(&results.concat(), "the key is ai-sandbox-placeholder-");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn claude() {
    finishes_a_turn(&CLAUDE, "ANTHROPIC_API_KEY", "api.anthropic.com", "");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn codex() {
    let settings = r#"mkdir -p ~/.codex; echo 'model = "mock"' >~/.codex/config.toml"#;
    finishes_a_turn(&CODEX, "CODEX_API_KEY", "api.openai.com", settings);
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn opencode() {
    let settings = r#"
        export OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_CONFIG_CONTENT='{"model": "mock/mock", "provider": {"mock": {
            "npm": "@ai-sdk/openai-compatible", "models": {"mock": {}},
            "options": {"baseURL": "https://api.groq.com/v1", "apiKey": "{env:GROQ_API_KEY}"}}}}'"#;
    finishes_a_turn(&OPENCODE, "GROQ_API_KEY", "api.groq.com", settings);
}
