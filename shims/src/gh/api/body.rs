//! The values that `gh api` would send. Each is read only if a verdict depends on it.

use std::path::Path;

use once_cell::unsync::OnceCell;
use serde_json::{Value, json};

use super::Placeholders;
use crate::input;
use crate::invocation::Invocation;
use crate::judge::Doubt;

/// How deep a field's name may nest, as in `a[b][c]`.
const MAX_NESTING: usize = 32;

pub(super) struct Body<'a> {
    invocation: &'a Invocation,
    placeholders: Placeholders<'a>,
    input: OnceCell<Value>,
}

impl<'a> Body<'a> {
    pub fn new(invocation: &'a Invocation, placeholders: Placeholders<'a>) -> Self {
        Self {
            invocation,
            placeholders,
            input: OnceCell::new(),
        }
    }

    /// With `--input`, gh moves the fields to the query string.
    pub fn comes_from_input(&self) -> bool {
        self.invocation
            .value("input")
            .is_some_and(|file| !file.is_empty())
    }

    /// The value of `name` in the JSON from `--input`.
    pub fn of_input(&self, name: &str) -> Result<Vec<Value>, Doubt> {
        let Some(file) = self
            .invocation
            .value("input")
            .filter(|_| self.comes_from_input())
        else {
            return Ok(Vec::new());
        };
        let parse = || match input::named(Path::new(file))?.trim_ascii() {
            b"" => Ok(Value::Null),
            text => serde_json::from_slice(text).map_err(|error| Doubt::Malformed {
                what: "its JSON body",
                why: error.to_string(),
            }),
        };
        Ok(descend(vec![self.input.get_or_try_init(parse)?], name)
            .into_iter()
            .cloned()
            .collect())
    }

    /// The value of each `-f` or `-F` called `name`; `name[a]=b` gives `{"a": "b"}`.
    pub fn of_fields(&self, name: &str) -> Result<Vec<Value>, Doubt> {
        let mut values = Vec::new();
        let mut stdin_is_spent = false;
        for (option, is_typed) in [("raw-field", false), ("field", true)] {
            for field in self
                .invocation
                .values(option)
                .map(|field| field.to_string_lossy())
            {
                let Some((key, text)) = field.split_once('=') else {
                    continue;
                };
                let reads_stdin = is_typed && text == "@-";
                let mut keys = key.split('[').map(|key| key.trim_end_matches(']'));
                if keys.next() == Some(name) {
                    let value = match text {
                        _ if reads_stdin && stdin_is_spent => json!(""),
                        _ if is_typed => self.typed(text)?,
                        _ => json!(text),
                    };
                    values.push(nest(keys.collect(), value)?);
                }
                stdin_is_spent |= reads_stdin;
            }
        }
        Ok(values)
    }

    fn typed(&self, text: &str) -> Result<Value, Doubt> {
        Ok(match (text, text.strip_prefix('@')) {
            (_, Some(file)) => json!(String::from_utf8_lossy(&input::named(Path::new(file))?)),
            ("true" | "false", _) => json!(text == "true"),
            ("null", _) => Value::Null,
            _ => json!(self.placeholders.fill(text)?),
        })
    }
}

/// A list is left out: wherever there is one, any element counts.
pub(super) fn nest(keys: Vec<&str>, value: Value) -> Result<Value, Doubt> {
    if keys.len() > MAX_NESTING {
        return Err(Doubt::TooDeep {
            what: "its fields",
            limit: MAX_NESTING,
        });
    }
    Ok(keys
        .into_iter()
        .rev()
        .filter(|key| !key.is_empty())
        .fold(value, |value, key| json!({ key: value })))
}

/// The values of `key` in each object, looking into lists.
pub(super) fn descend<'v>(values: Vec<&'v Value>, key: &str) -> Vec<&'v Value> {
    elements(values)
        .into_iter()
        .filter_map(|value| value.get(key))
        .collect()
}

pub(super) fn elements(mut pending: Vec<&Value>) -> Vec<&Value> {
    let mut flat = Vec::new();
    while let Some(value) = pending.pop() {
        match value.as_array() {
            Some(list) => pending.extend(list),
            None => flat.push(value),
        }
    }
    flat
}
