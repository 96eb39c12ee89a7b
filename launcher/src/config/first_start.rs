//! What an agent needs in its home to start with no question: that it may use its placeholder, and trust the folder.

use std::path::Path;

use ai_sandbox_denylist::Agent;
use ai_sandbox_gateway::access::SecretName;
use serde_json::{Value, json};

use super::Value as _;
use super::sign_in::placeholder;
use crate::link::messages::Seed;

/// Claude Code knows a key that the user has approved by this many of its last characters.
const KEY_ENDING: usize = 20;
/// The editors whose key bindings Copilot offers to change, which it cannot do from a sandbox.
const EDITORS: [&str; 4] = ["cursor", "vscode", "vscode-insiders", "windsurf"];

/// `is_signed_in` says that another project has left the agent a sign-in of its own.
pub(super) fn seeds(
    agent: Agent,
    folder: &Path,
    secrets: &[SecretName],
    is_signed_in: bool,
) -> Vec<Seed> {
    let (folder, key) = (
        folder.to_owned().text(),
        placeholder(secrets, agent.login_variables()),
    );
    let merged = |path: &str, settings: Value| Seed::Settings {
        path: path.into(),
        json: settings.to_string(),
    };
    match agent {
        Agent::Claude => {
            let mut settings =
                json!({ "projects": { folder: { "hasTrustDialogAccepted": true } } });
            // The first screens are the way to sign in.
            if key.is_some() || is_signed_in {
                settings["hasCompletedOnboarding"] = true.into();
            }
            if let Some(key) = placeholder(secrets, &["ANTHROPIC_API_KEY"]) {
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
            vec![merged(".codex/config.toml", settings)]
        }
        Agent::Gemini => {
            // In an editor's terminal, Gemini offers to install an extension and to change the key bindings.
            let mut settings = json!({ "ide": { "hasSeenNudge": true } });
            let state = json!({ "terminalSetupPromptShown": true });
            if key.is_some() {
                settings["security"] = json!({ "auth": { "selectedType": "gemini-api-key" } });
            } else if is_signed_in {
                settings["security"] = json!({ "auth": { "selectedType": "oauth-personal" } });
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
