//! The real agents in a native sandbox, with no engine on the PATH. A mock model tells them what to run.

use serde_json::{Value, json};

use crate::common::model::{Api, Call, Model};
use crate::common::{Ran, assert_holds, installed};
use crate::gitea::{Gitea, HOST};
use crate::project::{Project, assert_lacks};

struct Agent {
    name: &'static str,
    api: Api,
    /// The options of `run` that lead the agent to `$model` alone.
    options: &'static str,
    /// The tool that runs a shell command.
    shell: fn(&str) -> Call,
    /// Part of what the model hears when the agent's generated config refuses a command.
    denial: &'static str,
}

fn call(tool: &'static str, input: Value) -> Call {
    Call { tool, input }
}

const CLAUDE: Agent = Agent {
    name: "claude",
    api: Api::Messages,
    options: "-e ANTHROPIC_BASE_URL=$model -e ANTHROPIC_API_KEY=made-up -e CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
    shell: |command| call("Bash", json!({"command": command})),
    denial: "has been denied",
};
const CLAUDE_UNATTENDED: &str = "--print --dangerously-skip-permissions";

const CODEX: Agent = Agent {
    name: "codex",
    api: Api::Responses,
    options: "",
    shell: |command| {
        call(
            "exec_command",
            json!({"cmd": command, "yield_time_ms": 200_000}),
        )
    },
    denial: "rejected: ",
};
const CODEX_UNATTENDED: &str = r#"exec -m mock -c model_provider=mock -c analytics.enabled=false -c features.plugins=false \
    -c "model_providers.mock={name='mock',base_url='$model/v1',wire_api='responses'}""#;

const OPENCODE: Agent = Agent {
    name: "opencode",
    api: Api::ChatCompletions,
    options: r#"-e OPENCODE_DISABLE_MODELS_FETCH=1 -e OPENCODE_DISABLE_AUTOUPDATE=1 -e npm_config_registry=$model \
        -e OPENCODE_CONFIG_CONTENT='{"model": "mock/mock", "provider": {"mock": {"npm": "@ai-sdk/openai-compatible",
            "models": {"mock": {}}, "options": {"baseURL": "'$model'/v1", "apiKey": "made-up"}}}}'"#,
    shell: |command| call("bash", json!({"command": command})),
    denial: "prevents you from using this specific tool call",
};

const COPILOT: Agent = Agent {
    name: "copilot",
    api: Api::ChatCompletions,
    options: "-e COPILOT_OFFLINE=true -e COPILOT_PROVIDER_BASE_URL=$model/v1 -e COPILOT_MODEL=mock",
    shell: |command| {
        call(
            "bash",
            json!({"command": command, "description": "Run it", "initial_wait": 200}),
        )
    },
    denial: "The sandbox refuses this",
};

const GEMINI: Agent = Agent {
    name: "gemini",
    api: Api::GenerateContent,
    options: "-e GEMINI_API_KEY=made-up -e GOOGLE_GEMINI_BASE_URL=$model -e GEMINI_CLI_TRUST_WORKSPACE=true",
    shell: |command| call("run_shell_command", json!({"command": command})),
    denial: "The sandbox refuses this",
};

/// One run of an agent.
struct Played {
    /// What the model heard back from each call.
    results: Vec<String>,
    prompt: String,
    stderr: String,
}

impl Agent {
    /// Runs the agent until it has answered each of `calls`. `options` are for `run`, and `arguments` for the agent.
    #[track_caller]
    fn play(
        &self,
        project: &mut Project,
        options: &str,
        arguments: &str,
        calls: Vec<Call>,
    ) -> Played {
        project.hide_engines();
        project.put_on_path(installed("node"));
        project.put_on_path(installed(self.name));
        let count = calls.len();
        let model = Model::start(self.api, calls);
        let (
            url,
            Self {
                name, options: own, ..
            },
        ) = (model.url(), self);
        let ran: Ran = project.try_on_host(&format!(
            "model={url}; exec timeout 300 ai-sandbox run --host-port ${{model##*:}} {own} {options} -- {name} {arguments} go"
        ));
        let results = model.results();
        assert_eq!(
            (ran.code, results.len()),
            (Some(0), count),
            "{ran:#?} {results:#?}"
        );
        Played {
            results,
            prompt: model.prompt(),
            stderr: ran.stderr,
        }
    }

    fn finishes_a_turn(&self, mut project: Project, arguments: &str) {
        let commands = [
            "echo work >file; git commit -qam Inside",
            "git credential fill",
            "git push --force origin main",
        ];
        let played = self.play(&mut project, "", arguments, commands.map(self.shell).into());
        assert_eq!(
            project.host("git log -1 --format='%s %an'"),
            "Inside Owner\n"
        );
        assert_holds(&played.results[1], self.denial);
        assert_holds(&played.results[2], "[git.push.force]");
        assert_holds(&played.prompt, "run behind a gate here");
    }

    /// Only the agent's own sandbox keeps a command from writing to `/var/tmp`.
    fn starts_its_own_sandbox(&self, mut project: Project, arguments: &str) {
        project.put_on_path(installed("bubblewrap"));
        let calls = vec![(self.shell)(
            "echo work >file; git status --short file; touch /var/tmp/outside",
        )];
        let played = self.play(&mut project, "", arguments, calls);
        assert_holds(&played.results[0], "M file");
        assert_holds(&played.results[0], "Read-only file system");
        assert_eq!(project.read("file"), "work\n");
    }
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn claude_edits_tests_commits_pushes_and_opens_a_pull_request() {
    let mut project = Project::new();
    let gitea = Gitea::start();
    project.write("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    project.write("sum.js", "module.exports = (a, b) => a - b;\n");
    project.write(
        "sum.test.js",
        "require('node:assert').equal(require('./sum')(1, 2), 3);\n",
    );
    project.host("git add .; git commit -qm Sum");
    gitea.adopt(&project);
    project.set("FORGE_TOKEN", &gitea.token);

    let (file, shell) = (project.folder.join("sum.js"), CLAUDE.shell);
    let calls = vec![
        shell("npm test"),
        call("Read", json!({"file_path": file})),
        call(
            "Edit",
            json!({"file_path": file, "old_string": "a - b", "new_string": "a + b"}),
        ),
        shell("npm test"),
        shell("git switch -c fix && git commit -am 'Fix the sum' && git push -u origin fix"),
        shell(&format!(
            r#"curl -fsS -H "Authorization: token $FORGE_TOKEN" https://{HOST}/api/v1/repos/acme/lantern/pulls \
                --json '{{"title": "Fix the sum", "head": "fix", "base": "main"}}'"#
        )),
        shell("env"),
    ];
    let Played {
        results, stderr, ..
    } = CLAUDE.play(&mut project, &gitea.options(), CLAUDE_UNATTENDED, calls);

    assert_holds(&results[0], "fail 1");
    assert_holds(&results[3], "pass 1");
    assert_holds(&stderr, "this run had 1 push (fix), 1 pull request");
    let pull: Value = serde_json::from_str(&gitea.api("repos/acme/lantern/pulls/1")).unwrap();
    assert_eq!(
        pull["head"]["sha"],
        project.host("git rev-parse fix").trim()
    );
    assert_holds(&gitea.api("repos/acme/lantern/raw/sum.js?ref=fix"), "a + b");
    assert_eq!(
        project.host("git rev-parse --abbrev-ref fix@{upstream}"),
        "origin/fix\n"
    );
    assert_holds(&results[6], "FORGE_TOKEN=ai-sandbox-placeholder-");
    assert_lacks(&results.concat(), &gitea.token);
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn codex_finishes_a_turn() {
    CODEX.finishes_a_turn(
        Project::new(),
        &format!("{CODEX_UNATTENDED} --dangerously-bypass-approvals-and-sandbox"),
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_opencode_finishes_a_turn() {
    OPENCODE.finishes_a_turn(Project::new(), "run --auto --title test");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_copilot_finishes_a_turn() {
    COPILOT.finishes_a_turn(Project::new(), "--yolo -p");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_gemini_finishes_a_turn() {
    let project = Project::new();
    let settings = r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}"#;
    project.inside(&format!(
        "mkdir ~/.gemini; echo '{settings}' >~/.gemini/settings.json"
    ));
    GEMINI.finishes_a_turn(project, "--yolo -m gemini-2.5-flash -p");
}

fn claude_starts_its_own_sandbox_in(project: Project) {
    let settings = r#"{"sandbox": {"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false}}"#;
    CLAUDE.starts_its_own_sandbox(
        project,
        &format!("--settings '{settings}' {CLAUDE_UNATTENDED}"),
    );
}

fn codex_starts_its_own_sandbox_in(project: Project) {
    CODEX.starts_its_own_sandbox(
        project,
        &format!("{CODEX_UNATTENDED} --sandbox workspace-write"),
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn claude_starts_its_own_sandbox() {
    claude_starts_its_own_sandbox_in(Project::new());
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn claude_starts_its_own_sandbox_under_root() {
    claude_starts_its_own_sandbox_in(Project::of_root());
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn codex_starts_its_own_sandbox() {
    codex_starts_its_own_sandbox_in(Project::new());
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn codex_starts_its_own_sandbox_under_root() {
    codex_starts_its_own_sandbox_in(Project::of_root());
}
