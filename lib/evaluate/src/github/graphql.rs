//! Finds the mutations that a GraphQL request would run.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use graphql_parser::query::{
    self, Definition, Document, OperationDefinition, Selection, SelectionSet, Value,
};

use super::lookup::Scalar;
use crate::unknown::Unknown;

/// The largest document that is parsed, in bytes. Long text belongs in variables, which may be far larger.
const MAX_DOCUMENT: usize = 1 << 20;
const MAX_MUTATIONS: usize = 1000;

#[derive(Debug)]
pub struct Mutation {
    pub name: String,
    pub(crate) input: Input,
    /// Whether its document renames any field. The client then decides what each key of the reply means.
    pub(crate) has_aliases: bool,
}

/// An argument, with its variables not yet looked up.
#[derive(Debug)]
pub(crate) enum Input {
    Literal(Scalar),
    List(Vec<Input>),
    Object(Vec<(String, Input)>),
    Variable { name: String, default: Rc<Input> },
}

/// The mutations of several documents, which share the limit on size.
pub(super) fn of_batch(documents: &[&str]) -> Result<Vec<Mutation>, Unknown> {
    let parsed = documents.iter().filter(|document| may_mutate(document));
    check_size(parsed.clone().map(|document| document.len()).sum())?;
    let found: Result<Vec<_>, _> = parsed.map(|document| mutations(document, &[])).collect();
    Ok(found?.into_iter().flatten().collect())
}

/// Whether a document could hold a mutation. A keyword has no other spelling, so most reads need no parsing.
fn may_mutate(document: &str) -> bool {
    document.contains("mutation")
}

fn check_size(bytes: usize) -> Result<(), Unknown> {
    if bytes > MAX_DOCUMENT {
        return Err(malformed("it is over 1 MiB".to_owned()));
    }
    Ok(())
}

fn malformed(why: String) -> Unknown {
    Unknown::Malformed {
        what: "its GraphQL",
        why,
    }
}

/// The top-level fields of the mutation that one of `operation_names` picks or, if none does, of every mutation.
pub fn mutations(document: &str, operation_names: &[&str]) -> Result<Vec<Mutation>, Unknown> {
    if !may_mutate(document) {
        return Ok(Vec::new());
    }
    check_size(document.len())?;
    let document = as_the_parser_needs(document);
    let parsed = query::parse_query::<&str>(&document).map_err(|error| {
        let said = error.to_string();
        malformed(said.split_whitespace().collect::<Vec<_>>().join(" "))
    })?;
    // The operations are read as one, so that a fragment is walked once however many of them use it.
    let operations = picked(&parsed, operation_names);
    let defaults = default_values(&operations);
    let mut fragments = BTreeMap::<_, Vec<&SelectionSet<_>>>::new();
    for definition in &parsed.definitions {
        if let Definition::Fragment(fragment) = definition {
            let sets = fragments.entry(fragment.name).or_default();
            sets.push(&fragment.selection_set);
        }
    }
    let mut pending: Vec<_> = operations
        .iter()
        .map(|operation| &operation.selection_set)
        .collect();
    let all_sets = pending.iter().chain(fragments.values().flatten());
    let has_aliases = has_aliases(all_sets.copied().collect());
    let mut found = Vec::new();
    while let Some(set) = pending.pop() {
        for selection in &set.items {
            match selection {
                Selection::Field(_) if found.len() == MAX_MUTATIONS => {
                    return Err(malformed(format!(
                        "it has more than {MAX_MUTATIONS} mutations"
                    )));
                }
                Selection::Field(field) => {
                    let inputs = field.arguments.iter().filter(|(name, _)| *name == "input");
                    found.push(Mutation {
                        name: field.name.to_owned(),
                        has_aliases,
                        input: Input::List(
                            inputs.map(|(_, value)| input(value, &defaults)).collect(),
                        ),
                    });
                }
                Selection::InlineFragment(fragment) => pending.push(&fragment.selection_set),
                Selection::FragmentSpread(spread) => {
                    pending.extend(fragments.remove(spread.fragment_name).unwrap_or_default());
                }
            }
        }
    }
    Ok(found)
}

/// Whether a field at any depth of these sets has an alias.
fn has_aliases<'a>(mut pending: Vec<&SelectionSet<'a, &'a str>>) -> bool {
    while let Some(set) = pending.pop() {
        for selection in &set.items {
            match selection {
                Selection::Field(field) if field.alias.is_some() => return true,
                Selection::Field(field) => pending.push(&field.selection_set),
                Selection::InlineFragment(fragment) => pending.push(&fragment.selection_set),
                Selection::FragmentSpread(_) => {}
            }
        }
    }
    false
}

/// The mutations that `wanted` names. If it is empty, or has a name that the document lacks, that is all of them.
fn picked<'d, 'a>(
    document: &'d Document<'a, &'a str>,
    wanted: &[&str],
) -> Vec<&'d query::Mutation<'a, &'a str>> {
    let (mut operations, mut names) = (Vec::new(), BTreeSet::new());
    for definition in &document.definitions {
        match definition {
            Definition::Operation(OperationDefinition::Mutation(mutation)) => {
                names.extend(mutation.name);
                operations.push(mutation);
            }
            Definition::Operation(OperationDefinition::Query(query)) => names.extend(query.name),
            Definition::Operation(_) | Definition::Fragment(_) => {}
        }
    }
    let wanted = BTreeSet::from_iter(wanted.iter().copied());
    if !wanted.is_empty() && wanted.is_subset(&names) {
        operations.retain(|operation| operation.name.is_some_and(|name| wanted.contains(name)));
    }
    operations
}

/// The default values that the operations give to each variable.
fn default_values<'a>(
    operations: &[&query::Mutation<'a, &'a str>],
) -> BTreeMap<&'a str, Rc<Input>> {
    let mut defaults = BTreeMap::<_, Vec<_>>::new();
    for variable in operations
        .iter()
        .flat_map(|operation| &operation.variable_definitions)
    {
        let default = variable.default_value.as_ref().unwrap_or(&Value::Null);
        let values = defaults.entry(variable.name).or_default();
        values.push(input(default, &BTreeMap::new()));
    }
    defaults
        .into_iter()
        .map(|(name, all)| (name, Rc::new(Input::List(all))))
        .collect()
}

fn input<'a>(value: &Value<'a, &'a str>, defaults: &BTreeMap<&str, Rc<Input>>) -> Input {
    match value {
        Value::Variable(name) => Input::Variable {
            name: (*name).to_owned(),
            default: defaults
                .get(name)
                .map_or_else(|| Rc::new(Input::Literal(Scalar::Null)), Rc::clone),
        },
        Value::List(items) => Input::List(items.iter().map(|item| input(item, defaults)).collect()),
        Value::Object(fields) => Input::Object(
            fields
                .iter()
                .map(|(key, value)| ((*key).to_owned(), input(value, defaults)))
                .collect(),
        ),
        Value::String(text) => Input::Literal(Scalar::Text(text.clone())),
        Value::Boolean(truth) => Input::Literal(Scalar::Bool(*truth)),
        Value::Null => Input::Literal(Scalar::Null),
        Value::Enum(_) | Value::Int(_) | Value::Float(_) => {
            Input::Literal(Scalar::Text(value.to_string()))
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
    fn an_alias_is_found_at_any_depth_and_in_a_fragment() {
        for (document, expected) in [
            ("mutation { createIssue { issue { url } } }", false),
            ("mutation { createIssue { issue { url: body } } }", true),
            (
                "mutation { createIssue: closeIssue { issue { url } } }",
                true,
            ),
            (
                "mutation { createIssue { issue { ...F } } } fragment F on Issue { url: body }",
                true,
            ),
        ] {
            let found = mutations(document, &[]).unwrap();
            assert_eq!(found[0].has_aliases, expected, "{document}");
        }
    }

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
