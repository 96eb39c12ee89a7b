//! Finds a field's values wherever a request can carry them: body, query string or GraphQL variables.

use std::collections::{BTreeMap, BTreeSet};

use super::graphql::{Input, Mutation};
use super::lookup::{Keys, Lookup, Scalar};
use super::{ApiRequest, Result};

impl ApiRequest<'_> {
    /// Every value that the server could take for a field. Null is among them if it could find none.
    pub(super) fn rest_values(&self, field: &str) -> Result<BTreeSet<Scalar>> {
        let keys: Keys = field.split('.').map(str::to_owned).collect();
        let [mut body, mut query] = [(); 2].map(|()| Lookup::of([keys.clone()]));
        self.message.read_body(&mut body)?;
        self.message.read_query(&mut query)?;
        let [mut values, query] =
            [body, query].map(|mut found| found.values.remove(&keys).unwrap_or_default());
        // A deletion has no body to speak of, so there the query string is as good.
        let query_counts = !query.is_empty() && self.message.write_methods().iter().eq(["DELETE"]);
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
        self.message.read_body(&mut given)?;
        self.message.read_query(&mut given)?;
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
