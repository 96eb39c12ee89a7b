//! Adds our settings to a JSON file that may have the operator's too.

use serde_json::{Map, Value};

use super::Configs;

/// The agents allow comments and trailing commas.
pub(super) fn parse(present: &str) -> Result<Map<String, Value>, String> {
    if present.trim().is_empty() {
        return Ok(Map::new());
    }
    json5::from_str(present).map_err(|error| error.to_string())
}

/// What a merge does with our settings. Removing takes our items out of the lists, and leaves plain values as they are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Add,
    Remove,
}

impl Change {
    pub(super) fn to(ours: Option<&Configs>) -> Self {
        ours.map_or(Self::Remove, |_| Self::Add)
    }
}

pub(super) fn merge(present: &str, ours: &Value, change: Change) -> Result<String, String> {
    let mut file = Value::Object(parse(present)?);
    merge_value(&mut file, "the file", ours, change)?;
    Ok(format!("{file:#}\n"))
}

fn merge_value(theirs: &mut Value, name: &str, ours: &Value, change: Change) -> Result<(), String> {
    match (theirs, ours) {
        (Value::Object(theirs), Value::Object(ours)) => {
            for (key, ours) in ours {
                match theirs.get_mut(key) {
                    Some(theirs) => merge_value(theirs, key, ours, change)?,
                    None if change == Change::Add => _ = theirs.insert(key.clone(), ours.clone()),
                    None => {}
                }
            }
        }
        (Value::Array(theirs), Value::Array(ours)) => {
            // The hook of an earlier version has another list of tools.
            theirs.retain(|item| {
                !ours.contains(item) && !item.to_string().contains("\"ai-sandbox hook ")
            });
            if change == Change::Add {
                theirs.extend(ours.iter().cloned());
            }
        }
        (_, Value::Object(_)) => return Err(format!("`{name}` is not an object")),
        (_, Value::Array(_)) => return Err(format!("`{name}` is not a list")),
        // The operator's own choice stands.
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_keeps_their_settings_and_can_be_undone() {
        let ours =
            json!({ "hooks": { "Before": [{ "command": "ai-sandbox hook gemini" }] }, "on": true });
        let theirs = json!({ "hooks": { "Before": [{ "command": "theirs" }] }, "on": false });
        let merged = merge(&format!("// note\r\n{theirs}"), &ours, Change::Add).unwrap();
        let hooks = &parse(&merged).unwrap()["hooks"]["Before"];
        assert_eq!(hooks.as_array().unwrap().len(), 2);
        assert_eq!(merge(&merged, &ours, Change::Add).unwrap(), merged);
        assert_eq!(
            merge(&merged, &ours, Change::Remove).unwrap(),
            format!("{theirs:#}\n")
        );
        assert_eq!(
            merge(r#"{"hooks": 1}"#, &ours, Change::Add).unwrap_err(),
            "`hooks` is not an object"
        );
    }
}
