//! Claude Code's config: a drop-in file among its managed settings.

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::known::SIGN_INS;
use serde_json::json;

use super::{ConfigFile, Configs, Prefix, hook};

pub(super) const FILES: &[ConfigFile] = &[ConfigFile {
    name: "claude",
    help: "For /etc/claude-code/managed-settings.d/ai-sandbox.json, or `claude --settings`",
    path: "/etc/claude-code/managed-settings.d/ai-sandbox.json",
    render: Configs::claude,
    merge: None,
}];

impl Configs {
    /// A managed settings drop-in.
    pub fn claude(&self) -> String {
        let rule = |prefix: &Prefix| format!("Bash({} *)", prefix.words.join(" "));
        let mut deny = vec![
            format!("Read(~/{})", Agent::Claude.sign_in().file),
            format!("Read(/{SIGN_INS}/**)"),
        ];
        deny.extend(self.prefixes.iter().map(rule));
        let hooks = json!({ "PreToolUse": hook::before_tools(Agent::Claude) });
        let settings = json!({ "permissions": { "deny": deny }, "hooks": hooks, "claudeMd": self.instructions });
        format!("{settings:#}\n")
    }
}
