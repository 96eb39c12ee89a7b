//! Gemini CLI's configs: a policy file, and system settings with the hook and the way to the instructions.

use ai_sandbox_denylist::Agent;
use serde_json::{Value, json};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Table, value};

use super::json::{self, Change};
use super::{ConfigFile, Configs, GENERATED, OWN_SIGN_IN, Prefix, hook};

/// Gemini reads no system-wide instructions, but does read those of each folder that its settings include.
const INSTRUCTIONS_FOLDER: &str = "/etc/gemini-cli/ai-sandbox";
/// An administrator's `allow` with a higher one makes an exception.
const PRIORITY: i64 = 900;
const READING_TOOLS: [&str; 3] = ["read_file", "read_many_files", "run_shell_command"];

pub(super) const FILES: &[ConfigFile] = &[
    ConfigFile {
        name: "gemini",
        help: "For /etc/gemini-cli/policies/ai-sandbox.toml",
        path: "/etc/gemini-cli/policies/ai-sandbox.toml",
        render: policies,
        merge: None,
    },
    ConfigFile {
        name: "gemini-settings",
        help: "For /etc/gemini-cli/settings.json",
        path: "/etc/gemini-cli/settings.json",
        render: |_| format!("{:#}\n", settings()),
        merge: Some(|present, ours| json::merge(present, &settings(), Change::to(ours))),
    },
    ConfigFile {
        name: "gemini-instructions",
        help: "For /etc/gemini-cli/ai-sandbox/GEMINI.md",
        path: "/etc/gemini-cli/ai-sandbox/GEMINI.md",
        render: Configs::instructions,
        merge: None,
    },
];

fn policies(configs: &Configs) -> String {
    let rule = |Prefix { words, reason, .. }: &Prefix| {
        Table::from_iter([
            ("toolName", value("run_shell_command")),
            ("commandPrefix", value(words.join(" "))),
            ("decision", value("deny")),
            ("priority", value(PRIORITY)),
            ("denyMessage", value(reason)),
        ])
    };
    let sign_in = Table::from_iter([
        ("toolName", value(Array::from_iter(READING_TOOLS))),
        (
            "argsPattern",
            value(format!("/{}", Agent::Gemini.sign_in().file).replace('.', r"\.")),
        ),
        ("decision", value("deny")),
        ("priority", value(PRIORITY)),
        ("denyMessage", value(OWN_SIGN_IN)),
    ]);
    let mut rules = ArrayOfTables::from_iter(configs.prefixes.iter().map(rule));
    rules.push(sign_in);
    let mut file = DocumentMut::new();
    file["rule"] = rules.into();
    format!("{GENERATED}{file}")
}

fn settings() -> Value {
    json!({
        "context": { "includeDirectories": [INSTRUCTIONS_FOLDER], "loadMemoryFromIncludeDirectories": true },
        "hooks": { "BeforeTool": hook::before_tools(Agent::Gemini) },
        "hooksConfig": { "enabled": true },
    })
}
