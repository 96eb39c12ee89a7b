//! Finds a field's values wherever a request can carry them: body, query string or GraphQL variables.

use serde_json::Value;

use super::body::{descend, nest};
use super::graphql::Input;
use super::{Request, Result};

/// The values that a field may have.
pub(super) struct Found {
    pub values: Vec<Value>,
    /// False if they stand only where the server might not look.
    pub is_certain: bool,
}

impl Request<'_> {
    /// Every value that the server could take for a field, wherever in the request it stands.
    pub(super) fn rest_values(&self, field: &[&str]) -> Result<Found> {
        let name = field.first().copied().unwrap_or_default();
        let (mut body, mut query) = (self.body.of_input(name)?, self.query_values(name)?);
        let fields = self.body.of_fields(name)?;
        if self.body.comes_from_input() {
            query.extend(fields);
        } else {
            body.extend(fields);
        }
        let below = |values: &[Value]| {
            field
                .iter()
                .skip(1)
                .fold(values.iter().collect(), |values, key| descend(values, key))
                .into_iter()
                .cloned()
                .collect()
        };
        let (body, query): (Vec<_>, Vec<_>) = (below(&body), below(&query));
        // A deletion has no body to speak of, so there the query string is as good.
        let is_certain = !body.is_empty() || self.write_methods() == ["DELETE"];
        Ok(Found {
            values: [body, query].concat(),
            is_certain,
        })
    }

    fn query_values(&self, name: &str) -> Result<Vec<Value>> {
        let named = self.route()?.query.iter().filter_map(|(key, value)| {
            let mut keys = key.split('[').map(|key| key.trim_end_matches(']'));
            (keys.next() == Some(name)).then(|| nest(keys.collect(), value.as_str().into()))
        });
        named.collect()
    }

    pub(super) fn input_values(&self, input: &Input, field: &[&str]) -> Result<Found> {
        let mut values = Vec::new();
        let mut pending = vec![(input, field)];
        while let Some((input, field)) = pending.pop() {
            match (input, field) {
                (Input::Literal(value), []) => values.push(value.clone()),
                (Input::List(items), _) => pending.extend(items.iter().map(|item| (item, field))),
                (Input::Object(fields), [key, rest @ ..]) => {
                    pending.extend(fields.get(*key).map(|below| (below, rest)))
                }
                (Input::Variable { name, default }, _) => {
                    let given = self.variable(name)?;
                    pending.extend(
                        default
                            .as_deref()
                            .filter(|_| given.is_empty())
                            .map(|default| (default, field)),
                    );
                    values.extend(
                        field
                            .iter()
                            .fold(given.iter().collect(), |values, key| descend(values, key))
                            .into_iter()
                            .cloned(),
                    );
                }
                _ => {}
            }
        }
        Ok(Found {
            values,
            is_certain: true,
        })
    }

    /// Only for the bare word `graphql` does gh gather the other fields under `variables`.
    fn variable(&self, name: &str) -> Result<Vec<Value>> {
        if self.invocation.operand(0) == Some("graphql".as_ref()) && !self.body.comes_from_input() {
            return Ok([
                self.body.of_fields(name)?,
                descend(self.query_values("variables")?.iter().collect(), name)
                    .into_iter()
                    .cloned()
                    .collect(),
            ]
            .concat());
        }
        // The variables may also come as a string of JSON.
        let decode = |value: Value| {
            value
                .as_str()
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or(value)
        };
        let variables: Vec<Value> = self
            .rest_values(&["variables"])?
            .values
            .into_iter()
            .map(decode)
            .collect();
        Ok(descend(variables.iter().collect(), name)
            .into_iter()
            .cloned()
            .collect())
    }
}
