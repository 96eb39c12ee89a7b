//! An operator's `[[deny]]` rules. Each `command` is read by its tool's own parser.

use std::collections::BTreeSet;
use std::ffi::OsString;

use ai_sandbox_denylist::policy::{
    CommandProblem, Flaw, Hint, OwnRule, Policy, PolicyError, Problem,
};
use ai_sandbox_denylist::{Program, Tool, nearest};
use ai_sandbox_evaluate::{Invocation, Template, grammars};

use crate::{gh, git, packages};

/// Checks all that can be wrong with a policy's own rules, regexes too.
pub fn validate(policy: &Policy) -> Result<(), PolicyError> {
    for rule in &policy.own_rules {
        let readings = readings(rule)?;
        rule.check_regex()?;
        let templates = readings.iter().cloned();
        let mut templates = templates.map(|invocation| Template { rule, invocation });
        if !templates.any(|template| template.matches_itself()) {
            let why = Flaw::Form("it turns an option both on and off");
            return Err(rule.command.never_matches("command", why));
        }
        if let Some(args) = &rule.args
            && readings
                .iter()
                .all(|reading| names_only_options(&args.value, reading))
        {
            return Err(args.never_matches("args", Flaw::OptionInArgs));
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

/// Leaves out the rules for tools that `tool` does not start, whose grammars a shim then never has to load.
pub(crate) fn templates(policy: &Policy, tool: Tool) -> Result<Vec<Template<'_>>, PolicyError> {
    let mut templates = Vec::new();
    let has_launchers = tool.manages_packages() && tool != Tool::Cargo;
    for rule in &policy.own_rules {
        let name = rule.command.value.first();
        let theirs = name.and_then(|name| Program::named(name.as_ref()));
        let is_started =
            |theirs: Tool| theirs == tool || (theirs.manages_packages() && has_launchers);
        if theirs.map(Program::tool).is_none_or(is_started) {
            for invocation in readings(rule)? {
                templates.push(Template { rule, invocation });
            }
        }
    }
    Ok(templates)
}

fn read(words: &[String]) -> Result<Vec<Invocation>, CommandProblem> {
    let (first, rest) = words.split_first().ok_or(CommandProblem::NoTool)?;
    let program = Program::ALL.into_iter().find(|known| known.name() == first);
    let program = program.ok_or(CommandProblem::NoTool)?;
    let (tool, [name, ..]) = (program.tool(), rest) else {
        return Err(CommandProblem::NoCommand(program.name()));
    };
    let args: Vec<OsString> = rest.iter().map(Into::into).collect();
    let readings = match tool {
        Tool::Git if name.starts_with('-') => return Err(CommandProblem::NoCommand("git")),
        Tool::Git => git::parse::read(name, &args[1..]).unwrap_or_default(),
        Tool::Gh => gh::parse::read(&args).unwrap_or_default(),
        _ => packages::rule_readings(program, rest),
    };
    // git reads a mistyped subcommand as an operand.
    let is_mistyped = |reading: &Invocation| {
        let has_subcommands = grammars(tool)
            .iter()
            .any(|grammar| grammar.subcommands(reading.command).next().is_some());
        has_subcommands
            && !["", "config"].contains(&reading.command)
            && !reading.operands.is_empty()
    };
    if readings.is_guessed {
        return Err(CommandProblem::UnknownOption(tool));
    }
    let mut readings = readings.invocations;
    readings.retain(|reading| !is_mistyped(reading));
    if readings.is_empty() {
        return Err(why_unread(tool, rest));
    }
    Ok(readings)
}

/// Explains why no version of `tool` would run these words.
fn why_unread(tool: Tool, words: &[String]) -> CommandProblem {
    let leading = words.iter().take_while(|word| !word.starts_with('-'));
    let count = leading.take(3).count();
    let starts = || (1..=count).rev().map(|length| words[..length].join(" "));
    let commands = grammars(tool).iter().flat_map(|grammar| grammar.commands);
    let names: BTreeSet<_> = commands.map(|command| command.name).collect();
    let known = starts().find(|start| names.contains(start.as_str()));
    let known = known.unwrap_or_default();
    let mut below = BTreeSet::new();
    for grammar in grammars(tool) {
        below.extend(grammar.subcommands(&known).map(|(word, _)| word));
    }
    let mut unknown = starts().take_while(|start| *start != known).peekable();
    if below.is_empty() || unknown.peek().is_none() {
        return CommandProblem::Usage(tool);
    }
    if let Some(nearest) = unknown.find_map(|start| nearest(&start, names.iter().copied())) {
        return CommandProblem::Misspelled { tool, nearest };
    }
    let hint = if known.is_empty() {
        Hint::ListedBy(tool.help())
    } else {
        Hint::Choices(below.into_iter().collect())
    };
    CommandProblem::Unknown { tool, hint }
}
