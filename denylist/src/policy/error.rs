use std::path::PathBuf;
use std::{fmt, io};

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
    #[error("unknown {what} {name:?}; the nearest is {nearest:?}")]
    Unknown {
        what: &'static str,
        name: String,
        nearest: String,
    },
    #[error("`{0}` belongs at the top of the file, above every [table]")]
    Misplaced(String),
    #[error("`{key}` has to be {expected}")]
    Type { key: String, expected: &'static str },
    #[error("this [[deny]] has no `{0}`")]
    Missing(&'static str),
    #[error("{0:?} is already the name of a rule or class")]
    Taken(String),
    #[error("only work-loss rules can be set to \"save\", and `{0}` is not one")]
    NothingToSave(String),
    #[error("{pattern:?} is not a valid pattern: {why}")]
    Glob { pattern: String, why: &'static str },
    #[error("`args` is not a valid regex: {}", .0.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))]
    Regex(regex::Error),
    #[error("this version of ai-sandbox reads policy version 1 only")]
    Version,
    #[error("`command` {0}")]
    Command(String),
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        write!(f, ": {}", self.problem)
    }
}

impl std::error::Error for PolicyError {}
