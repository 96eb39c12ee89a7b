//! What an agent needs in its home to start with no question: that it may use its placeholder, and trust the folder.

use std::path::Path;

use ai_sandbox_denylist::Agent;
use ai_sandbox_gateway::access::SecretName;
use serde_json::{Value, json};

use super::Value as _;
use crate::link::messages::Seed;

/// Claude Code knows a key that the user has approved by this many of its last characters.
const KEY_ENDING: usize = 20;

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
            if let Some(key) = key {
                let ending = &key[key.len().saturating_sub(KEY_ENDING)..];
                settings["hasCompletedOnboarding"] = true.into();
                settings["customApiKeyResponses"] = json!({ "approved": [ending] });
            }
            vec![merged(".claude.json", settings)]
        }
        Agent::Codex => {
            let trust = json!({ "projects": { folder: { "trust_level": "trusted" } } });
            let mut seeds = vec![merged(".codex/config.toml", trust)];
            seeds.extend(key.map(|key| Seed::IfMissing {
                path: ".codex/auth.json".into(),
                text: json!({ "auth_mode": "apikey", "OPENAI_API_KEY": key }).to_string(),
            }));
            seeds
        }
        Agent::Gemini => {
            let mut seeds = vec![merged(
                ".gemini/trustedFolders.json",
                json!({ folder: "TRUST_FOLDER" }),
            )];
            let method = json!({ "security": { "auth": { "selectedType": "gemini-api-key" } } });
            seeds.extend(key.map(|_| merged(".gemini/settings.json", method)));
            seeds
        }
        Agent::Copilot => vec![merged(
            ".copilot/config.json",
            json!({ "trustedFolders": [folder] }),
        )],
        Agent::OpenCode => Vec::new(),
    }
}
