//! An operator's `[[deny]]` rules. Each `command` is read by its tool's own parser, and becomes
//! conditions for the matcher that the built-in rules use.

use std::collections::BTreeSet;
use std::ffi::OsString;

use ai_sandbox_denylist::policy::{
    CommandProblem, Flaw, Hint, OwnRule, Policy, PolicyError, Problem,
};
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
    for rule in &policy.own_rules {
        let readings = readings(rule)?;
        rule.check_regex()?;
        // Every rule should match its own `command`.
        if !readings.iter().any(|reading| covers(reading, reading)) {
            let why = Flaw::Form("it turns an option both on and off");
            return Err(rule.command.error(Problem::NeverMatches {
                key: "command",
                why,
            }));
        }
        if let Some(args) = &rule.args
            && readings
                .iter()
                .all(|reading| names_only_options(&args.value, reading))
        {
            let why = Flaw::OptionInArgs;
            return Err(args.error(Problem::NeverMatches { key: "args", why }));
        }
    }
    Ok(())
}

/// Whether a regex such as `--force|^-f$` only spells options of the command, which `args` never sees.
fn names_only_options(regex: &str, command: &Invocation) -> bool {
    // npm's commands list no options here. That is right, since they pass on what follows `--`.
    let options = || {
        let versions = grammars(command.tool)
            .iter()
            .filter_map(|grammar| grammar.command(command.command));
        versions
            .filter(|known| !known.opaque)
            .flat_map(|known| known.options)
    };
    regex.split('|').all(|choice| {
        let is_anchored = regex.contains("--") || choice.starts_with('^');
        let word = choice
            .trim_end_matches("\\b")
            .trim_matches(['^', '$', '(', ')']);
        match (word.strip_prefix("--"), word.strip_prefix('-')) {
            (Some(long), _) => options().any(|option| {
                !long.is_empty()
                    && [Some(long), long.strip_prefix("no-")].contains(&Some(option.long))
            }),
            (_, Some(short)) => {
                is_anchored && options().any(|option| option.short == short && !short.is_empty())
            }
            _ => false,
        }
    })
}

fn readings(rule: &OwnRule) -> Result<Vec<Invocation>, PolicyError> {
    read(&rule.command.value).map_err(|why| rule.command.error(Problem::Command(why)))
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
        templates.extend(
            readings(rule)?
                .into_iter()
                .map(|invocation| Template { rule, invocation }),
        );
    }
    Ok(templates)
}

impl Template<'_> {
    pub fn matches(&self, invocation: &Invocation) -> Result<bool, PolicyError> {
        Ok(covers(&self.invocation, invocation)
            && self.rule.regex()?.is_none_or(|regex| {
                invocation.meets(&[Condition::AnyArgument(Word::Regex(&regex))])
            }))
    }
}

/// Whether `invocation` has all that `pattern` has. A group, such as `gh release`, covers the commands in it.
fn covers(pattern: &Invocation, invocation: &Invocation) -> bool {
    let below = invocation.command.strip_prefix(pattern.command);
    if !below.is_some_and(|below| below.is_empty() || below.starts_with(' ')) {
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

fn read(words: &[String]) -> Result<Vec<Invocation>, CommandProblem> {
    let program = words.first().and_then(|name| {
        Program::ALL
            .into_iter()
            .find(|program| program.name() == name)
    });
    let (Some(program), [_, rest @ ..]) = (program, words) else {
        return Err(CommandProblem::NoTool);
    };
    let args: Vec<OsString> = rest.iter().map(Into::into).collect();
    let (tool, readings, has_unknown_option) = match (program, rest) {
        (_, []) => return Err(CommandProblem::NoCommand(program.name())),
        (Program::Git, [option, ..]) if option.starts_with('-') => {
            return Err(CommandProblem::NoCommand("git"));
        }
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
        return Err(CommandProblem::UnknownOption(tool));
    }
    // No rule is tried on an npm command that only asks for help.
    let asks_for_usage = |reading: &Invocation| tool == Tool::Npm && reading.on("usage");
    let readings: Vec<_> = readings
        .into_iter()
        .filter(|reading| !is_mistyped(reading) && !asks_for_usage(reading))
        .collect();
    if readings.is_empty() {
        return Err(why_unread(tool, rest));
    }
    Ok(readings)
}

/// Explains why no version of `tool` would run these words.
fn why_unread(tool: Tool, words: &[String]) -> CommandProblem {
    let count = words
        .iter()
        .take_while(|word| !word.starts_with('-'))
        .take(3)
        .count();
    let starts = || (1..=count).rev().map(|length| words[..length].join(" "));
    let names: BTreeSet<_> = grammars(tool)
        .iter()
        .flat_map(|grammar| grammar.commands)
        .map(|command| command.name)
        .collect();
    let known = starts()
        .find(|start| names.contains(start.as_str()))
        .unwrap_or_default();
    let below: BTreeSet<_> = grammars(tool)
        .iter()
        .flat_map(|grammar| grammar.subcommands(&known))
        .map(|(word, _)| word)
        .collect();
    let mut unknown = starts().take_while(|start| *start != known).peekable();
    if below.is_empty() || unknown.peek().is_none() {
        return CommandProblem::Usage(tool);
    }
    if let Some(nearest) = unknown.find_map(|start| nearest(&start, names.iter().copied())) {
        return CommandProblem::Misspelled { tool, nearest };
    }
    let hint = match tool {
        _ if !known.is_empty() => Hint::Choices(below.into_iter().collect()),
        Tool::Git => Hint::ListedBy("git help --all"),
        Tool::Gh => Hint::ListedBy("gh help"),
        Tool::Npm => Hint::ListedBy("npm help"),
    };
    CommandProblem::Unknown { tool, hint }
}
