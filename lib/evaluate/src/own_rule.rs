//! Matches an operator's `[[deny]]` rules, with the matcher that the built-in rules use.

use ai_sandbox_denylist::policy::{OwnRule, PolicyError};
use ai_sandbox_denylist::{Condition, Word};

use crate::invocation::{Given, Invocation};

/// One reading of a rule's `command`. Versions differ: npm's `run` was once `run-script`.
pub struct Template<'a> {
    pub rule: &'a OwnRule,
    pub invocation: Invocation,
}

impl Template<'_> {
    /// Whether the rule matches its own `command`, as every rule should.
    pub fn matches_itself(&self) -> bool {
        covers(&self.invocation, &self.invocation)
    }

    pub(crate) fn matches(&self, invocation: &Invocation) -> Result<bool, PolicyError> {
        Ok(covers(&self.invocation, invocation)
            && self.rule.regex()?.is_none_or(|regex| {
                invocation.meets(&[Condition::AnyArgument(Word::Regex(&regex))])
            }))
    }
}

/// Whether `invocation` has all that `pattern` has. A group, such as `gh release`, covers the commands in it.
fn covers(pattern: &Invocation, invocation: &Invocation) -> bool {
    let below = invocation.command.strip_prefix(pattern.command);
    if pattern.tool != invocation.tool
        || !below.is_some_and(|below| below.is_empty() || below.starts_with(' '))
    {
        return false;
    }
    let has_option = |given: &Given| match &given.value {
        Some(value) => {
            let word = Word::OneOf(&[&value.to_string_lossy()]);
            invocation.meets(&[Condition::Value(given.name, word)])
        }
        None if given.on => invocation.on(given.name),
        None => invocation.off(given.name),
    };
    let has_operand = |(at, operand): (usize, &String)| {
        let word = Word::OneOf(&[operand]);
        // For a command with no option table, an option is an operand, and may stand anywhere.
        if operand.starts_with('-') {
            return invocation.meets(&[Condition::AnyOperand(word)]);
        }
        invocation.meets(&[Condition::Operand(at, word)])
    };
    pattern.options.iter().all(has_option)
        && pattern.operand_texts().iter().enumerate().all(has_operand)
}
