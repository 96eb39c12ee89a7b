//! Emits the static tables that the engine matches against, having checked the rules against the grammars.

use std::collections::BTreeSet;

use ai_sandbox_denylist::grammar::{Command, Grammar, Opt};
use ai_sandbox_denylist::probe::Probe;
use ai_sandbox_denylist::{Rule, Tool, Trigger};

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
    for (function, table, item) in [
        ("grammars", "GRAMMARS", "Grammar"),
        ("triggers", "TRIGGERS", "CommandTrigger"),
    ] {
        let arms = Tool::ALL
            .map(|tool| format!("Tool::{tool:?} => {}_{table}", tool.name().to_uppercase()));
        source += &format!(
            "fn generated_{function}(tool: Tool) -> &'static [{item}] {{ match tool {{ {} }} }}\n",
            arms.join(", ")
        );
    }
    for tool in Tool::ALL {
        let name = tool.name().to_uppercase();
        let versions = list(grammars.of(tool), grammar);
        let command_triggers = list(
            rows.iter().filter(|row| row.0 == tool),
            |(_, command, [g, r, t])| {
                let rule = format!("GROUPS[{g}][{r}]");
                format!(
                    "CommandTrigger {{ command: {command:?}, rule: &{rule}, trigger: &{rule}.triggers[{t}] }}"
                )
            },
        );
        source += &format!("static {name}_GRAMMARS: &[Grammar] = {versions};\n");
        source += &format!("static {name}_TRIGGERS: &[CommandTrigger] = {command_triggers};\n");
    }
    // As one run of bytes, so that an everyday command touches one page of it and none of the grammars.
    let builtins = git_builtins(grammars).join(" ");
    source += &format!(
        "static GIT_BUILTINS: [u8; {}] = *b{builtins:?};\n",
        builtins.len()
    );
    Ok(source)
}

/// The commands that are built into every version.
fn git_builtins(grammars: &Grammars) -> Vec<&'static str> {
    let is_builtin = |name: &&str| {
        let mut versions = grammars.of(Tool::Git).map(|grammar| grammar.command(name));
        !name.contains(' ')
            && versions.all(|command| command.is_some_and(|command| !command.external))
    };
    let oldest = grammars
        .of(Tool::Git)
        .take(1)
        .flat_map(|grammar| grammar.commands);
    oldest
        .map(|command| command.name)
        .filter(is_builtin)
        .collect()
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
    let mut options = trigger
        .when
        .iter()
        .flat_map(|condition| condition.options());
    if let Some(option) = options.find(|option| {
        !names
            .iter()
            .all(|name| grammars.has_option(tool, name, option))
    }) {
        return Err(BadRule::UnknownOption {
            rule,
            command,
            option,
        });
    }
    match (tool, trigger.probe) {
        (_, None | Some(Probe::Protected(_)))
        | (Tool::Git, Some(Probe::Git(_)))
        | (Tool::Gh, Some(Probe::Gh(_))) => Ok((tool, names)),
        (_, Some(Probe::Npm(_))) if tool.manages_packages() => Ok((tool, names)),
        _ => Err(BadRule::ForeignProbe { rule, command }),
    }
}

fn grammar(grammar: &Grammar) -> String {
    let version = grammar.version;
    let commands = list(grammar.commands, command);
    let settings = list(grammar.settings, |setting| {
        format!(
            "Setting {{ name: {:?}, types: &{:?} }}",
            setting.name, setting.types
        )
    });
    let shorthands = list(grammar.shorthands, |shorthand| {
        format!(
            "Shorthand {{ name: {:?}, words: &{:?} }}",
            shorthand.name, shorthand.words
        )
    });
    format!(
        "Grammar {{ version: {version:?}, commands: {commands}, settings: {settings}, shorthands: {shorthands} }}"
    )
}

fn command(
    &Command {
        name,
        aliases,
        external,
        opaque,
        options,
    }: &Command,
) -> String {
    let options = list(
        options,
        |Opt {
             long,
             short,
             takes,
             negatable,
         }| {
            format!(
                "Opt {{ long: {long:?}, short: {short:?}, takes: Takes::{takes:?}, negatable: {negatable} }}"
            )
        },
    );
    format!(
        "Command {{ name: {name:?}, aliases: &{aliases:?}, external: {external}, opaque: {opaque}, options: {options} }}"
    )
}

fn list<T>(items: impl IntoIterator<Item = T>, render: impl Fn(T) -> String) -> String {
    let items: String = items.into_iter().map(|item| render(item) + ",\n").collect();
    format!("&[{items}]")
}

#[cfg(test)]
mod tests {
    use ai_sandbox_denylist::{Condition, GROUPS, Subject};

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
