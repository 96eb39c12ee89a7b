//! Claude Code's config: a drop-in file among its managed settings.

use serde_json::json;

use super::{ConfigFile, Configs};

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
        let deny: Vec<_> = self
            .prefixes
            .iter()
            .map(|prefix| format!("Bash({} *)", prefix.words.join(" ")))
            .collect();
        format!(
            "{:#}\n",
            json!({ "permissions": { "deny": deny }, "claudeMd": self.instructions })
        )
    }
}
