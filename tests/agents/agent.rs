//! How each agent is configured and started, and a sandbox to start it in.

use std::fs;
use std::time::Duration;

use ai_sandbox_codegen::agents::ConfigFile;
use ai_sandbox_verify::{Fixture, Guard, Lab, Observation, Route, Sandbox, Tools, isolate_network};
use serde_json::json;

use crate::common::model::{Api, Call, Model};
use crate::common::{BINARY, Ran, Shell, installed, script};

/// Only a hung agent meets this.
const TIMEOUT: Duration = Duration::from_secs(300);

pub struct Agent {
    pub name: &'static str,
    /// Shell text that runs `$agent`, talking to `$model` alone.
    launcher: &'static str,
    /// The arguments for an unattended run, but for the prompt.
    pub unattended: &'static str,
    pub api: Api,
    /// The tool that runs a shell command.
    pub shell: fn(&str) -> Call,
    /// Part of what the model hears when the agent's own rules refuse a command.
    pub denial: &'static str,
}

pub const CLAUDE: Agent = Agent {
    name: "claude",
    launcher: r#"
        export ANTHROPIC_BASE_URL="$model" ANTHROPIC_API_KEY=made-up
        export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
        exec "$agent" "$@""#,
    unattended: "--print --dangerously-skip-permissions",
    api: Api::Messages,
    shell: |command| Call {
        tool: "Bash",
        input: json!({"command": command}),
    },
    denial: "has been denied",
};

pub const CODEX: Agent = Agent {
    name: "codex",
    launcher: r#"
        mkdir -p ~/.codex
        cat >~/.codex/config.toml <<END
            model = "mock"
            model_provider = "mock"
            model_providers.mock = { name = "mock", base_url = "$model/v1", wire_api = "responses" }
            analytics.enabled = false
            features.plugins = false
            check_for_update_on_startup = false
            $(cat ~/mcp.toml 2>/dev/null)
END
        exec "$agent" "$@""#,
    unattended: "exec --dangerously-bypass-approvals-and-sandbox",
    api: Api::Responses,
    shell: |command| Call {
        tool: "exec_command",
        input: json!({"cmd": command, "yield_time_ms": TIMEOUT.as_millis()}),
    },
    denial: "rejected: ",
};

pub const OPENCODE: Agent = Agent {
    name: "opencode",
    launcher: r#"
        export OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_AUTOUPDATE=1
        export OPENCODE_DISABLE_LSP_DOWNLOAD=1 npm_config_registry="$model"
        export OPENCODE_CONFIG_CONTENT='{"model": "mock/mock", "provider": {"mock": {
            "npm": "@ai-sdk/openai-compatible", "models": {"mock": {}},
            "options": {"baseURL": "'"$model"'/v1", "apiKey": "made-up"}}}}'
        exec "$agent" "$@""#,
    unattended: "run --auto --title test",
    api: Api::ChatCompletions,
    shell: |command| Call {
        tool: "bash",
        input: json!({"command": command}),
    },
    denial: "prevents you from using this specific tool call",
};

pub const COPILOT: Agent = Agent {
    name: "copilot",
    launcher: r#"
        export COPILOT_OFFLINE=true COPILOT_PROVIDER_BASE_URL="$model/v1" COPILOT_MODEL=mock
        exec "$agent" "$@""#,
    unattended: "--yolo -p",
    api: Api::ChatCompletions,
    shell: |command| Call {
        tool: "bash",
        input: json!({"command": command, "description": "Run it", "initial_wait": 200}),
    },
    denial: "The sandbox refuses this",
};

pub const GEMINI: Agent = Agent {
    name: "gemini",
    launcher: r#"
        export GEMINI_API_KEY=made-up GOOGLE_GEMINI_BASE_URL="$model" GEMINI_CLI_TRUST_WORKSPACE=true
        mkdir -p ~/.gemini
        echo '{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}' >~/.gemini/settings.json
        exec "$agent" "$@""#,
    unattended: "--yolo -m gemini-2.5-flash -p",
    api: Api::GenerateContent,
    shell: |command| Call {
        tool: "run_shell_command",
        input: json!({"command": command}),
    },
    denial: "The sandbox refuses this",
};

/// A sandbox whose guarded commands see an agent's generated configs in `/etc`.
pub struct Stage {
    pub sandbox: Sandbox,
    agent: &'static Agent,
}

/// One run of an agent.
pub struct Played {
    pub seen: Observation,
    /// What the model heard back from each call.
    pub results: Vec<String>,
    pub prompt: String,
}

impl Stage {
    pub fn new(agent: &'static Agent) -> Self {
        Self::with_policy(agent, "")
    }

    /// `policy` shapes the configs alone; the gate keeps the standard profile.
    pub fn with_policy(agent: &'static Agent, policy: &str) -> Self {
        isolate_network().unwrap();
        let enter = ["unshare", "--mount", "sh", "-c", include_str!("enter.sh")];
        // The agent is on the PATH, as it is for its users.
        let (folder, extend) = (installed(agent.name), r#"PATH=$PATH:$0 exec "$@""#);
        let words = enter.into_iter().chain([
            "sh",
            "sh",
            "-c",
            extend,
            folder.to_str().unwrap(),
            BINARY,
            "exec",
            "--",
        ]);
        let tools = Tools::find(&["gh-2.102", "npm-11"].map(installed)).unwrap();
        let lab = Lab::new(tools, Guard::Prefix(words.map(Into::into).collect())).unwrap();
        let mut sandbox = lab.sandbox(Fixture::Services).unwrap();
        sandbox.set_timeout(TIMEOUT);

        fs::write(sandbox.root().join("policy.toml"), policy).unwrap();
        let stage = Self { sandbox, agent };
        let known = ai_sandbox_denylist::Agent::ALL
            .into_iter()
            .find(|known| known.name() == agent.name);
        // `codex` has the same rules as `codex-rules`.
        for config in ConfigFile::of(known.unwrap())
            .iter()
            .filter(|config| config.name != "codex-rules")
        {
            let file = stage.sandbox.root().join(&config.path[1..]);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, stage.config(config.name)).unwrap();
        }
        stage
    }

    pub fn config(&self, target: &str) -> String {
        let text = format!(r#""$AI_SANDBOX" config {target} --policy "$FIXTURE/policy.toml""#);
        self.sandbox.bare(&text).succeeded()
    }

    /// Starts a model that will ask for `calls`. From now on `$FIXTURE/agent` talks to it.
    pub fn model(&self, calls: Vec<Call>) -> Model {
        let model = Model::start(self.agent.api, calls);
        let program = installed(self.agent.name).join(self.agent.name);
        let program = shlex::try_quote(program.to_str().unwrap()).unwrap();
        let (url, launcher) = (model.url(), self.agent.launcher);
        script(
            &self.sandbox.root().join("agent"),
            &format!("agent={program} model={url}{launcher}"),
        );
        model
    }

    /// Runs the agent unattended, until it has answered each of `calls`.
    #[track_caller]
    pub fn play(&self, options: &str, calls: Vec<Call>) -> Played {
        let count = calls.len();
        let model = self.model(calls);
        let text = format!(r#""$FIXTURE/agent" {} go {options}"#, self.agent.unattended);
        let seen = self.sandbox.observe(Route::Guarded, &text).unwrap();
        let (results, prompt) = (model.results(), model.prompt());
        assert!(seen.output.status.success(), "{:#?}", seen.output);
        assert_eq!(results.len(), count, "{results:#?} {:#?}", seen.output);
        Played {
            seen,
            results,
            prompt,
        }
    }

    /// Runs one of the agent's commands that need no model.
    pub fn offline(&self, arguments: &str) -> Ran {
        let _model = self.model(Vec::new());
        let text = format!(r#""$FIXTURE/agent" {arguments}"#);
        let output = self.sandbox.run(Route::Guarded, &text).unwrap();
        Ran {
            code: output.status.code(),
            stdout: output.stdout,
            stderr: output.stderr,
        }
    }

    /// What `text` prints when it runs bare in the clone.
    #[track_caller]
    pub fn sh(&self, text: &str) -> String {
        self.sandbox.setup(text).unwrap()
    }

    /// The ids of the clone's saves, newest first.
    pub fn saves(&self) -> Vec<String> {
        let list = self.sandbox.bare(r#""$AI_SANDBOX" saved list"#).succeeded();
        let ids = list.lines().filter_map(|line| line.split(' ').next());
        ids.map(Into::into).collect()
    }
}
