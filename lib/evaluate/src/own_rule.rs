//! Matches an operator's `[[deny]]` rules, with the matcher that the built-in rules use.

use ai_sandbox_denylist::policy::{OwnRule, PolicyError};
use ai_sandbox_denylist::{Condition, Word};

use crate::invocation::Invocation;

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
    let has_options = pattern
        .options
        .iter()
        .all(|given| match (&given.value, given.on) {
            (Some(value), _) => invocation.meets(&[Condition::Value(
                given.name,
                Word::OneOf(&[&value.to_string_lossy()]),
            )]),
            (None, true) => invocation.meets(&[Condition::On(&[given.name])]),
            (None, false) => invocation.meets(&[Condition::Off(given.name)]),
        });
    // For a command with no option table, an option is an operand, and may stand anywhere.
    let has_operands = pattern
        .operands
        .iter()
        .map(|operand| operand.to_string_lossy())
        .enumerate()
        .all(|(at, operand)| {
            let word = Word::OneOf(&[&operand]);
            invocation.meets(&[if operand.starts_with('-') {
                Condition::AnyOperand(word)
            } else {
                Condition::Operand(at, word)
            }])
        });
    has_options && has_operands
}
