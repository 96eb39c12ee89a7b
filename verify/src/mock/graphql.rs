//! Just enough GraphQL: which fields a request selects, and an answer of that shape.

use graphql_parser::query::{
    self as ast, Definition, OperationDefinition, Selection, TypeCondition,
};
use serde_json::Value;

type Selections<'a> = ast::SelectionSet<'a, &'a str>;

/// Bounds the expansion of fragments that include each other.
const MAX_FRAGMENT_DEPTH: usize = 8;

/// The operation that a server would run for a request.
pub(super) struct Operation {
    pub(super) is_mutation: bool,
    pub(super) fields: Vec<Field>,
}

/// A selected field, with its fragments expanded and its variables filled in.
pub(super) struct Field {
    pub(super) name: String,
    pub(super) arguments: Value,
    key: String,
    only_on_type: Option<String>,
    children: Vec<Field>,
}

impl Operation {
    pub(super) fn parse(body: &Value) -> Option<Self> {
        let document = ast::parse_query::<&str>(body["query"].as_str()?).ok()?;
        let wanted = body["operationName"].as_str();
        let (is_mutation, selections) = document.definitions.iter().find_map(|definition| {
            let Definition::Operation(operation) = definition else {
                return None;
            };
            let (name, is_mutation, selections) = match operation {
                OperationDefinition::SelectionSet(selections) => (None, false, selections),
                OperationDefinition::Query(it) => (it.name, false, &it.selection_set),
                OperationDefinition::Mutation(it) => (it.name, true, &it.selection_set),
                OperationDefinition::Subscription(_) => return None,
            };
            (wanted.is_none() || wanted == name).then_some((is_mutation, selections))
        })?;
        let scope = Scope {
            definitions: &document.definitions,
            variables: &body["variables"],
        };
        Some(Self {
            is_mutation,
            fields: scope.fields(selections, None, 0),
        })
    }
}

struct Scope<'d, 'a> {
    definitions: &'d [Definition<'a, &'a str>],
    variables: &'d Value,
}

impl<'a> Scope<'_, 'a> {
    fn fields(
        &self,
        selections: &Selections<'a>,
        on_type: Option<&str>,
        depth: usize,
    ) -> Vec<Field> {
        let mut fields = Vec::new();
        for selection in &selections.items {
            match selection {
                Selection::Field(field) => {
                    let arguments = field.arguments.iter();
                    fields.push(Field {
                        name: field.name.to_owned(),
                        arguments: arguments.map(|(name, it)| (*name, self.json(it))).collect(),
                        key: field.alias.unwrap_or(field.name).to_owned(),
                        only_on_type: on_type.map(Into::into),
                        children: self.fields(&field.selection_set, None, depth),
                    });
                }
                Selection::InlineFragment(fragment) => {
                    let condition = fragment.type_condition.as_ref();
                    let named = condition.map(|TypeCondition::On(name)| *name);
                    fields.extend(self.fields(&fragment.selection_set, named.or(on_type), depth));
                }
                Selection::FragmentSpread(spread) => {
                    if depth < MAX_FRAGMENT_DEPTH
                        && let Some(selections) = self.fragment(spread.fragment_name)
                    {
                        fields.extend(self.fields(selections, on_type, depth + 1));
                    }
                }
            }
        }
        fields
    }

    fn fragment(&self, name: &str) -> Option<&Selections<'a>> {
        self.definitions.iter().find_map(|own| match own {
            Definition::Fragment(it) if it.name == name => Some(&it.selection_set),
            _ => None,
        })
    }

    fn json(&self, value: &ast::Value<'a, &'a str>) -> Value {
        match value {
            ast::Value::Variable(name) => self.variables[name].clone(),
            ast::Value::Int(number) => number.as_i64().into(),
            ast::Value::Float(number) => (*number).into(),
            ast::Value::String(text) => text.as_str().into(),
            ast::Value::Boolean(truth) => (*truth).into(),
            ast::Value::Null => Value::Null,
            ast::Value::Enum(name) => (*name).into(),
            ast::Value::List(items) => items.iter().map(|item| self.json(item)).collect(),
            ast::Value::Object(members) => members
                .iter()
                .map(|(name, it)| (*name, self.json(it)))
                .collect(),
        }
    }
}

/// Cuts `data` down to `fields`, since gh rejects a field that it did not ask for.
/// A field that `data` lacks is null.
pub(super) fn select(data: &Value, fields: &[Field]) -> Value {
    match data {
        Value::Array(items) => items.iter().map(|item| select(item, fields)).collect(),
        Value::Object(members) => {
            let applies = |field: &&Field| match (&field.only_on_type, members.get("__typename")) {
                (Some(wanted), Some(actual)) => actual == wanted,
                _ => true,
            };
            let answer = |field: &Field| {
                let mut value = data[&field.name].clone();
                // The one filter that gh depends on: it opens no second pull request for a branch.
                if let Some(head) = field.arguments["headRefName"].as_str()
                    && let Some(Value::Array(nodes)) = value.get_mut("nodes")
                {
                    nodes.retain(|node| node["headRefName"] == head);
                }
                (field.key.clone(), select(&value, &field.children))
            };
            fields.iter().filter(applies).map(answer).collect()
        }
        scalar => scalar.clone(),
    }
}
