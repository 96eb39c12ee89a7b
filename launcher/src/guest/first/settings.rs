//! Adds settings to one of an agent's own files. What the file says already stays.

use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, Table};

/// A TOML text with the settings added. `None` if it has them all, or cannot be parsed.
pub(super) fn added_to_toml(text: &str, settings: &Value) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    add_to_table(document.as_table_mut(), settings);
    Some(document.to_string()).filter(|new| new != text)
}

/// Returns whether it lacked any of the settings.
pub(super) fn add_to_object(fields: &mut Map<String, Value>, settings: &Value) -> bool {
    let mut merged = Value::Object(fields.clone());
    add_to_json(&mut merged, settings);
    match merged {
        Value::Object(merged) if merged != *fields => {
            *fields = merged;
            true
        }
        _ => false,
    }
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
    use serde_json::json;

    use super::*;

    fn object(value: Value) -> Map<String, Value> {
        value.as_object().unwrap().clone()
    }

    #[test]
    fn settings_are_added_to_json_once_and_replace_nothing() {
        let (mut fields, new) = (
            object(json!({"a": [1], "b": "own"})),
            json!({"a": [2], "b": "new"}),
        );
        assert!(add_to_object(&mut fields, &new));
        assert_eq!(fields, object(json!({"a": [1, 2], "b": "own"})));
        assert!(!add_to_object(&mut fields, &new));
    }

    #[test]
    fn settings_are_added_to_toml_once_and_replace_nothing() {
        let new = json!({"check": false, "model": "new", "projects": {"/a": {"trust": "yes"}}});
        let expected = "model = 'own'\ncheck = false\n\n[projects.\"/a\"]\ntrust = \"yes\"\n";
        assert_eq!(
            added_to_toml("model = 'own'\n", &new).as_deref(),
            Some(expected)
        );
        assert_eq!(added_to_toml(expected, &new), None);
        assert_eq!(added_to_toml("[broken", &new), None);
    }

    #[test]
    fn a_key_that_the_user_has_rejected_is_not_approved_again() {
        let mut fields = object(json!({"approved": [], "rejected": ["key"]}));
        assert!(!add_to_object(&mut fields, &json!({"approved": ["key"]})));
    }
}
