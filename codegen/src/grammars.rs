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
        let parsed = FILES.iter().map(|&(tool, file, text)| {
            Ok((
                tool,
                toml::from_str(text).map_err(|source| BadGrammar { file, source })?,
            ))
        });
        parsed.collect::<Result<_, _>>().map(Self)
    }

    /// Those that [`tables`](crate::tables) has compiled into a program, which then need no parsing.
    pub fn compiled(of: fn(Tool) -> &'static [Grammar]) -> Self {
        let versions = |tool| of(tool).iter().map(move |grammar| (tool, *grammar));
        Self(Tool::ALL.into_iter().flat_map(versions).collect())
    }

    pub fn of(&self, tool: Tool) -> impl Iterator<Item = &Grammar> {
        self.0
            .iter()
            .filter(move |(of, _)| *of == tool)
            .map(|(_, grammar)| grammar)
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
        let named = rule
            .triggers
            .iter()
            .flat_map(Trigger::commands)
            .filter_map(|command| command.strip_prefix("gh "));
        // `gh api` is judged by the request that it sends.
        let left_out: BTreeSet<String> = names(READS)
            .chain(named.chain(["api"]).map(str::to_owned))
            .collect();
        let leaves = self.of(tool).flat_map(|grammar| {
            grammar
                .commands
                .iter()
                .filter(|command| grammar.subcommands(command.name).next().is_none())
        });
        let writes: BTreeSet<_> = leaves
            .map(|command| command.name)
            .filter(|name| !left_out.contains(*name))
            .collect();
        Some((tool, writes.into_iter().collect()))
    }

    pub(crate) fn has_option(&self, tool: Tool, command: &str, option: &str) -> bool {
        // A package manager's commands inherit the options of its root.
        let mut commands = Vec::from_iter(self.commands(tool, command));
        if tool.manages_packages() {
            commands.extend(self.commands(tool, ""));
        }
        let mut options = commands.iter().flat_map(|command| command.options);
        options.any(|known| known.name() == option)
            || self
                .of(tool)
                .any(|grammar| grammar.setting(option).is_some())
    }
}
