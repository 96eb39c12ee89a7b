//! The agents' config files, which let an agent refuse a command before it runs it.

mod claude;
mod codex;
mod instructions;
mod opencode;
mod prefixes;

use std::path::Path;

use ai_sandbox_denylist::grammar::Grammar;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Agent, Tool};

use self::instructions::instructions;
pub use self::prefixes::Prefix;
use self::prefixes::prefixes;
use crate::Grammars;

/// One file that an agent reads.
pub struct ConfigFile {
    /// The argument of `ai-sandbox config` that prints this file, and its help text.
    pub name: &'static str,
    pub help: &'static str,
    /// Where `ai-sandbox install` writes it.
    pub path: &'static str,
    /// Renders the file with only our settings in it.
    pub render: fn(&Configs) -> String,
    /// Set for a file that may also hold the operator's settings.
    merge: Option<Merge>,
}

/// A function that adds our settings to a file's text or, given `None`, removes them.
type Merge = fn(&str, Option<&Configs>) -> Result<String, String>;

/// The error for an existing config file that our settings cannot be merged into.
#[derive(Debug)]
pub struct Unmergeable {
    pub path: &'static str,
    pub why: String,
}

impl ConfigFile {
    /// The files of one agent.
    pub fn of(agent: Agent) -> &'static [Self] {
        match agent {
            Agent::Claude => claude::FILES,
            Agent::Codex => codex::FILES,
            Agent::OpenCode => opencode::FILES,
        }
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        Agent::ALL.into_iter().flat_map(Self::of)
    }

    pub fn at(path: &Path) -> Option<&'static Self> {
        Self::all().find(|file| path == file.path)
    }

    /// The text that the file should hold, given what it holds now.
    pub fn text(&self, present: &str, ours: &Configs) -> Result<String, Unmergeable> {
        let merged = self.merged(present, Some(ours))?;
        Ok(merged.unwrap_or_else(|| (self.render)(ours)))
    }

    /// The text without our settings, or `None` if the whole file is ours.
    pub fn without_ours(&self, present: &str) -> Result<Option<String>, Unmergeable> {
        self.merged(present, None)
    }

    fn merged(&self, present: &str, ours: Option<&Configs>) -> Result<Option<String>, Unmergeable> {
        let (path, present) = (self.path, present.trim_start_matches('\u{feff}'));
        let merged = self.merge.map(|merge| merge(present, ours));
        merged.transpose().map_err(|why| Unmergeable { path, why })
    }
}

/// The content of every config under one policy: command prefixes to refuse, and instructions.
pub struct Configs {
    pub prefixes: Vec<Prefix>,
    instructions: String,
}

impl Configs {
    pub fn new(policy: &Policy, grammars: fn(Tool) -> &'static [Grammar]) -> Self {
        Self {
            prefixes: prefixes(policy, &Grammars::compiled(grammars)),
            instructions: instructions(policy),
        }
    }

    /// Markdown for any agent.
    pub fn instructions(&self) -> String {
        self.instructions.clone()
    }

    #[cfg(test)]
    fn example() -> Self {
        Self {
            prefixes: Vec::new(),
            instructions: instructions(&Policy::default()),
        }
    }
}

/// An operator's text as one line with no control characters.
fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
