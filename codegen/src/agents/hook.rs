//! The settings that make an agent run `ai-sandbox hook` before one of GitHub's MCP tools.

use ai_sandbox_denylist::{Agent, mcp};
use serde_json::{Value, json};

/// Agents run the tool if its hook fails in any other way than with status 2, as when the program is missing.
pub(super) fn command(agent: Agent) -> String {
    format!("ai-sandbox hook {} || exit 2", agent.name())
}

/// A regex for the end of those tools' names.
pub(super) fn tool_names() -> String {
    format!("_({})$", Vec::from_iter(mcp::tools()).join("|"))
}

/// The list of hooks for one event, in the form that Claude Code, Codex and Gemini share.
pub(super) fn before_tools(agent: Agent) -> Value {
    json!([{ "matcher": format!("^mcp_.*{}", tool_names()), "hooks": [{ "type": "command", "command": command(agent) }] }])
}
