//! Copilot CLI's config: a drop-in with hooks.
//!
//! It has no deny list. With one, Copilot asks about every other command even under `--yolo`, unless a second list allows
//! them all for everyone. The hook refuses the same prefixes.

use ai_sandbox_denylist::Agent;
use serde_json::json;

use super::{ConfigFile, Configs, hook};

pub(super) const FILES: &[ConfigFile] = &[ConfigFile {
    name: "copilot",
    help: "For /etc/github-copilot/policy.d/ai-sandbox.json",
    path: "/etc/github-copilot/policy.d/ai-sandbox.json",
    render,
    merge: None,
}];

fn render(_: &Configs) -> String {
    let hooks = json!([{ "type": "command", "bash": hook::command(Agent::Copilot) }]);
    let config = json!({ "version": 1, "hooks": { "SessionStart": hooks, "PreToolUse": hooks } });
    format!("{config:#}\n")
}
