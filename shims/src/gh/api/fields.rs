//! Reads the fields that `-f` and `-F` give.

use std::path::Path;

use ai_sandbox_evaluate::github::{Lookup, Scalar, keys_of};

use super::{ApiCall, Result};
use crate::input;

impl ApiCall<'_> {
    /// Offers the value of each `-f` and `-F` to `lookup`.
    pub(super) fn read_fields(&self, lookup: &mut Lookup) -> Result<()> {
        // Only in a body, and only for the bare word, does gh gather the other fields under `variables`.
        let are_variables =
            self.input_file().is_none() && self.invocation.operand(0) == Some("graphql".as_ref());
        let mut stdin_is_spent = false;
        for (option, is_typed) in [("raw-field", false), ("field", true)] {
            for field in self.invocation.values(option) {
                let field = field.to_string_lossy();
                let Some((name, text)) = field.split_once('=') else {
                    continue;
                };
                let mut keys = keys_of(name);
                let first = keys.first().map(String::as_str);
                if are_variables && !matches!(first, Some("query" | "operationName")) {
                    keys.insert(0, "variables".to_owned());
                }
                let reads_stdin = is_typed && text == "@-";
                lookup.offer(&keys, || match text {
                    _ if reads_stdin && stdin_is_spent => Ok(Scalar::Text(String::new())),
                    _ if is_typed => self.typed(text),
                    _ => Ok(Scalar::Text(text.to_owned())),
                })?;
                stdin_is_spent |= reads_stdin;
            }
        }
        Ok(())
    }

    fn typed(&self, text: &str) -> Result<Scalar> {
        Ok(match (text, text.strip_prefix('@')) {
            (_, Some(file)) => {
                Scalar::Text(String::from_utf8_lossy(&input::named(Path::new(file))?).into_owned())
            }
            ("true" | "false", _) => Scalar::Bool(text == "true"),
            ("null", _) => Scalar::Null,
            _ => Scalar::Text(self.fill_branch(text)?),
        })
    }
}
