//! Helpers for the YAML files that `init` writes.

use std::io;
use std::path::PathBuf;

use ai_sandbox_support::At;
use serde_json::{Value, json};

use super::Document;
use crate::Result;

/// A YAML file. Every string is quoted that YAML 1.1 or 1.2 would take for something else, such as `yes` or a date.
pub(super) fn file(path: PathBuf, heading: &str, objects: &[Value]) -> Result<Document> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let text = serde_saphyr::to_string_multiple_with_options(objects, options);
    let text = text.map_err(io::Error::other).at("write", &path)?;
    Ok(Document::new(path, format!("{heading}{text}")))
}

/// Adds the fields that are neither null nor an empty list.
pub(super) fn merge(object: &mut Value, fields: Value) {
    let has_value = |(_, value): &(String, Value)| !value.is_null() && *value != json!([]);
    if let (Some(object), Value::Object(fields)) = (object.as_object_mut(), fields) {
        object.extend(fields.into_iter().filter(has_value));
    }
}

/// Escapes `$`, which both compose and Kubernetes would expand.
pub(super) fn escape(text: &str) -> String {
    text.replace('$', "$$")
}
