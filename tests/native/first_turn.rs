//! The real agents on a terminal, for a user who has only a gh login and a provider's key.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use ai_sandbox_verify::Identity;
use ai_sandbox_verify::mock::{HttpRequest, HttpResponse, Server, Transport, header, response};
use serde_json::{Value, json};

use crate::common::model::Api;
use crate::common::{assert_holds, installed};
use crate::project::{Project, assert_lacks};
use crate::terminal::Terminal;

const KEY: &str = "made-up-key-0123456789";
const GH_LOGIN: &str = "gho_madeUpLogin0123456789";
const COPILOT_HOST: &str = "api.individual.githubcopilot.com";
const HOSTS: [&str; 6] = [
    "api.anthropic.com",
    "api.github.com",
    "api.openai.com",
    "generativelanguage.googleapis.com",
    "registry.npmjs.org",
    COPILOT_HOST,
];
/// The prompt is one word, since an agent may draw a space by moving the cursor.
const PROMPT: &str = "marmalade";
/// The reply is one letter, since Copilot draws a word bit by bit.
const REPLY: &str = "Ж";
/// An agent takes an Enter that closely follows a paste for a part of it.
const PAUSE_AFTER_PASTE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
struct Agent {
    name: &'static str,
    arguments: &'static str,
    /// The variable with the provider's key. An agent that has none logs in with gh's token.
    key_variable: Option<&'static str>,
    api: Api,
    /// Text that the agent shows once it takes a prompt.
    ready: &'static str,
}

const CLAUDE: Agent = Agent {
    name: "claude",
    arguments: "",
    key_variable: Some("ANTHROPIC_API_KEY"),
    api: Api::Messages,
    ready: "shift+tab",
};

impl Agent {
    fn needs_one_enter_and_then_none(self) {
        let (project, _hosts) = self.set_up();
        let command = format!("{} {}", self.name, self.arguments);

        let mut first = Terminal::with_command(&project, &command);
        assert_holds(&first.until("Go on? [Y/n] "), "with your gh login");
        first.press("\n");
        self.take_a_turn(first);

        self.take_a_turn(Terminal::with_command(&project, &command));

        let files = project.host("grep -rlE 'made-up-key|madeUpLogin' ~/.local || true");
        assert_eq!(files, "");
    }

    /// A question on the screen would swallow the prompt, so no reply would come.
    fn take_a_turn(self, mut terminal: Terminal) {
        let start = terminal.until(self.ready);
        assert_holds(&start, self.ready);
        assert_lacks(&start, "[Y/n]");
        submit(&mut terminal, PROMPT);
        assert_holds(&terminal.until(REPLY), REPLY);
        submit(&mut terminal, "/exit");
        terminal.rest();
    }

    /// A project on GitHub, and the server that stands for every host. Its user works in an editor's terminal,
    /// where the agents have the most to ask.
    fn set_up(self) -> (Project, Server) {
        let mut project = Project::new();
        project.hide_engines();
        for tool in ["gh-2.102", "node", self.name] {
            project.put_on_path(installed(tool));
        }
        project.set("TERM", "xterm-256color");
        project.set("TERM_PROGRAM", "vscode");
        if let Some(variable) = self.key_variable {
            project.set(variable, KEY);
        }
        project.host("git remote add origin https://github.com/acme/app.git");
        project.write(
            "~/.config/gh/hosts.yml",
            &format!("github.com:\n  user: me\n  oauth_token: {GH_LOGIN}\n"),
        );

        let identity = Identity::new(&HOSTS).unwrap();
        let answer = move |request| self.answer(request);
        let hosts = Server::start(Transport::Tls(identity.config), answer).unwrap();
        let (home, proxy) = (project.home.display(), hosts.url());
        project.write("~/ca.pem", &identity.authority);
        project.write(
            "~/.config/ai-sandbox/sandbox.toml",
            &format!("ca-cert = ['{home}/ca.pem']\nupstream-proxy = '{proxy}'\n"),
        );
        (project, hosts)
    }

    fn answer(self, mut request: HttpRequest) -> HttpResponse {
        if let Some(release) = newer_release(request.uri().path()) {
            return json_response(&release);
        }
        if !self.is_logged_in(&request) {
            return response(401, &[], "");
        }
        if let Some(account) = copilot_account(request.uri().path()) {
            return json_response(&account);
        }
        if header(&request, "Upgrade") == "websocket" {
            // This makes Codex fall back to plain requests.
            return response(426, &[], "");
        }
        if request.uri().path() == "/chat/completions" {
            *request.uri_mut() = "/v1/chat/completions".parse().unwrap();
        }
        let reply = self.api.answer(&request, &[], &Mutex::default());
        // A request on the side, such as for a title, lacks the sandbox's instructions.
        let body = String::from_utf8_lossy(request.body());
        if !body.contains(PROMPT) || !body.contains("run behind a gate here") {
            return reply;
        }
        reply.map(|events| {
            let events = String::from_utf8_lossy(&events);
            events.replace("\"done\"", &format!("\"{REPLY}\"")).into()
        })
    }

    /// Whether a request has the user's real token, which only the gateway can have put there.
    fn is_logged_in(self, request: &HttpRequest) -> bool {
        let token = if self.key_variable.is_some() {
            KEY
        } else {
            GH_LOGIN
        };
        ["Authorization", "x-api-key", "x-goog-api-key"]
            .iter()
            .any(|name| header(request, name).trim_start_matches("Bearer ") == token)
    }
}

/// Pastes a line into an agent's prompt, and sends it once the agent shows it.
#[track_caller]
fn submit(terminal: &mut Terminal, line: &str) {
    terminal.press(&format!("\x1b[200~{line}\x1b[201~"));
    assert_holds(&terminal.until(line), line);
    thread::sleep(PAUSE_AFTER_PASTE);
    terminal.press("\r");
}

fn json_response(body: &Value) -> HttpResponse {
    response(
        200,
        &[("Content-Type", "application/json")],
        body.to_string(),
    )
}

/// The news of a release that an agent might offer to install.
fn newer_release(path: &str) -> Option<Value> {
    match path {
        "/repos/openai/codex/releases/latest" => Some(json!({"tag_name": "rust-v9.0.0"})),
        "/@openai%2fcodex" => {
            let dist =
                json!({"tarball": "https://registry.npmjs.org/a.tgz", "integrity": "sha512-AA=="});
            Some(json!({"dist-tags": {"latest": "9.0.0"}, "versions": {"9.0.0": {"dist": dist}}}))
        }
        _ => None,
    }
}

/// What Copilot has to learn about its user before a turn.
fn copilot_account(path: &str) -> Option<Value> {
    let model = "gpt-4.1";
    match path {
        "/user" => Some(json!({"login": "me", "id": 1})),
        "/copilot_internal/user" => Some(json!({
            "login": "me", "copilot_plan": "individual", "chat_enabled": true,
            "endpoints": {"api": format!("https://{COPILOT_HOST}")},
        })),
        "/models" => Some(json!({"data": [{
            "id": model, "name": model, "model_picker_enabled": true,
            "capabilities": {
                "type": "chat", "family": model,
                "limits": {"max_prompt_tokens": 128_000, "max_context_window_tokens": 128_000},
                "supports": {"streaming": true, "tool_calls": true},
            },
        }]})),
        "/models/session" => Some(json!({
            "available_models": [model], "selected_model": model,
            "session_token": "made-up", "expires_at": u32::MAX,
        })),
        _ => None,
    }
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_claude_asks_nothing() {
    CLAUDE.needs_one_enter_and_then_none();
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_claude_asks_nothing_before_it_skips_permissions() {
    let claude = Agent {
        arguments: "--dangerously-skip-permissions",
        ..CLAUDE
    };
    claude.needs_one_enter_and_then_none();
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_codex_asks_nothing() {
    let codex = Agent {
        name: "codex",
        arguments: "",
        key_variable: Some("OPENAI_API_KEY"),
        api: Api::Responses,
        ready: "~/app",
    };
    codex.needs_one_enter_and_then_none();
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_opencode_asks_nothing() {
    let opencode = Agent {
        name: "opencode",
        ready: "Anthropic",
        ..CLAUDE
    };
    opencode.needs_one_enter_and_then_none();
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_copilot_asks_nothing_and_logs_in_with_ghs_token() {
    let copilot = Agent {
        name: "copilot",
        arguments: "",
        key_variable: None,
        api: Api::ChatCompletions,
        ready: "Interactive",
    };
    copilot.needs_one_enter_and_then_none();
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_gemini_asks_nothing() {
    let gemini = Agent {
        name: "gemini",
        arguments: "-m gemini-2.5-flash",
        key_variable: Some("GEMINI_API_KEY"),
        api: Api::GenerateContent,
        ready: "@path/to/file",
    };
    gemini.needs_one_enter_and_then_none();
}
