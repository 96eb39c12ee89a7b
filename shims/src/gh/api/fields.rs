//! Finds a field's values wherever `gh api` can send them: body, query string or GraphQL variables.
//!
//! A file or stdin is read only if a verdict depends on it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::graphql::{Input, Mutation};
use super::lookup::{Keys, Lookup, Scalar};
use super::{Request, Result};
use crate::input;

impl Request<'_> {
    /// Every value that the server could take for a field. Null is among them if it could find none.
    pub(super) fn rest_values(&self, field: &str) -> Result<BTreeSet<Scalar>> {
        let keys: Keys = field.split('.').map(str::to_owned).collect();
        let [mut body, mut query] = [(); 2].map(|()| Lookup::of([keys.clone()]));
        self.read_body(&mut body)?;
        self.read_query(&mut query)?;
        let [mut values, query] =
            [body, query].map(|mut found| found.values.remove(&keys).unwrap_or_default());
        // A deletion has no body to speak of, so there the query string is as good.
        let query_counts = !query.is_empty() && self.methods.iter().eq(["DELETE"]);
        if values.is_empty() && !query_counts {
            values.insert(Scalar::Null);
        }
        values.extend(query);
        Ok(values)
    }

    /// The same for a field of these mutations' inputs.
    pub(super) fn input_values(
        &self,
        mutations: &[&Mutation],
        field: &str,
    ) -> Result<BTreeSet<Scalar>> {
        let field: Vec<_> = field.split('.').collect();
        let (mut values, mut variables) = (BTreeSet::new(), BTreeMap::new());
        for mutation in mutations {
            collect(&mutation.input, &field, &mut values, &mut variables);
        }
        if variables.is_empty() {
            return Ok(values);
        }
        let mut given = Lookup::of(variables.keys().cloned());
        self.read_body(&mut given)?;
        self.read_query(&mut given)?;
        for ((default, below), given) in variables.into_values().zip(given.values.into_values()) {
            if given.is_empty() {
                collect(default, below, &mut values, &mut BTreeMap::new());
                // An object that is given without this field replaces the whole default.
                values.extend((!below.is_empty()).then_some(Scalar::Null));
            }
            values.extend(given);
        }
        Ok(values)
    }

    /// The file of `--input`. With one, gh moves the fields to the query string.
    pub(super) fn input_file(&self) -> Option<&Path> {
        self.invocation
            .value("input")
            .filter(|file| !file.is_empty())
            .map(Path::new)
    }

    fn read_body(&self, lookup: &mut Lookup) -> Result<()> {
        match self.input_file() {
            Some(file) => lookup.read_body(self.input.get_or_try_init(|| input::named(file))?),
            // Only for the bare word does gh gather the other fields under `variables`.
            None => self.read_fields(
                lookup,
                self.invocation.operand(0) == Some("graphql".as_ref()),
            ),
        }
    }

    fn read_query(&self, lookup: &mut Lookup) -> Result<()> {
        for (name, value) in &self.route()?.query {
            lookup.offer(&keys_of(name), || Ok(Scalar::Text(value.clone())))?;
        }
        match self.input_file() {
            Some(_) => self.read_fields(lookup, false),
            None => Ok(()),
        }
    }

    /// Offers each `-f` and `-F`.
    fn read_fields(&self, lookup: &mut Lookup, are_variables: bool) -> Result<()> {
        let mut stdin_is_spent = false;
        for (option, is_typed) in [("raw-field", false), ("field", true)] {
            for field in self.invocation.values(option) {
                let field = field.to_string_lossy();
                let Some((name, text)) = field.split_once('=') else {
                    continue;
                };
                let mut keys = keys_of(name);
                if are_variables
                    && !matches!(
                        keys.first().map(String::as_str),
                        Some("query" | "operationName")
                    )
                {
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

/// `a[b][]` stands for the elements of `b` in `a`.
fn keys_of(name: &str) -> Keys {
    let keys = name.split('[').map(|key| key.trim_end_matches(']'));
    keys.filter(|key| !key.is_empty())
        .map(str::to_owned)
        .collect()
}

/// The variables that a field comes from, each with its default and the keys that lead on from it.
type Variables<'a> = BTreeMap<Keys, (&'a Input, &'a [&'a str])>;

/// Follows `field` down an argument, to its literal values and its variables.
fn collect<'a>(
    input: &'a Input,
    field: &'a [&'a str],
    values: &mut BTreeSet<Scalar>,
    variables: &mut Variables<'a>,
) {
    match (input, field) {
        (Input::Variable { name, default }, _) => {
            let keys = ["variables", name].into_iter().chain(field.iter().copied());
            variables.insert(keys.map(str::to_owned).collect(), (default, field));
        }
        (Input::List(items), _) if !items.is_empty() => {
            items
                .iter()
                .for_each(|item| collect(item, field, values, variables));
        }
        (Input::Literal(value), []) => _ = values.insert(value.clone()),
        (Input::Object(fields), [key, below @ ..])
            if let Some((_, inner)) = fields.iter().find(|(name, _)| name == key) =>
        {
            collect(inner, below, values, variables);
        }
        _ => _ = values.insert(Scalar::Null),
    }
}
