use std::path::PathBuf;
use std::{fmt, io};

use crate::Tool;

/// What is wrong with a policy file, and where.
#[derive(Debug)]
pub struct PolicyError {
    pub file: PathBuf,
    pub line: Option<usize>,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("cannot read the policy: {0}")]
    Unreadable(io::Error),
    #[error("a policy may be at most {} KiB", super::file::MAX_SIZE / 1024)]
    TooLarge,
    #[error("the file is not UTF-8 text; save it as UTF-8")]
    Encoding,
    #[error("this is not TOML: {0}")]
    Syntax(String),
    #[error("this is not TOML: it has {0}; use plain spaces and straight quotes")]
    Typography(&'static str),
    #[error("unknown {what} {name:?}; {hint}")]
    Unknown {
        what: &'static str,
        name: String,
        hint: Hint,
    },
    #[error("`{0}` belongs at the top of the file, above every [table]")]
    Misplaced(String),
    #[error("`{key}` has to be {expected}")]
    Type { key: String, expected: &'static str },
    #[error("this [[deny]] has no `{0}`, or an empty one")]
    Missing(&'static str),
    #[error("this [[allow]] needs {0}")]
    Incomplete(&'static str),
    #[error(
        "`{0}` is about credentials or the gate itself, so neither an exception nor an approval can lift it"
    )]
    NeverLifted(String),
    #[error("{0:?} is already the name of a rule or class")]
    Taken(String),
    #[error(
        "only work-loss rules and git.push.rewrite can be set to \"save\", and `{0}` is not one"
    )]
    NothingToSave(String),
    #[error("{pattern:?} is not a valid pattern: {why}")]
    Glob { pattern: String, why: Flaw },
    #[error("`{key}` can never match: {why}")]
    NeverMatches { key: &'static str, why: Flaw },
    #[error("`args` is not a valid regex: {}", .0.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))]
    Regex(regex::Error),
    #[error("this version of ai-sandbox reads policy version 1 only")]
    Version,
    #[error("`command` {0}")]
    Command(CommandProblem),
}

/// What an error offers in place of an unknown name.
#[derive(Debug, thiserror::Error)]
pub enum Hint {
    #[error("the nearest is {0:?}")]
    Nearest(String),
    #[error("the choices are {}", .0.join(", "))]
    Choices(Vec<&'static str>),
    #[error("`{0}` lists them")]
    ListedBy(&'static str),
}

/// Why a glob, a `command` or an `args` cannot match what it was written for.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it has the invisible character U+{:04X}", u32::from(*.0))]
    Invisible(char),
    #[error("it has the typographic character {0} (U+{code:04X}); type plain ASCII in its place", code = u32::from(*.0))]
    Typographic(char),
    #[error(r"between double quotes TOML reads \b as a backspace; use single quotes")]
    Backspace,
    #[error("`{0}` is regex syntax, and this is a glob, which has only `*`, `?` and `[...]`")]
    RegexSyntax(&'static str),
    #[error(
        "its words are compared literally, and `{0}` is a wildcard or shell syntax; use `args` for a pattern, or quote the word"
    )]
    ShellSyntax(char),
    #[error("it starts with `{0}`; give only a branch's name, with no remote or namespace")]
    RefPrefix(&'static str),
    #[error("give each pattern as a string of its own")]
    Several,
    #[error(
        "it is tried on operands and on options' values, not on options; put the option in `command`"
    )]
    OptionInArgs,
    #[error("{0}")]
    Form(&'static str),
}

/// Why a tool's grammar does not accept a `command`. Each message completes "`command` ...".
#[derive(Debug, thiserror::Error)]
pub enum CommandProblem {
    #[error("has to start with git, gh, or a package manager such as npm")]
    NoTool,
    #[error("needs a command straight after {0}")]
    NoCommand(&'static str),
    #[error("has an option that no supported version of {} gives that command", .0.name())]
    UnknownOption(Tool),
    #[error("is not one that {name} would run; the nearest command is \"{name} {nearest}\"", name = .tool.name())]
    Misspelled { tool: Tool, nearest: &'static str },
    #[error("is not one that {} would run; {hint}", .tool.name())]
    Unknown { tool: Tool, hint: Hint },
    #[error("only makes {} print its help or a usage error", .0.name())]
    Usage(Tool),
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        write!(f, ": {}", self.problem)
    }
}

impl std::error::Error for PolicyError {}
