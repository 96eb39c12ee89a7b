//! OpenCode's configs: permissions in `opencode.json`, and the instructions and the plugin that it names.

use serde_json::{Value, json};

use super::json::{self, Change};
use super::{ConfigFile, Configs, hook};

/// Where OpenCode's config expects the output of [`Configs::instructions`].
const INSTRUCTIONS_FILE: &str = "/etc/ai-sandbox/instructions.md";
const PLUGIN_URL: &str = "file:///etc/ai-sandbox/opencode.mjs";
/// A glob that matches only the tool `bash`. As a key of its own it sorts after a project's `bash`
/// and `*`, and does not replace them.
const BASH_GLOB: &str = "bas?";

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
        let config = json!({ "permission": { BASH_GLOB: self.opencode_rules() }, "instructions": [INSTRUCTIONS_FILE], "plugin": [PLUGIN_URL] });
        format!("{config:#}\n")
    }

    /// The value of [`BASH_GLOB`] under `permission`.
    fn opencode_rules(&self) -> Value {
        self.prefixes
            .iter()
            .map(|prefix| (format!("{} *", prefix.words.join(" ")), "deny"))
            .collect()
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
    permission.extend(ours.map(|ours| (BASH_GLOB.to_owned(), ours.opencode_rules())));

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
        assert_eq!(Vec::from_iter(permission.keys()), ["*", BASH_GLOB]);
        assert_eq!(merge(&merged, Some(&ours)).unwrap(), merged);
        let left: Value = serde_json::from_str(&merge(&merged, None).unwrap()).unwrap();
        assert_eq!(
            left,
            json!({ "model": "m", "permission": { "*": "allow" }, "instructions": ["a.md"], "plugin": [] })
        );
        assert!(merge("[1]", Some(&ours)).is_err());
    }
}
