//! Helpers for the YAML files that `init` writes.

use std::io;
use std::path::Path;

use ai_sandbox_support::At;
use serde_json::{Value, json};

use crate::Result;

/// Quotes every string that YAML 1.1 or 1.2 would take for something else, such as `yes` or a date.
pub(crate) fn render(documents: &[Value], folder: &Path) -> Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let text = serde_saphyr::to_string_multiple_with_options(documents, options);
    Ok(text.map_err(io::Error::other).at("write in", folder)?)
}

/// Adds the fields that are neither null nor an empty list.
pub(crate) fn merge(object: &mut Value, fields: Value) {
    let has_value = |(_, value): &(String, Value)| !value.is_null() && *value != json!([]);
    if let (Some(object), Value::Object(fields)) = (object.as_object_mut(), fields) {
        object.extend(fields.into_iter().filter(has_value));
    }
}

/// Escapes `$`, which both compose and Kubernetes would expand.
pub(crate) fn escape(text: &str) -> String {
    text.replace('$', "$$")
}
