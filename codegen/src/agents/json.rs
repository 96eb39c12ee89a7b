//! Adds our settings to a JSON file that may have the operator's too.

use serde_json::{Map, Value};

/// The agents allow comments and trailing commas.
pub(super) fn parse(present: &str) -> Result<Map<String, Value>, String> {
    let present = Some(present)
        .filter(|text| !text.trim().is_empty())
        .unwrap_or("{}");
    json5::from_str(present).map_err(|error| error.to_string())
}

/// With `is_wanted`, adds `ours`. Otherwise it removes our items from the lists, and leaves plain values as they are.
pub(super) fn merge(present: &str, ours: &Value, is_wanted: bool) -> Result<String, String> {
    let mut file = Value::Object(parse(present)?);
    merge_value(&mut file, "the file", ours, is_wanted)?;
    Ok(format!("{file:#}\n"))
}

fn merge_value(
    theirs: &mut Value,
    name: &str,
    ours: &Value,
    is_wanted: bool,
) -> Result<(), String> {
    match (theirs, ours) {
        (Value::Object(theirs), Value::Object(ours)) => {
            for (key, ours) in ours {
                match theirs.get_mut(key) {
                    Some(theirs) => merge_value(theirs, key, ours, is_wanted)?,
                    None => theirs.extend(is_wanted.then(|| (key.clone(), ours.clone()))),
                }
            }
        }
        (Value::Array(theirs), Value::Array(ours)) => {
            // The hook of an earlier version has another list of tools.
            theirs.retain(|item| {
                !ours.contains(item) && !item.to_string().contains("\"ai-sandbox hook ")
            });
            theirs.extend(ours.iter().filter(|_| is_wanted).cloned());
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
        let merged = merge(&format!("// note\r\n{theirs}"), &ours, true).unwrap();
        assert_eq!(
            parse(&merged).unwrap()["hooks"]["Before"]
                .as_array()
                .unwrap()
                .len(),
            2
        );
        assert_eq!(merge(&merged, &ours, true).unwrap(), merged);
        assert_eq!(
            merge(&merged, &ours, false).unwrap(),
            format!("{theirs:#}\n")
        );
        assert_eq!(
            merge(r#"{"hooks": 1}"#, &ours, true).unwrap_err(),
            "`hooks` is not an object"
        );
    }
}
