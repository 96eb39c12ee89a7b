//! Whether an operation deletes. An approval is for the same kind of write at the shim and at the gateway.

use ai_sandbox_denylist::deletions::{ALSO_DELETING, ONLY_DELETING};
use ai_sandbox_denylist::{Tool, Trigger};
use serde::{Deserialize, Serialize};

use crate::invocation::Invocation;
use crate::operation::Operation;

/// A kind of write, as a remote's API tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Act {
    /// Any write but a deletion. A push is always this, since its targets say what becomes of each ref.
    Change,
    Delete,
}

impl Act {
    /// The kinds of write that an operation sends.
    pub(crate) fn all_of(operation: Operation) -> Vec<Self> {
        match operation {
            Operation::Command(command) if is_one_of(ONLY_DELETING, command) => vec![Self::Delete],
            Operation::Command(command) if is_one_of(ALSO_DELETING, command) => {
                vec![Self::Change, Self::Delete]
            }
            Operation::Command(_) | Operation::Ref(_) => vec![Self::Change],
            Operation::Registry(request) => vec![Self::of_method(&request.method)],
            Operation::Service(request) => vec![Self::of_method(&request.method)],
            Operation::GitHub(request) => match &request.mutation_names()[..] {
                [] => request.write_methods().map(Self::of_method).collect(),
                names => names.iter().map(|name| Self::of_mutation(name)).collect(),
            },
        }
    }

    fn of_method(method: &str) -> Self {
        match method {
            "DELETE" => Self::Delete,
            _ => Self::Change,
        }
    }

    fn of_mutation(name: &str) -> Self {
        if name.starts_with("delete") {
            Self::Delete
        } else {
            Self::Change
        }
    }
}

fn is_one_of(triggers: &[Trigger], invocation: &Invocation) -> bool {
    let is_named = |name: &&str| Tool::split(name) == Some((invocation.tool, invocation.command));
    triggers
        .iter()
        .any(|trigger| trigger.commands().iter().any(is_named) && invocation.meets(trigger.when))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grammars;

    #[test]
    fn each_deleting_command_and_its_options_are_in_a_grammar() {
        for trigger in ONLY_DELETING.iter().chain(ALSO_DELETING) {
            let options = Vec::from_iter(trigger.when.iter().flat_map(|test| test.options()));
            for listed in trigger.commands() {
                let (tool, name) = Tool::split(listed).unwrap();
                let mut commands = grammars(tool).iter().flat_map(|grammar| grammar.commands);
                let is_known = commands.any(|command| {
                    let has =
                        |option: &&str| command.options.iter().any(|own| own.name() == *option);
                    command.name == name && options.iter().all(has)
                });
                assert!(is_known, "{listed} {options:?}");
            }
        }
    }

    #[test]
    fn each_gh_command_that_deletes_on_github_is_listed() {
        let commands = grammars(Tool::Gh)
            .iter()
            .flat_map(|grammar| grammar.commands);
        for command in commands.filter(|command| command.name.contains("delete")) {
            let is_listed = is_one_of(ONLY_DELETING, &Invocation::new(Tool::Gh, command.name));
            assert!(
                is_listed || command.name == "alias delete",
                "{}",
                command.name
            );
        }
    }
}
