//! Reads the checked-in grammars.

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::grammar::{Command, FILES, Grammar};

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

    pub(crate) fn has_option(&self, tool: Tool, command: &str, option: &str) -> bool {
        let mut options = self
            .commands(tool, command)
            .flat_map(|command| command.options);
        options.any(|known| known.name() == option)
            || self
                .of(tool)
                .any(|grammar| grammar.setting(option).is_some())
    }
}
