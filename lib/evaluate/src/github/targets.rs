//! Finds what a GraphQL mutation acts on, which it mostly names by opaque node ids.

use std::collections::BTreeSet;

use ai_sandbox_denylist::Target;
use ai_sandbox_denylist::endpoint::path_fits;

use super::graphql::Input;
use super::lookup::{Lookup, Scalar};
use super::{ApiRequest, Result};

/// The input fields whose ids name something that the mutation only refers to.
const REFERENCES: &[&str] = &[
    "actorIds",
    "assigneeIds",
    "botIds",
    "categoryId",
    "clientMutationId",
    "duplicateIssueId",
    "fieldId",
    "headRepositoryId",
    "issueTypeId",
    "labelIds",
    "milestoneId",
    "projectIds",
    "projectV2Ids",
    "teamIds",
    "userIds",
];

/// What one mutation acts on.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Subjects {
    pub ids: BTreeSet<String>,
    /// Each is `OWNER/NAME`.
    pub repositories: BTreeSet<String>,
}

impl ApiRequest<'_> {
    /// The ref or the number that its path names.
    pub fn target_in_path(&self) -> Target {
        let mut target = Target::default();
        let Some(path) = self
            .message
            .route()
            .ok()
            .and_then(|route| route.paths.first())
        else {
            return target;
        };
        let is_item =
            path_fits("repos/*/*/pulls/**", path) || path_fits("repos/*/*/issues/**", path);
        match &path[..] {
            [_, _, _, _, _, name @ ..] if path_fits("repos/*/*/git/refs/**", path) => {
                target.reference = Some(format!("refs/{}", name.join("/")));
            }
            [_, _, _, _, number, ..]
                if is_item && number.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                target.number = Some(number.clone());
            }
            _ => {}
        }
        target
    }

    /// The methods by which it writes.
    pub(crate) fn write_methods(&self) -> impl Iterator<Item = &str> {
        self.message.write_methods().iter().map(String::as_str)
    }

    /// The names of its mutations, as far as they can be read.
    pub fn mutation_names(&self) -> Vec<String> {
        self.mutations()
            .unwrap_or_default()
            .iter()
            .map(|mutation| mutation.name.clone())
            .collect()
    }

    /// Whether each key of the reply to its mutations is the field of that name.
    pub fn has_plain_reply(&self) -> bool {
        let mutations = self.mutations();
        mutations.is_ok_and(|all| all.iter().all(|mutation| !mutation.has_aliases))
    }

    /// The subjects of each mutation.
    pub fn subjects(&self) -> Result<Vec<Subjects>> {
        let mut variables = Lookup::of_variables();
        self.message.read_body(&mut variables)?;
        self.message.read_query(&mut variables)?;
        let subjects_of = |input| {
            let mut subjects = Subjects::default();
            subjects.collect("input", input, &variables);
            subjects
        };
        Ok(self
            .mutations()?
            .iter()
            .map(|mutation| subjects_of(&mutation.input))
            .collect())
    }
}

impl Subjects {
    fn collect(&mut self, field: &str, input: &Input, variables: &Lookup) {
        match input {
            Input::Literal(value) => self.add(field, value),
            Input::List(items) => items
                .iter()
                .for_each(|item| self.collect(field, item, variables)),
            Input::Object(fields) => fields
                .iter()
                .for_each(|(field, value)| self.collect(field, value, variables)),
            Input::Variable { name, default } => {
                let root = vec!["variables".to_owned(), name.clone()];
                let given = variables.values.range(root.clone()..);
                for (keys, values) in given.take_while(|(keys, _)| keys.starts_with(&root)) {
                    let field = keys[root.len()..].last().map_or(field, String::as_str);
                    values.iter().for_each(|value| self.add(field, value));
                }
                self.collect(field, default, variables);
            }
        }
    }

    fn add(&mut self, field: &str, value: &Scalar) {
        let is_id = field == "id" || field.ends_with("Id") || field.ends_with("Ids");
        if field == "repositoryNameWithOwner" {
            self.repositories.extend(value.text().map(str::to_owned));
        } else if is_id && !REFERENCES.contains(&field) {
            self.ids.extend(value.text().map(str::to_owned));
        }
    }
}
