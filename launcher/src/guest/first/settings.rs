//! Adds settings to one of an agent's own files. What the file says already stays.

use std::path::Path;

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table};

/// The file's text with the settings added. `None` if it has them all, or is in a form that might be spoiled.
pub(super) fn added(path: &Path, text: &str, json: &str) -> Option<String> {
    let settings: Value = serde_json::from_str(json).ok()?;
    if path.extension().is_some_and(|ending| ending == "toml") {
        let mut document: DocumentMut = text.parse().ok()?;
        add_to_table(document.as_table_mut(), &settings);
        return Some(document.to_string()).filter(|new| new != text);
    }
    // Copilot starts its file with comments.
    let (comments, lines): (Vec<_>, Vec<_>) = text
        .split_inclusive('\n')
        .partition(|line| line.starts_with("//"));
    let present = match lines.concat().trim() {
        "" => Value::Null,
        json => serde_json::from_str(json).ok()?,
    };
    let mut merged = present.clone();
    add_to_json(&mut merged, &settings);
    (merged != present).then(|| format!("{}{merged:#}\n", comments.concat()))
}

fn add_to_json(present: &mut Value, new: &Value) {
    match (present, new) {
        (Value::Object(present), Value::Object(new)) => {
            for (key, value) in new {
                // The user may have moved an item to another list, as from `approved` to `rejected`.
                let mut lists = present.values().filter_map(Value::as_array);
                let items = value.as_array();
                if items
                    .is_some_and(|items| lists.any(|list| items.iter().all(|it| list.contains(it))))
                {
                    continue;
                }
                add_to_json(present.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(present), Value::Array(new)) => {
            present.extend(Vec::from_iter(
                new.iter().filter(|it| !present.contains(it)).cloned(),
            ));
        }
        (present @ (Value::Null | Value::Bool(false)), _) => *present = new.clone(),
        _ => {}
    }
}

fn add_to_table(table: &mut Table, new: &Value) {
    for (key, value) in new.as_object().into_iter().flatten() {
        if let Some(text) = value.as_str() {
            table.entry(key).or_insert(toml_edit::value(text));
        } else if let Some(is_on) = value.as_bool() {
            table.entry(key).or_insert(toml_edit::value(is_on));
        } else if let Item::Table(inner) = table.entry(key).or_insert(toml_edit::table()) {
            inner.set_implicit(true);
            add_to_table(inner, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_added_once_and_replace_nothing() {
        for (name, text, json, expected) in [
            (
                "a.json",
                "// Own\n{\"a\": [1], \"b\": \"own\"}",
                r#"{"a": [2], "b": "new"}"#,
                "// Own\n{\n  \"a\": [\n    1,\n    2\n  ],\n  \"b\": \"own\"\n}\n",
            ),
            (
                "a.toml",
                "model = 'own'\n",
                r#"{"check": false, "projects": {"/a": {"trust": "yes"}}}"#,
                "model = 'own'\ncheck = false\n\n[projects.\"/a\"]\ntrust = \"yes\"\n",
            ),
        ] {
            assert_eq!(added(name.as_ref(), text, json).as_deref(), Some(expected));
            assert_eq!(added(name.as_ref(), expected, json), None);
        }
        assert_eq!(added("a.json".as_ref(), "{ broken", "{}"), None);
    }

    #[test]
    fn a_key_that_the_user_has_rejected_is_not_approved_again() {
        let text = r#"{"approved": [], "rejected": ["key"]}"#;
        let json = r#"{"approved": ["key"]}"#;
        assert_eq!(added("a.json".as_ref(), text, json), None);
    }
}
