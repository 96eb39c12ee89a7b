//! What an agent needs in its home to start with no question: that it may use its placeholder, and trust the folder.

use std::path::Path;

use ai_sandbox_denylist::Agent;
use ai_sandbox_gateway::access::SecretName;
use serde_json::{Value, json};

use super::Value as _;
use crate::link::messages::Seed;

/// Claude Code knows a key that the user has approved by this many of its last characters.
const KEY_ENDING: usize = 20;
/// The editors whose key bindings Copilot offers to change, which it cannot do from a sandbox.
const EDITORS: [&str; 4] = ["cursor", "vscode", "vscode-insiders", "windsurf"];

pub(super) fn seeds(agent: Agent, folder: &Path, secrets: &[SecretName]) -> Vec<Seed> {
    let placeholder = |names: &[&str]| {
        let mut exported = secrets.iter().filter(|secret| secret.is_exported);
        exported
            .find(|secret| names.contains(&&*secret.name))
            .map(SecretName::placeholder)
    };
    let (folder, key) = (
        folder.to_owned().text(),
        placeholder(agent.login_variables()),
    );
    let merged = |path: &str, settings: Value| Seed::Settings {
        path: path.into(),
        json: settings.to_string(),
    };
    match agent {
        Agent::Claude => {
            let mut settings =
                json!({ "projects": { folder: { "hasTrustDialogAccepted": true } } });
            // Without a key, the first screens are the way to sign in.
            if key.is_some() {
                settings["hasCompletedOnboarding"] = true.into();
            }
            if let Some(key) = placeholder(&["ANTHROPIC_API_KEY"]) {
                let ending = &key[key.len().saturating_sub(KEY_ENDING)..];
                settings["customApiKeyResponses"] = json!({ "approved": [ending] });
            }
            // This drops the warning that `--dangerously-skip-permissions` belongs in a sandbox. It turns no mode on.
            let no_warning = json!({ "skipDangerousModePermissionPrompt": true });
            vec![
                merged(".claude.json", settings),
                merged(".claude/settings.json", no_warning),
            ]
        }
        Agent::Codex => {
            // Once Codex knows of a newer release, it starts with an offer to install that.
            let settings = json!({
                "check_for_update_on_startup": false,
                "projects": { folder: { "trust_level": "trusted" } },
            });
            let mut seeds = vec![merged(".codex/config.toml", settings)];
            seeds.extend(key.map(|key| Seed::IfMissing {
                path: ".codex/auth.json".into(),
                text: json!({ "auth_mode": "apikey", "OPENAI_API_KEY": key }).to_string(),
            }));
            seeds
        }
        Agent::Gemini => {
            // In an editor's terminal, Gemini offers to install an extension and to change the key bindings.
            let mut settings = json!({ "ide": { "hasSeenNudge": true } });
            let state = json!({ "terminalSetupPromptShown": true });
            if key.is_some() {
                settings["security"] = json!({ "auth": { "selectedType": "gemini-api-key" } });
            }
            let trust = json!({ folder: "TRUST_FOLDER" });
            vec![
                merged(".gemini/settings.json", settings),
                merged(".gemini/state.json", state),
                merged(".gemini/trustedFolders.json", trust),
            ]
        }
        Agent::Copilot => vec![merged(
            ".copilot/config.json",
            json!({ "askedSetupTerminals": EDITORS, "trustedFolders": [folder] }),
        )],
        Agent::OpenCode => Vec::new(),
    }
}
