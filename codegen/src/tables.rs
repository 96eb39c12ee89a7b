//! Emits the static tables that the engine matches against, having checked the rules against the grammars.

use std::collections::BTreeSet;

use ai_sandbox_denylist::grammar::Grammar;
use ai_sandbox_denylist::probe::Probe;
use ai_sandbox_denylist::{Condition, Rule, Tool, Trigger};

use crate::Grammars;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRule {
    #[error("rule {rule}: no grammar has the command `{command}`")]
    UnknownCommand {
        rule: &'static str,
        command: &'static str,
    },
    #[error("rule {rule}: no grammar gives `{command}` the option `{option}`")]
    UnknownOption {
        rule: &'static str,
        command: &'static str,
        option: &'static str,
    },
    #[error("rule {rule}: `{command}` is given another tool's probe")]
    ForeignProbe {
        rule: &'static str,
        command: &'static str,
    },
    #[error("rule {rule} is defined twice")]
    Duplicate { rule: &'static str },
    #[error("rule {rule} needs an example that it matches and one that it allows")]
    NoExamples { rule: &'static str },
}

/// A command, and the position in `groups` of a trigger that names it.
type Row = (Tool, &'static str, [usize; 3]);

/// Rust source with two statics for each tool: its grammars, and its triggers sorted by command.
/// One more names git's builtins.
pub fn tables(groups: &[&'static [Rule]], grammars: &Grammars) -> Result<String, BadRule> {
    let rows = rows(groups, grammars)?;
    let mut source = String::new();
    let (mut grammar_arms, mut trigger_arms) = (String::new(), String::new());
    for tool in Tool::ALL {
        let name = tool.name().to_uppercase();
        let versions = list(grammars.of(tool), grammar);
        let triggers = list(rows.iter().filter(|row| row.0 == tool), command_trigger);
        source += &format!("static {name}_GRAMMARS: &[Grammar] = {versions};\n");
        source += &format!("static {name}_TRIGGERS: &[CommandTrigger] = {triggers};\n");
        grammar_arms += &format!("Tool::{tool:?} => {name}_GRAMMARS, ");
        trigger_arms += &format!("Tool::{tool:?} => {name}_TRIGGERS, ");
    }
    source += &format!(
        "fn generated_grammars(tool: Tool) -> &'static [Grammar] {{ match tool {{ {grammar_arms} }} }}\n\
         fn generated_triggers(tool: Tool) -> &'static [CommandTrigger] {{ match tool {{ {trigger_arms} }} }}\n"
    );
    // As one run of bytes, so that an everyday command touches one page of it and none of the grammars.
    let builtins = git_builtins(grammars).join(" ");
    let length = builtins.len();
    source += &format!("static GIT_BUILTINS: [u8; {length}] = *b{builtins:?};\n");
    Ok(source)
}

/// The commands that are built into every version.
fn git_builtins(grammars: &Grammars) -> Vec<&'static str> {
    let is_builtin = |name: &&str| {
        let mut versions = grammars.of(Tool::Git).map(|grammar| grammar.command(name));
        !name.contains(' ')
            && versions.all(|command| command.is_some_and(|command| !command.external))
    };
    let mut names = Vec::new();
    if let Some(oldest) = grammars.of(Tool::Git).next() {
        names.extend(oldest.commands.iter().map(|command| command.name));
    }
    names.retain(is_builtin);
    names
}

fn rows(groups: &[&'static [Rule]], grammars: &Grammars) -> Result<BTreeSet<Row>, BadRule> {
    let mut rows = BTreeSet::new();
    let mut ids = BTreeSet::new();
    for (g, group) in groups.iter().enumerate() {
        for (r, rule) in group.iter().enumerate() {
            if !ids.insert(rule.id) {
                return Err(BadRule::Duplicate { rule: rule.id });
            }
            if !rule.is_wire_only() && (rule.matches.is_empty() || rule.allows.is_empty()) {
                return Err(BadRule::NoExamples { rule: rule.id });
            }
            for (t, trigger) in rule.triggers.iter().enumerate() {
                for command in trigger.commands() {
                    let (tool, names) = check(rule, trigger, command, grammars)?;
                    rows.extend(names.into_iter().map(|name| (tool, name, [g, r, t])));
                }
            }
        }
    }
    Ok(rows)
}

/// The grammar's commands that `command` stands for.
fn check(
    rule: &Rule,
    trigger: &'static Trigger,
    command: &'static str,
    grammars: &Grammars,
) -> Result<(Tool, Vec<&'static str>), BadRule> {
    let expanded = grammars.expand(rule, command);
    let rule = rule.id;
    let (tool, names) = expanded.ok_or(BadRule::UnknownCommand { rule, command })?;
    for option in trigger.when.iter().flat_map(Condition::options) {
        let has_it = |name: &&str| grammars.has_option(tool, name, option);
        if !names.iter().all(has_it) {
            return Err(BadRule::UnknownOption {
                rule,
                command,
                option,
            });
        }
    }
    match (tool, trigger.probe) {
        (_, None | Some(Probe::Protected(_)))
        | (Tool::Git, Some(Probe::Git(_)))
        | (Tool::Gh, Some(Probe::Gh(_))) => Ok((tool, names)),
        (_, Some(Probe::Npm(_))) if tool.manages_packages() => Ok((tool, names)),
        _ => Err(BadRule::ForeignProbe { rule, command }),
    }
}

/// A grammar as a Rust expression. Its derived `Debug` form lacks only the `&` of each slice and the path of `Takes`.
fn grammar(grammar: &Grammar) -> String {
    let source = format!("{grammar:?}").replace(": [", ": &[");
    source.replace(", takes: ", ", takes: Takes::")
}

fn command_trigger((_, command, [g, r, t]): &Row) -> String {
    let rule = format!("GROUPS[{g}][{r}]");
    let trigger = format!("{rule}.triggers[{t}]");
    format!("CommandTrigger {{ command: {command:?}, rule: &{rule}, trigger: &{trigger} }}")
}

fn list<T>(items: impl IntoIterator<Item = T>, render: impl Fn(T) -> String) -> String {
    let items: String = items.into_iter().map(|item| render(item) + ",\n").collect();
    format!("&[{items}]")
}

#[cfg(test)]
mod tests {
    use ai_sandbox_denylist::{GROUPS, Subject};

    use super::*;

    fn build(commands: &'static [&str], when: &'static [Condition]) -> Result<String, BadRule> {
        let triggers = vec![Trigger {
            subject: Subject::Commands(commands),
            when,
            probe: None,
        }]
        .leak();
        let rules = vec![Rule {
            id: "test",
            triggers,
            ..GROUPS[0][0]
        }]
        .leak();
        tables(&[rules], &Grammars::load().unwrap())
    }

    #[test]
    fn a_rule_may_name_what_only_one_version_has() {
        let source = build(&["git push"], &[Condition::On(&["branches"])]).unwrap();
        assert!(source.contains(r#"CommandTrigger { command: "push", rule: &GROUPS[0][0]"#));
    }

    #[test]
    fn an_unknown_command_fails_the_build() {
        for commands in [&["git pusj"], &["gh pr mrege"], &["hg push"]] {
            let expected = BadRule::UnknownCommand {
                rule: "test",
                command: commands[0],
            };
            assert_eq!(build(commands, &[]), Err(expected));
        }
    }

    #[test]
    fn an_unknown_option_fails_the_build() {
        let expected = BadRule::UnknownOption {
            rule: "test",
            command: "git push",
            option: "hard",
        };
        assert_eq!(
            build(&["git push"], &[Condition::NotOn("hard")]),
            Err(expected)
        );
    }
}
