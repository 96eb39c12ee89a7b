//! Finds the mutations that a GraphQL request would run.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use graphql_parser::query::{self, Definition, OperationDefinition, Selection, Value};

use crate::judge::Doubt;

/// In bytes. Long text belongs in variables, which may be far larger.
const MAX_DOCUMENT: usize = 1 << 20;
const MAX_MUTATIONS: usize = 1000;

#[derive(Debug)]
pub struct Mutation {
    pub name: String,
    pub(super) input: Input,
}

/// An argument, with its variables not yet looked up.
#[derive(Debug)]
pub(super) enum Input {
    Literal(serde_json::Value),
    List(Vec<Input>),
    Object(BTreeMap<String, Input>),
    Variable {
        name: String,
        default: Option<Rc<Input>>,
    },
}

/// The top-level fields of the mutation that one of `operation_names` picks or, if none does, of every mutation.
pub(crate) fn mutations(document: &str, operation_names: &[&str]) -> Result<Vec<Mutation>, Doubt> {
    // A keyword has no other spelling, so most reads need no parsing.
    if !document.contains("mutation") {
        return Ok(Vec::new());
    }
    let malformed = |why: String| Doubt::Malformed {
        what: "its GraphQL",
        why,
    };
    if document.len() > MAX_DOCUMENT {
        return Err(malformed("it is over 1 MiB".to_owned()));
    }
    let parsed = query::parse_query::<&str>(document).map_err(|error| {
        malformed(
            error
                .to_string()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
        )
    })?;
    let (mut fragments, mut operations, mut names) =
        (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
    for definition in &parsed.definitions {
        match definition {
            Definition::Fragment(fragment) => fragments
                .entry(fragment.name)
                .or_default()
                .push(&fragment.selection_set),
            Definition::Operation(OperationDefinition::Mutation(mutation)) => {
                names.extend(mutation.name);
                operations.push(mutation);
            }
            Definition::Operation(OperationDefinition::Query(query)) => names.extend(query.name),
            Definition::Operation(_) => {}
        }
    }
    if !operation_names.is_empty() && operation_names.iter().all(|picked| names.contains(picked)) {
        operations.retain(|operation| {
            operation
                .name
                .is_some_and(|name| operation_names.contains(&name))
        });
    }

    let mut found = Vec::new();
    for operation in operations {
        let defaults = operation
            .variable_definitions
            .iter()
            .filter_map(|variable| Some((variable.name, variable.default_value.as_ref()?)));
        let defaults: BTreeMap<_, _> = defaults
            .map(|(name, value)| (name, Rc::new(input(value, &BTreeMap::new()))))
            .collect();
        let (mut pending, mut spread) = (vec![&operation.selection_set], BTreeSet::new());
        while let Some(set) = pending.pop() {
            for selection in &set.items {
                match selection {
                    Selection::Field(field) => {
                        let inputs = field.arguments.iter().filter(|(name, _)| *name == "input");
                        let input =
                            Input::List(inputs.map(|(_, value)| input(value, &defaults)).collect());
                        found.push(Mutation {
                            name: field.name.to_owned(),
                            input,
                        });
                    }
                    Selection::InlineFragment(fragment) => pending.push(&fragment.selection_set),
                    Selection::FragmentSpread(fragment)
                        if spread.insert(fragment.fragment_name) =>
                    {
                        pending.extend(fragments.get(fragment.fragment_name).into_iter().flatten());
                    }
                    Selection::FragmentSpread(_) => {}
                }
            }
        }
        if found.len() > MAX_MUTATIONS {
            return Err(malformed(format!(
                "it has more than {MAX_MUTATIONS} mutations"
            )));
        }
    }
    Ok(found)
}

fn input<'a>(value: &Value<'a, &'a str>, defaults: &BTreeMap<&str, Rc<Input>>) -> Input {
    match value {
        Value::Variable(name) => Input::Variable {
            name: (*name).to_owned(),
            default: defaults.get(name).cloned(),
        },
        Value::List(items) => Input::List(items.iter().map(|item| input(item, defaults)).collect()),
        Value::Object(fields) => Input::Object(
            fields
                .iter()
                .map(|(key, value)| ((*key).to_owned(), input(value, defaults)))
                .collect(),
        ),
        Value::String(text) => Input::Literal(text.as_str().into()),
        Value::Boolean(truth) => Input::Literal((*truth).into()),
        Value::Null => Input::Literal(serde_json::Value::Null),
        Value::Enum(_) | Value::Int(_) | Value::Float(_) => {
            Input::Literal(value.to_string().into())
        }
    }
}
