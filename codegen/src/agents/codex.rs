//! Codex's configs: a rules file, a hook, and instructions in `requirements.toml`.

use std::str::FromStr;

use ai_sandbox_denylist::Agent;
use serde_json::{Value, json};
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, value};

use super::json::{self, Change};
use super::{ConfigFile, Configs, GENERATED, Prefix, hook};

const INSTRUCTIONS_KEY: &str = "additional_developer_instructions";
/// The markers around our part of the instructions.
const BEGIN: &str = "<!-- ai-sandbox -->\n";
const END: &str = "<!-- /ai-sandbox -->\n";

pub(super) const FILES: &[ConfigFile] = &[
    ConfigFile {
        name: "codex",
        help: "For /etc/codex/requirements.toml",
        path: "/etc/codex/requirements.toml",
        render: Configs::codex,
        merge: Some(merge),
    },
    ConfigFile {
        name: "codex-rules",
        help: "The same rules for ~/.codex/rules/ai-sandbox.rules, without the instructions",
        path: "/etc/codex/rules/ai-sandbox.rules",
        render: Configs::codex_rules,
        merge: None,
    },
    ConfigFile {
        name: "codex-hooks",
        help: "For /etc/codex/hooks.json",
        path: "/etc/codex/hooks.json",
        render: |_| format!("{:#}\n", hooks()),
        merge: Some(|present, ours| json::merge(present, &hooks(), Change::to(ours))),
    },
];

fn hooks() -> Value {
    json!({ "hooks": { "PreToolUse": hook::before_tools(Agent::Codex) } })
}

impl Configs {
    /// A `requirements.toml`.
    pub fn codex(&self) -> String {
        let rule = |Prefix { words, reason, .. }: &Prefix| {
            let token = |word| InlineTable::from_iter([("token", word)]);
            Table::from_iter([
                ("pattern", value(Array::from_iter(words.iter().map(token)))),
                ("decision", value("forbidden")),
                ("justification", value(reason)),
            ])
        };
        let mut file = DocumentMut::new();
        file[INSTRUCTIONS_KEY] = value(&self.instructions);
        // Codex fails to start on an empty list of rules. An implicit table is not written if it is empty.
        let mut rules = Table::new();
        rules.set_implicit(true);
        rules["prefix_rules"] = ArrayOfTables::from_iter(self.prefixes.iter().map(rule)).into();
        file["rules"] = rules.into();
        format!("{GENERATED}{file}")
    }

    /// A `.rules` file. Starlark reads a JSON string that has no control characters.
    fn codex_rules(&self) -> String {
        let rule = |Prefix { words, reason, .. }: &Prefix| {
            let (words, reason) = (json!(words), json!(reason));
            format!(
                "prefix_rule(pattern={words}, decision=\"forbidden\", justification={reason})\n"
            )
        };
        GENERATED.to_owned() + &self.prefixes.iter().map(rule).collect::<String>()
    }
}

/// Edits our part of the instructions, and keeps every other setting and comment.
fn merge(present: &str, ours: Option<&Configs>) -> Result<String, String> {
    let mut file = DocumentMut::from_str(present).map_err(|error| error.message().to_owned())?;
    let mut text = match file.get(INSTRUCTIONS_KEY).map(Item::as_str) {
        None => String::new(),
        Some(Some(theirs)) => theirs.to_owned(),
        Some(None) => return Err(format!("{INSTRUCTIONS_KEY} is not a string")),
    };
    if let Some((start, end)) = text.find(BEGIN).zip(text.find(END))
        && start < end
    {
        text.replace_range(start..end + END.len(), "");
    }
    if let Some(ours) = ours {
        text.insert_str(0, &format!("{BEGIN}{}{END}", ours.instructions));
    }
    if text.is_empty() {
        return Ok(remove_instructions(file));
    }
    if let Some(old) = file.get_mut(INSTRUCTIONS_KEY).and_then(Item::as_value_mut) {
        let comments = old.decor().clone();
        *old = text.into();
        *old.decor_mut() = comments;
    } else {
        file[INSTRUCTIONS_KEY] = value(text);
        file.sort_values_by(|a, _, b, _| (a != INSTRUCTIONS_KEY).cmp(&(b != INSTRUCTIONS_KEY)));
    }
    Ok(file.to_string())
}

/// The file without the instructions. Comments around them move to the top, so that they are not lost.
fn remove_instructions(mut file: DocumentMut) -> String {
    let Some((key, old)) = file.remove_entry(INSTRUCTIONS_KEY) else {
        return file.to_string();
    };
    let around = [
        key.leaf_decor().prefix(),
        old.as_value().and_then(|old| old.decor().suffix()),
    ];
    let comments: String = around.into_iter().filter_map(|raw| raw?.as_str()).collect();
    format!("{comments}\n{file}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_keeps_every_setting_and_comment() {
        let ours = Configs::example();
        for theirs in [
            "# ours\nallow_login_shell = false\n[features]\nhooks = true\n",
            "a = 1\nadditional_developer_instructions = \"Be brief.\" # why\n",
        ] {
            let merged = merge(theirs, Some(&ours)).unwrap();
            let table: toml::Table = merged.parse().unwrap();
            let instructions = table[INSTRUCTIONS_KEY].as_str().unwrap();
            assert!(instructions.contains("ai-sandbox: blocked:"));
            assert_eq!(merge(&merged, Some(&ours)).unwrap(), merged);
            assert_eq!(merge(&merged, None).unwrap().trim_start(), theirs);
        }
        let annotated = format!("# note\n{}", merge("a = 1\n", Some(&ours)).unwrap());
        assert_eq!(merge(&annotated, None).unwrap(), "# note\n\na = 1\n");
    }
}
