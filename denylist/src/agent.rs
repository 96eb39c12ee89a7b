//! The table of the coding agents that ai-sandbox can configure and launch.

/// Declares [`Agent`] from one table, so that no list of agents can miss an entry.
macro_rules! agents {
    ($($agent:ident { name: $name:literal, hosts: $hosts:expr, login_variables: $variables:expr, })+) => {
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

            /// The environment variables that the agent can log in with.
            pub fn login_variables(self) -> &'static [&'static str] {
                match self { $(Self::$agent => &$variables),+ }
            }
        }
    };
}

agents! {
    Claude {
        name: "claude",
        hosts: ["api.anthropic.com", "claude.ai", "claude.com", "platform.claude.com"],
        login_variables: ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"],
    }
    Codex {
        name: "codex",
        hosts: ["api.openai.com", "auth.openai.com", "chatgpt.com"],
        login_variables: ["OPENAI_API_KEY", "CODEX_API_KEY"],
    }
    OpenCode {
        name: "opencode",
        hosts: ["opencode.ai", "models.opencode.ai"],
        login_variables: [],
    }
    Copilot {
        name: "copilot",
        hosts: ["*.githubcopilot.com", "api.github.com", "github.com"],
        login_variables: ["COPILOT_GITHUB_TOKEN"],
    }
    Gemini {
        name: "gemini",
        hosts: ["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"],
        login_variables: ["GEMINI_API_KEY"],
    }
}
