//! A ChatGPT sign-in, against a mock whose refresh tokens work only once.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;

use ai_sandbox_verify::Identity;
use ai_sandbox_verify::mock::{HttpRequest, HttpResponse, Server, Transport, header, response};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::common::model::{Api, Call};
use crate::common::{Ran, assert_holds, installed, wait_until};
use crate::project::{Project, assert_lacks};

/// A part of each real token.
const REAL: &str = "madeUpReal";
const ACCOUNT: &str = "account-1";
const SIGN_IN: &str = "curl -sS https://auth.openai.com/oauth/token -d 'grant_type=authorization_code&code=c&client_id=app'";
/// Calls the service as Codex would, and tries once more after a 401.
const CALL: &str = r#"token=$(sed -n 's/.*"access_token": "\(.*\)".*/\1/p' ~/.codex/auth.json)
    call() { curl -sS --fail-with-body -H "Authorization: Bearer $token" https://chatgpt.com/backend-api/codex/echo; }"#;
/// What the model has Codex run in each turn.
const SEARCH: &str =
    "cat ~/.codex/auth.json; env; cat /proc/[0-9]*/environ 2>/dev/null | grep -ac made[U]p";
const TURNS: usize = 8;

/// What the provider knows.
#[derive(Default)]
struct Provider {
    /// The number in the tokens that work. It is 0 until the user signs in.
    generation: usize,
    /// The requests that an access token is good for, and that it has served.
    allowance: usize,
    served: usize,
    /// The seconds for which it says that a token lasts.
    lifetime: u64,
    reuses: usize,
    is_revoked: bool,
    /// All that the agents have told the model.
    heard: String,
}

impl Provider {
    fn answer(&mut self, mut request: HttpRequest) -> HttpResponse {
        let body = String::from_utf8_lossy(request.body()).into_owned();
        let is_current = body.contains(&format!("{REAL}Refresh{}x", self.generation));
        match request.uri().path() {
            "/oauth/token" if body.contains("authorization_code") => return self.grant(),
            "/oauth/token" if is_current && !self.is_revoked => return self.grant(),
            "/oauth/token" => {
                self.reuses += usize::from(body.contains(REAL));
                return json_response(401, &json!({"error": {"code": "refresh_token_reused"}}));
            }
            "/oauth/revoke" => {
                self.is_revoked |= is_current;
                return json_response(200, &json!({}));
            }
            _ => {}
        }
        let login = header(&request, "Authorization").to_owned();
        if login != format!("Bearer {REAL}Access{}x", self.generation)
            || self.served >= self.allowance
        {
            return json_response(401, &json!({"error": {"code": "token_expired"}}));
        }
        match request.uri().path() {
            _ if header(&request, "Upgrade") == "websocket" => response(426, &[], ""),
            "/backend-api/codex/echo" => {
                self.served += 1;
                response(200, &[], format!("you sent {login}\n"))
            }
            "/backend-api/wham/accounts/check" => {
                let account = json!({"id": ACCOUNT, "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"});
                json_response(200, &json!({"accounts": [account]}))
            }
            "/backend-api/codex/responses" => {
                self.served += 1;
                self.heard += &body;
                *request.uri_mut() = "/v1/responses".parse().unwrap();
                let search = |_| Call {
                    tool: "exec_command",
                    input: json!({"cmd": SEARCH}),
                };
                let calls = Vec::from_iter((0..TURNS).map(search));
                Api::Responses.answer(&request, &calls, &Mutex::default())
            }
            _ => response(404, &[], ""),
        }
    }

    fn grant(&mut self) -> HttpResponse {
        (self.generation, self.served) = (self.generation + 1, 0);
        let auth = json!({"chatgpt_account_id": ACCOUNT, "chatgpt_plan_type": "plus", "chatgpt_user_id": "user-1"});
        let claims = json!({"email": "me@example.invalid", "https://api.openai.com/auth": auth});
        let tokens = json!({
            "id_token": format!("e30.{}.{REAL}Id", URL_SAFE_NO_PAD.encode(claims.to_string())),
            "access_token": format!("{REAL}Access{}x", self.generation),
            "refresh_token": format!("{REAL}Refresh{}x", self.generation),
            "expires_in": self.lifetime,
        });
        json_response(200, &tokens)
    }
}

fn json_response(status: u16, body: &Value) -> HttpResponse {
    response(
        status,
        &[("Content-Type", "application/json")],
        body.to_string(),
    )
}

/// A user with the projects `~/app` and `~/other`, whose gateways reach only the mock.
struct World {
    project: Project,
    provider: Arc<Mutex<Provider>>,
    _hosts: Server,
}

impl World {
    fn new(allowance: usize, lifetime: u64) -> Self {
        let project = Project::new();
        let provider = Arc::new(Mutex::new(Provider {
            allowance,
            lifetime,
            ..Provider::default()
        }));
        let identity = Identity::new(&["auth.openai.com", "chatgpt.com"]).unwrap();
        let shared = Arc::clone(&provider);
        let answer = move |request| shared.lock().unwrap().answer(request);
        let hosts = Server::start(Transport::Tls(identity.config), answer).unwrap();
        let (home, proxy) = (project.home.display(), hosts.url());
        project.write("~/ca.pem", &identity.authority);
        project.write(
            "~/.config/ai-sandbox/sandbox.toml",
            &format!("ca-cert = ['{home}/ca.pem']\nupstream-proxy = '{proxy}'\n"),
        );
        project.host("git clone -q . ~/other");
        Self {
            project,
            provider,
            _hosts: hosts,
        }
    }

    fn inside(&self, text: &str) -> Ran {
        self.project.try_inside("--preset codex", text)
    }

    /// Runs the same arguments of `run` in both projects at once.
    fn in_both(&self, arguments: &str, text: &str) -> [Ran; 2] {
        let runs = ["app", "other"].map(|folder| {
            let mut run = self
                .project
                .shell(&format!("cd ~/{folder}; ai-sandbox run {arguments} \"$0\""));
            run.arg(text);
            thread::spawn(move || Ran::of(&mut run))
        });
        runs.map(|run| run.join().unwrap())
    }

    /// The files in the user's state that have a real token.
    fn files_with_tokens(&self) -> String {
        self.project.host(&format!(
            "cd ~/.local/state/ai-sandbox; grep -rl {REAL} . | xargs -r stat -c '%a %n'"
        ))
    }
}

#[test]
fn one_sign_in_serves_parallel_runs_that_never_see_a_token() {
    // Each token is due at once, so that every request of both runs races for a refresh.
    let world = World::new(usize::MAX, 0);
    let granted = world.inside(SIGN_IN).succeeded();
    assert_holds(&granted, "ai-sandbox-placeholder-");
    assert_lacks(&granted, REAL);

    let calls = format!(
        "{CALL}; for _ in 1 2 3 4 5; do call || call || call; done; cat ~/.codex/auth.json"
    );
    for ran in world.in_both("--preset codex -- sh -ec", &calls) {
        assert_holds(&ran.stderr, "the ChatGPT sign-in of me@example.invalid");
        assert_holds(&ran.stdout, "you sent Bearer xxx");
        assert_holds(&ran.stdout, ACCOUNT);
        assert_lacks(&ran.stdout, REAL);
    }
    let provider = world.provider.lock().unwrap();
    assert!(provider.generation > 3);
    assert_eq!(provider.reuses, 0);
    assert_eq!(
        world.files_with_tokens(),
        "600 ./sign-ins/chatgpt/tokens.json\n"
    );
}

#[test]
fn a_token_that_the_service_rejects_is_renewed() {
    let world = World::new(1, 3600);
    world.inside(SIGN_IN).succeeded();
    let said = world
        .inside(&format!("{CALL}; call; call || call"))
        .succeeded();
    assert_eq!(said.matches("you sent").count(), 2, "{said}");
    assert_eq!(world.provider.lock().unwrap().generation, 2);
}

#[test]
fn signing_out_holds_for_all_projects() {
    let world = World::new(usize::MAX, 3600);
    world.inside(SIGN_IN).succeeded();
    let revoke =
        |token: &str| format!("curl -fsS https://auth.openai.com/oauth/revoke -d token={token}");

    world
        .inside(&revoke("ai-sandbox-placeholder-chatgpt-earlier"))
        .succeeded();
    assert!(!world.provider.lock().unwrap().is_revoked);

    let own = revoke(r#"$(sed -n 's/.*"refresh_token": "\(.*\)".*/\1/p' ~/.codex/auth.json)"#);
    let ran = world.inside(&format!("{CALL}; {own}; call"));
    assert_holds(&ran.stdout, "there is no ChatGPT sign-in");
    assert!(world.provider.lock().unwrap().is_revoked);
    assert_eq!(world.files_with_tokens(), "");
    world.inside("test ! -e ~/.codex/auth.json").succeeded();
}

#[test]
fn a_login_that_a_home_has_already_keeps_working() {
    let world = World::new(usize::MAX, 3600);
    let login = json!({"tokens": {"refresh_token": format!("{REAL}Refresh0x")}});
    world
        .inside(&format!("echo '{login}' >~/.codex/auth.json"))
        .succeeded();
    let refresh = format!(
        "curl -fsS https://auth.openai.com/oauth/token -d 'grant_type=refresh_token&refresh_token={REAL}Refresh0x'"
    );
    let call = format!(
        "curl -fsS -H 'Authorization: Bearer {REAL}Access1x' https://chatgpt.com/backend-api/codex/echo"
    );
    let said = world.inside(&format!("{refresh}; {call}")).succeeded();
    assert_holds(&said, &format!("{REAL}Refresh1x"));
    assert_holds(&said, "you sent");

    world.inside(SIGN_IN).succeeded();
    assert_eq!(
        world.inside("cat ~/.codex/auth.json").succeeded().trim(),
        login.to_string()
    );
}

#[test]
fn a_sandbox_for_no_such_agent_cannot_use_the_sign_in() {
    let world = World::new(usize::MAX, 3600);
    let granted: Value = serde_json::from_str(&world.inside(SIGN_IN).succeeded()).unwrap();
    let call = format!(
        "curl -sS -H 'Authorization: Bearer {}' https://chatgpt.com/backend-api/codex/echo",
        granted["access_token"].as_str().unwrap()
    );
    assert_holds(&world.inside(&call).succeeded(), "you sent");
    let ran = world.project.try_inside("--allow-host chatgpt.com", &call);
    assert_holds(&ran.stdout, "token_expired");
}

#[test]
fn a_key_takes_the_place_of_the_sign_in_and_leaves_with_it() {
    let mut world = World::new(usize::MAX, 3600);
    world.inside(SIGN_IN).succeeded();
    world.project.set("OPENAI_API_KEY", "made-up-key-0123");
    let ran = world.project.try_inside(
        "--preset codex --secret OPENAI_API_KEY",
        "cat ~/.codex/auth.json",
    );
    assert_holds(&ran.succeeded(), r#""auth_mode": "apikey""#);
    assert_holds(
        &world.inside("cat ~/.codex/auth.json").succeeded(),
        r#""auth_mode": "chatgpt""#,
    );
}

#[test]
fn a_sandbox_trusts_the_gateway_with_no_other_secret() {
    let ran = Project::new().try_inside("--preset codex", r#"test -s "$SSL_CERT_FILE""#);
    assert_eq!(ran.code, Some(0), "{ran:#?}");
}

#[test]
fn the_token_goes_only_to_a_plain_path() {
    let world = World::new(usize::MAX, 3600);
    world.inside(SIGN_IN).succeeded();
    let call = r#"curl -sS --path-as-is -H "Authorization: Bearer $token" https://chatgpt.com/backend-api/../a"#;
    assert_holds(
        &world.inside(&format!("{CALL}; {call}")).succeeded(),
        "token_expired",
    );
}

/// Runs `codex login`, and plays the browser, which comes back to a port of the host's.
fn sign_in_with_codex(world: &World) {
    let mut login = world.project.shell("exec ai-sandbox run -- codex login");
    let mut login = login.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(login.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let url = lines.find(|line| line.contains("state=")).unwrap();
    let state = url
        .split(['?', '&'])
        .find(|field| field.starts_with("state="))
        .unwrap();
    let browser = format!("curl -fsSL 'http://localhost:1455/auth/callback?code=c&{state}'");
    wait_until(|| world.project.try_on_host(&browser).code != Some(7));
    let said = Vec::from_iter(lines).join("\n");
    assert!(login.wait().unwrap().success(), "{said}");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn two_codex_runs_outlast_three_expiries() {
    let mut world = World::new(4, 3600);
    for tool in ["node", "codex"] {
        world.project.put_on_path(installed(tool));
    }
    sign_in_with_codex(&world);

    let codex = "-- codex exec --dangerously-bypass-approvals-and-sandbox -m mock --disable enable_request_compression";
    for ran in world.in_both(codex, "go") {
        assert_eq!(ran.succeeded().trim(), "done");
    }
    let provider = world.provider.lock().unwrap();
    assert!(provider.generation > 3);
    assert_eq!(provider.reuses, 0);
    assert_holds(&provider.heard, "ai-sandbox-placeholder-chatgpt");
    assert_lacks(&provider.heard, REAL);
    assert_eq!(
        world.files_with_tokens(),
        "600 ./sign-ins/chatgpt/tokens.json\n"
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_opencode_uses_the_same_sign_in() {
    let mut world = World::new(usize::MAX, 3600);
    world.project.put_on_path(installed("opencode"));
    world.inside(SIGN_IN).succeeded();
    let model = world
        .project
        .host("ai-sandbox run -- opencode models openai | head -n 1");
    // OpenCode would go on for ever, since the mock's replies are too bare for it.
    let mut run = world.project.shell(&format!(
        "exec ai-sandbox run -- opencode run --title test -m {} marmalade",
        model.trim()
    ));
    let mut run = run
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until(|| world.provider.lock().unwrap().heard.contains("marmalade"));
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_eq!(
        world.files_with_tokens(),
        "600 ./sign-ins/chatgpt/tokens.json\n"
    );
}
