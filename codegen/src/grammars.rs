//! Reads the checked-in grammars.

use std::collections::BTreeSet;

use ai_sandbox_denylist::gh_commands::{READS, names};
use ai_sandbox_denylist::grammar::{Command, FILES, Grammar};
use ai_sandbox_denylist::{Rule, Tool, Trigger, known};

/// Every supported version of every tool, oldest first.
pub struct Grammars(Vec<(Tool, Grammar)>);

#[derive(Debug, thiserror::Error)]
#[error("denylist/grammars/{file}.toml: {source}")]
pub struct BadGrammar {
    file: &'static str,
    source: toml::de::Error,
}

impl Grammars {
    pub fn load() -> Result<Self, BadGrammar> {
        let mut grammars = Vec::new();
        for &(tool, file, text) in FILES {
            let grammar = toml::from_str(text).map_err(|source| BadGrammar { file, source })?;
            grammars.push((tool, grammar));
        }
        Ok(Self(grammars))
    }

    /// Those that [`tables`](crate::tables) has compiled into a program, which then need no parsing.
    pub fn compiled(of: fn(Tool) -> &'static [Grammar]) -> Self {
        let versions = |tool| of(tool).iter().map(move |grammar| (tool, *grammar));
        Self(Tool::ALL.into_iter().flat_map(versions).collect())
    }

    pub fn of(&self, tool: Tool) -> impl Iterator<Item = &Grammar> {
        let versions = self.0.iter().filter(move |(of, _)| *of == tool);
        versions.map(|(_, grammar)| grammar)
    }

    /// The command in each version that has it.
    pub(crate) fn commands(
        &self,
        tool: Tool,
        name: &str,
    ) -> impl Iterator<Item = &'static Command> {
        self.of(tool)
            .filter_map(move |grammar| grammar.command(name))
    }

    /// The commands that a trigger of `rule` means by `command`; `None` if no grammar has it.
    pub(crate) fn expand(
        &self,
        rule: &Rule,
        command: &'static str,
    ) -> Option<(Tool, Vec<&'static str>)> {
        let (tool, name) = Tool::split(command)?;
        if command != Trigger::GH_WRITES {
            // A tool's bare name stands for its global options.
            let exists = name.is_empty()
                || command == Trigger::GH_UNKNOWN
                || (tool, name) == (Tool::Git, known::FILTER_REPO)
                || self.commands(tool, name).next().is_some();
            return exists.then(|| (tool, vec![name]));
        }
        let named = rule.triggers.iter().flat_map(Trigger::commands);
        let named = named.filter_map(|command| command.strip_prefix("gh "));
        let mut left_out: BTreeSet<_> = names(READS).chain(named.map(str::to_owned)).collect();
        // `gh api` is judged by the request that it sends.
        left_out.insert("api".to_owned());
        let mut writes = BTreeSet::new();
        for grammar in self.of(tool) {
            for &Command { name, .. } in grammar.commands {
                if grammar.subcommands(name).next().is_none() && !left_out.contains(name) {
                    writes.insert(name);
                }
            }
        }
        Some((tool, writes.into_iter().collect()))
    }

    pub(crate) fn has_option(&self, tool: Tool, command: &str, option: &str) -> bool {
        // A package manager's commands inherit the options of its root.
        let mut commands = Vec::from_iter(self.commands(tool, command));
        if tool.manages_packages() {
            commands.extend(self.commands(tool, ""));
        }
        let mut options = commands.iter().flat_map(|command| command.options);
        let is_setting = |grammar: &Grammar| grammar.setting(option).is_some();
        options.any(|known| known.name() == option) || self.of(tool).any(is_setting)
    }
}
