//! The table of the coding agents that ai-sandbox can configure and launch.

/// Declares [`Agent`] from one table, so that no list of agents can miss an entry.
macro_rules! agents {
    ($($agent:ident { name: $name:literal, hosts: $hosts:expr, login_variables: $variables:expr, sign_in: $sign_in:expr,
        instructions: $instructions:expr, runs_unasked: $unasked:expr, asks_first: $asks:expr, })+) => {
        /// A supported coding agent. Its config files are in its module of `codegen/src/agents/`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Agent { $($agent),+ }

        impl Agent {
            pub const ALL: [Self; [$($name),+].len()] = [$(Self::$agent),+];

            /// The name of the agent's program, which is also its name on our command line.
            pub fn name(self) -> &'static str {
                match self { $(Self::$agent => $name),+ }
            }

            /// The hosts that the agent needs in order to log in and reach its model.
            pub fn hosts(self) -> &'static [&'static str] {
                match self { $(Self::$agent => &$hosts),+ }
            }

            /// The environment variables that the agent can log in with, in the order in which it prefers them.
            pub fn login_variables(self) -> &'static [&'static str] {
                match self { $(Self::$agent => &$variables),+ }
            }

            /// Where the agent keeps a subscription's sign-in, and how all projects come to share it.
            pub fn sign_in(self) -> SignIn {
                match self { $(Self::$agent => $sign_in),+ }
            }

            /// The files and folders in the user's home with their own instructions, skills and commands for the agent.
            pub fn instructions(self) -> &'static [&'static str] {
                match self { $(Self::$agent => &$instructions),+ }
            }

            /// The files and folders in a project from which the agent runs code, and does not ask when they change.
            pub fn runs_unasked(self) -> &'static [&'static str] {
                match self { $(Self::$agent => &$unasked),+ }
            }

            /// The other files and folders in a project that can make the agent run code. It asks before it does.
            pub fn asks_first(self) -> &'static [&'static str] {
                match self { $(Self::$agent => &$asks),+ }
            }
        }
    };
}

/// An agent's sign-in to a subscription.
#[derive(Clone, Copy)]
pub struct SignIn {
    /// The JSON file in the home that holds it.
    pub file: &'static str,
    pub shared_by: SharedBy,
}

/// The way in which one sign-in serves all projects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SharedBy {
    /// The gateway keeps the tokens, and the file has placeholders.
    Gateway,
    /// This variable moves the file, and the lock under which the agent refreshes it, to a folder that all projects have.
    Variable(&'static str),
    /// These fields of the file are copied. The first is the lasting token, which no refresh uses up.
    Copying(&'static [&'static str]),
}

agents! {
    Claude {
        name: "claude",
        hosts: ["api.anthropic.com", "claude.ai", "claude.com", "platform.claude.com"],
        login_variables: ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"],
        sign_in: SignIn { file: ".claude/.credentials.json", shared_by: SharedBy::Variable("CLAUDE_SECURESTORAGE_CONFIG_DIR") },
        instructions: [".claude/CLAUDE.md", ".claude/agents", ".claude/commands", ".claude/output-styles", ".claude/rules", ".claude/skills"],
        runs_unasked: [".claude/hooks", ".claude/settings.json", ".claude/settings.local.json"],
        asks_first: [".claude", ".mcp.json"],
    }
    Codex {
        name: "codex",
        hosts: ["api.openai.com", "auth.openai.com", "chatgpt.com"],
        login_variables: ["OPENAI_API_KEY", "CODEX_API_KEY"],
        sign_in: SignIn { file: ".codex/auth.json", shared_by: SharedBy::Gateway },
        instructions: [".agents/skills", ".codex/AGENTS.md", ".codex/AGENTS.override.md", ".codex/prompts", ".codex/skills"],
        runs_unasked: [".codex/config.toml", ".codex/hooks", ".codex/rules"],
        asks_first: [".codex"],
    }
    OpenCode {
        name: "opencode",
        hosts: ["opencode.ai", "models.opencode.ai"],
        login_variables: [],
        sign_in: SignIn { file: ".local/share/opencode/auth.json", shared_by: SharedBy::Gateway },
        instructions: [".config/opencode/AGENTS.md", ".config/opencode/agent", ".config/opencode/agents", ".config/opencode/command",
            ".config/opencode/commands", ".config/opencode/skill", ".config/opencode/skills"],
        runs_unasked: [".opencode/opencode.json", ".opencode/opencode.jsonc", ".opencode/plugin", ".opencode/plugins", ".opencode/tool",
            ".opencode/tools", "opencode.json", "opencode.jsonc"],
        asks_first: [".opencode"],
    }
    Copilot {
        name: "copilot",
        hosts: ["*.githubcopilot.com", "api.github.com", "github.com"],
        login_variables: ["COPILOT_GITHUB_TOKEN"],
        sign_in: SignIn { file: ".copilot/config.json", shared_by: SharedBy::Copying(&["authTokens", "lastLoggedInUser", "loggedInUsers"]) },
        instructions: [".copilot/agents", ".copilot/copilot-instructions.md", ".copilot/instructions", ".copilot/skills"],
        runs_unasked: [".github/copilot/settings.json", ".github/copilot/settings.local.json", ".github/hooks"],
        asks_first: [".github/mcp.json", ".mcp.json"],
    }
    Gemini {
        name: "gemini",
        hosts: ["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"],
        login_variables: ["GEMINI_API_KEY"],
        sign_in: SignIn { file: ".gemini/oauth_creds.json",
            shared_by: SharedBy::Copying(&["refresh_token", "access_token", "expiry_date", "id_token", "scope", "token_type"]) },
        instructions: [".gemini/GEMINI.md", ".gemini/commands", ".gemini/skills"],
        runs_unasked: [".gemini/.env", ".gemini/hooks", ".gemini/settings.json"],
        asks_first: [".gemini"],
    }
}

/// Like [`Agent::runs_unasked`], for editors and hook runners.
pub const OTHERS_RUN_UNASKED: &[&str] = &[
    ".cursor/hooks.json",
    ".lefthook-local.yml",
    ".vscode/tasks.json",
    "lefthook-local.yml",
];

/// Like [`Agent::asks_first`], for editors, shells and other tools. It also has what runs only once a person has set it up.
pub const OTHERS_ASK_FIRST: &[&str] = &[
    ".ai-sandbox",
    ".cursor",
    ".devcontainer",
    ".devcontainer.json",
    ".envrc",
    ".husky",
    ".idea",
    ".lefthook.yml",
    ".mise.toml",
    ".pre-commit-config.yaml",
    ".vscode",
    "git-rebase-todo",
    "lefthook.yml",
    "mise.local.toml",
    "mise.toml",
];
