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
    let document = as_the_parser_needs(document);
    let parsed = query::parse_query::<&str>(&document).map_err(|error| {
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

/// graphql-parser rejects the escapes that emoji need, and panics on a block string that is indented with
/// white space beyond ASCII. Neither change moves a token, or makes a name out of what was none.
fn as_the_parser_needs(document: &str) -> String {
    let (mut plain, mut rest) = (String::new(), document);
    while let Some((before, escape)) = rest.split_once('\\') {
        plain += before;
        rest = if let Some((letter, after)) = wide_escape(escape) {
            plain.push(letter);
            after
        } else {
            let (backslash, after) = escape.split_at(usize::from(escape.starts_with('\\')));
            plain.extend(["\\", backslash]);
            after
        };
    }
    (plain + rest).replace(|c: char| c.is_whitespace() && !c.is_ascii(), "\u{fffd}")
}

/// Reads `u{1F680}` or `uD83D\uDE80`, and gives what follows it.
fn wide_escape(text: &str) -> Option<(char, &str)> {
    if let Some(braced) = text.strip_prefix("u{") {
        let (digits, after) = braced.split_at(braced.find(|c: char| !c.is_ascii_hexdigit())?);
        let letter =
            char::from_u32(u32::from_str_radix(digits, 16).ok()?).filter(|c| !c.is_ascii())?;
        return Some((letter, after.strip_prefix('}')?));
    }
    let (pair, after) = text
        .strip_prefix('u')?
        .split_at_checked(r"D83D\uDE80".len())?;
    let (high, low) = pair.split_once(r"\u")?;
    let [high, low] = [high, low].map(|digits| u16::from_str_radix(digits, 16).ok());
    let letter = char::decode_utf16([high?, low?]).next()?.ok()?;
    (letter.len_utf16() == 2).then_some((letter, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_in_a_string_hides_or_spoils_a_mutation() {
        for body in [
            "\"\"\"\n one\n\u{3000}two\n\u{a0}\n\"\"\"",
            r#""\uD83D\uDE80 \u{1F680} \u00e9\u00e9""#,
            r#""\\u{1F680} \\\uD83D\uDE80 \\""#,
        ] {
            let document = format!(
                "mutation {{ addComment(input: {{ body: {body} }}) {{ a }} deleteRef {{ a }} }}"
            );
            let found = mutations(&document, &[]).unwrap();
            let names: Vec<_> = found.iter().map(|mutation| &mutation.name).collect();
            assert_eq!(names, ["addComment", "deleteRef"], "{body}");
        }
        assert_eq!(
            as_the_parser_needs(r"\uD83D\uDE80\u{e9}\u{22}"),
            r"🚀é\u{22}"
        );
    }
}
