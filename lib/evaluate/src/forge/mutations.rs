//! The mutations of a request to GitLab's GraphQL API, each with its input spelled out.

use super::Result;
use super::fields::Fields;
use crate::github::Scalar;
use crate::github::graphql::{self, Input};
use crate::unknown::Unknown;

/// The parameters in which GitLab takes several requests, or one with files.
const WRAPPERS: [&str; 2] = ["_json", "operations"];

#[derive(Debug)]
pub(super) struct Mutation {
    pub name: String,
    pub input: Fields,
}

/// Every mutation that a request with these parameters could run.
pub(super) fn read(parameters: &Fields) -> Result<Vec<Mutation>> {
    if WRAPPERS
        .iter()
        .any(|name| parameters.below(name).next().is_some())
    {
        return Err(Unknown::Unknowable(
            "it is a batch of GraphQL requests, or has files",
        ));
    }
    let mut documents = parameters.values("query");
    let document = documents.next().unwrap_or_default();
    if documents.next().is_some() {
        return Err(Unknown::Unknowable("it has more than one GraphQL document"));
    }
    let picked = Vec::from_iter(parameters.values("operationName"));
    let mut variables = Fields::default();
    for (rest, value) in parameters.below("variables") {
        match rest.strip_prefix('.') {
            Some(name) => variables.add(name, value)?,
            None if value.trim().is_empty() => {}
            // They may come as a string of JSON.
            None => variables.read_json("", value.as_bytes())?,
        }
    }
    let mut found: Vec<Mutation> = Vec::new();
    for graphql::Mutation {
        name, input: given, ..
    } in graphql::mutations(document, &picked)?
    {
        let mut input = found
            .last()
            .map(|last| last.input.sequel())
            .unwrap_or_default();
        spell_out(&given, "", &variables, &mut input)?;
        found.push(Mutation { name, input });
    }
    Ok(found)
}

/// Adds the values of an argument to `input`. `name` is empty, or starts with a dot.
fn spell_out(given: &Input, name: &str, variables: &Fields, input: &mut Fields) -> Result<()> {
    let own_name = name.trim_start_matches('.');
    match given {
        Input::Literal(Scalar::Text(text)) => input.add(own_name, text),
        Input::Literal(Scalar::Bool(truth)) => input.add(own_name, &truth.to_string()),
        Input::Literal(Scalar::Null | Scalar::Other) => input.spend(1, 0),
        Input::List(items) => items
            .iter()
            .try_for_each(|item| spell_out(item, name, variables, input)),
        Input::Object(fields) => fields.iter().try_for_each(|(key, value)| {
            spell_out(value, &format!("{name}.{key}"), variables, input)
        }),
        Input::Variable {
            name: variable,
            default,
        } => {
            input.spend(1, variables.iter().count())?;
            for (rest, value) in variables.below(variable) {
                input.add(format!("{name}{rest}").trim_start_matches('.'), value)?;
            }
            spell_out(default, name, variables, input)
        }
    }
}
