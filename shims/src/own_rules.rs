//! An operator's `[[deny]]` rules. Each `command` is read by its tool's own parser, and becomes
//! conditions for the matcher that the built-in rules use.

use std::ffi::OsString;

use ai_sandbox_denylist::policy::{OwnRule, Policy, PolicyError, Problem};
use ai_sandbox_denylist::{Condition, Tool, Word, nearest};

use crate::gate::Program;
use crate::invocation::Invocation;
use crate::tables::grammars;
use crate::{gh, git, npm};

/// One reading of a rule's `command`. Versions differ: npm's `run` was once `run-script`.
pub(crate) struct Template<'a> {
    pub rule: &'a OwnRule,
    pub invocation: Invocation,
}

/// Checks all that can be wrong with a policy's own rules, regexes too.
pub fn validate(policy: &Policy) -> Result<(), PolicyError> {
    Tool::ALL
        .into_iter()
        .try_for_each(|tool| templates(policy, tool).map(drop))?;
    policy
        .own_rules
        .iter()
        .try_for_each(|rule| rule.regex().map(drop))
}

/// Leaves out the rules for other tools, whose grammars a shim then never has to load.
pub(crate) fn templates(policy: &Policy, tool: Tool) -> Result<Vec<Template<'_>>, PolicyError> {
    let mut templates = Vec::new();
    let is_relevant = |rule: &&OwnRule| {
        let program = rule
            .command
            .value
            .first()
            .and_then(|name| Program::named(name.as_ref()));
        program.is_none_or(|program| program.tool() == tool)
    };
    for rule in policy.own_rules.iter().filter(is_relevant) {
        let readings =
            read(&rule.command.value).map_err(|why| rule.command.error(Problem::Command(why)))?;
        templates.extend(
            readings
                .into_iter()
                .map(|invocation| Template { rule, invocation }),
        );
    }
    Ok(templates)
}

impl Template<'_> {
    /// A rule for a group, such as `gh release`, covers the commands in it.
    pub fn matches(&self, invocation: &Invocation) -> Result<bool, PolicyError> {
        let pattern = &self.invocation;
        let below = invocation.command.strip_prefix(pattern.command);
        if !below.is_some_and(|below| below.is_empty() || below.starts_with(' ')) {
            return Ok(false);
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
        if !has_options || !has_operands {
            return Ok(false);
        }
        Ok(self
            .rule
            .regex()?
            .is_none_or(|regex| invocation.meets(&[Condition::AnyArgument(Word::Regex(&regex))])))
    }
}

/// The error completes "`command` ...".
fn read(words: &[String]) -> Result<Vec<Invocation>, String> {
    let program = words.first().and_then(|name| {
        Program::ALL
            .into_iter()
            .find(|program| program.name() == name)
    });
    let (Some(program), [_, rest @ ..]) = (program, words) else {
        return Err("has to start with git, gh, npm or npx".to_owned());
    };
    let args: Vec<OsString> = rest.iter().map(Into::into).collect();
    let (tool, readings, has_unknown_option) = match (program, rest) {
        (_, []) => return Err(format!("needs a command after {}", program.name())),
        (Program::Git, [name, ..]) => {
            let readings = git::parse::read(name, &args[1..]).unwrap_or_default();
            (Tool::Git, readings.invocations, readings.is_guessed)
        }
        (Program::Gh, _) => {
            let readings = gh::parse::read(&args).unwrap_or_default();
            (Tool::Gh, readings.invocations, readings.is_guessed)
        }
        _ => {
            let is_unknown = |word: &String| {
                let alone = std::slice::from_ref(word);
                word.starts_with('-')
                    && word != "--"
                    && grammars(Tool::Npm).iter().all(|grammar| {
                        npm::parse::options_and_operands(grammar, alone)
                            .options
                            .is_empty()
                    })
            };
            (
                Tool::Npm,
                npm::readings(program, rest),
                program == Program::Npm
                    && rest.iter().take_while(|word| *word != "--").any(is_unknown),
            )
        }
    };
    // git reads a mistyped subcommand as an operand.
    let is_mistyped = |reading: &Invocation| {
        let has_subcommands = grammars(tool)
            .iter()
            .any(|grammar| grammar.subcommands(reading.command).next().is_some());
        has_subcommands && reading.command != "config" && !reading.operands.is_empty()
    };
    if has_unknown_option {
        return Err(format!(
            "has an option that no supported version of {} gives that command",
            tool.name()
        ));
    }
    let readings: Vec<_> = readings
        .into_iter()
        .filter(|reading| !is_mistyped(reading))
        .collect();
    if readings.is_empty() {
        let typed = rest
            .iter()
            .take_while(|word| !word.starts_with('-'))
            .take(3)
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        let known = grammars(tool)
            .iter()
            .flat_map(|grammar| grammar.commands)
            .map(|command| command.name);
        return Err(format!(
            "is not one that {0} would run; the nearest command is \"{0} {1}\"",
            tool.name(),
            nearest(&typed, known).unwrap_or_default()
        ));
    }
    Ok(readings)
}
