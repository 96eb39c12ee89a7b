//! OpenCode's configs: permissions in `opencode.json`, and the instructions and the plugin that it names.

use ai_sandbox_denylist::Agent;
use serde_json::{Map, Value, json};

use super::json::{self, Change};
use super::{ConfigFile, Configs, Prefix, hook};

/// Where OpenCode's config expects the output of [`Configs::instructions`].
const INSTRUCTIONS_FILE: &str = "/etc/ai-sandbox/instructions.md";
const PLUGIN_URL: &str = "file:///etc/ai-sandbox/opencode.mjs";
/// A glob that matches only the tool `bash`. As a key of its own it sorts after a project's `bash`
/// and `*`, and does not replace them.
const BASH_GLOB: &str = "bas?";
/// The same, for the tool `read`.
const READ_GLOB: &str = "rea?";

pub(super) const FILES: &[ConfigFile] = &[
    ConfigFile {
        name: "opencode",
        help: "For /etc/opencode/opencode.json",
        path: "/etc/opencode/opencode.json",
        render: Configs::opencode,
        merge: Some(merge),
    },
    ConfigFile {
        name: "instructions",
        help: "For /etc/ai-sandbox/instructions.md, or any AGENTS.md",
        path: INSTRUCTIONS_FILE,
        render: Configs::instructions,
        merge: None,
    },
    ConfigFile {
        name: "opencode-plugin",
        help: "For /etc/ai-sandbox/opencode.mjs",
        path: "/etc/ai-sandbox/opencode.mjs",
        render: |_| include_str!("opencode.mjs").replace("TOOL_NAMES", &hook::tool_names()),
        merge: None,
    },
];

impl Configs {
    /// An `opencode.json`.
    pub fn opencode(&self) -> String {
        let config = json!({ "permission": self.opencode_permissions(), "instructions": [INSTRUCTIONS_FILE], "plugin": [PLUGIN_URL] });
        format!("{config:#}\n")
    }

    /// Our keys under `permission`.
    fn opencode_permissions(&self) -> Map<String, Value> {
        let rule = |prefix: &Prefix| (format!("{} *", prefix.words.join(" ")), "deny");
        let sign_in = format!("*{}", Agent::OpenCode.sign_in().file);
        Map::from_iter([
            (READ_GLOB.to_owned(), json!({ sign_in: "deny" })),
            (
                BASH_GLOB.to_owned(),
                self.prefixes.iter().map(rule).collect(),
            ),
        ])
    }
}

fn merge(present: &str, ours: Option<&Configs>) -> Result<String, String> {
    let mut config = json::parse(present)?;
    let permission = config.entry("permission").or_insert(json!({}));
    if permission.is_string() {
        *permission = json!({ "*": permission });
    }
    let permission = permission
        .as_object_mut()
        .ok_or("`permission` is not an object")?;
    // The last key wins, so ours goes to the end.
    permission.shift_remove(BASH_GLOB);
    permission.shift_remove(READ_GLOB);
    permission.extend(ours.map(Configs::opencode_permissions).unwrap_or_default());

    let lists = json!({ "instructions": [INSTRUCTIONS_FILE], "plugin": [PLUGIN_URL] });
    json::merge(&Value::Object(config).to_string(), &lists, Change::to(ours))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_keeps_every_setting_and_puts_ours_last() {
        let ours = Configs::example();
        let merged = merge(
            r#"{ /* ours */ "model": "m", "permission": "allow", "instructions": ["a.md"], }"#,
            Some(&ours),
        )
        .unwrap();
        let config: Value = serde_json::from_str(&merged).unwrap();
        let permission = config["permission"].as_object().unwrap();
        assert_eq!(
            Vec::from_iter(permission.keys()),
            ["*", READ_GLOB, BASH_GLOB]
        );
        assert_eq!(merge(&merged, Some(&ours)).unwrap(), merged);
        let left: Value = serde_json::from_str(&merge(&merged, None).unwrap()).unwrap();
        assert_eq!(
            left,
            json!({ "model": "m", "permission": { "*": "allow" }, "instructions": ["a.md"], "plugin": [] })
        );
        assert!(merge("[1]", Some(&ours)).is_err());
    }
}
