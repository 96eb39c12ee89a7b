//! The real tools, and the guard that stands in front of them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_support::host::is_executable;

use crate::{Error, process};

/// A program that a case can need.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Executable {
    Gated(Program),
    Node,
    Curl,
    Glab,
    Rustc,
}

impl Executable {
    pub const GIT: Self = Self::Gated(Program::Git);
    pub const GH: Self = Self::Gated(Program::Gh);
    pub const NPM: Self = Self::Gated(Program::Npm);
    pub const UNGATED: [Self; 4] = [Self::Node, Self::Curl, Self::Glab, Self::Rustc];

    pub fn all() -> impl Iterator<Item = Self> {
        let gated = Program::ALL.map(Self::Gated);
        gated.into_iter().chain(Self::UNGATED)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gated(program) => program.name(),
            Self::Node => "node",
            Self::Curl => "curl",
            Self::Glab => "glab",
            Self::Rustc => "rustc",
        }
    }

    /// The interpreter that this program needs, if it is always a script.
    pub(crate) fn interpreter(self) -> Option<Self> {
        let scripts = [Tool::Npm, Tool::Yarn, Tool::Corepack];
        match self {
            Self::Gated(program) if scripts.contains(&program.tool()) => Some(Self::Node),
            _ => None,
        }
    }

    /// Whether its program at `path` may only stand for a tool that has yet to be downloaded, as those of corepack and
    /// rustup do. npm comes with Node, so only corepack's own file is excused from starting.
    pub(crate) fn may_be_a_placeholder(self, path: &Path) -> bool {
        match self {
            Self::Gated(Program::Pnpm | Program::Yarn | Program::Cargo) => true,
            _ => path.with_file_name("").ends_with("corepack/dist"),
        }
    }
}

impl fmt::Display for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The absolute path of each tool that is present.
pub type ToolPaths = BTreeMap<Executable, PathBuf>;

/// The real tools, with no guard in front of them.
#[derive(Clone, Debug)]
pub struct Tools {
    pub paths: ToolPaths,
    /// Git's own exec-path, so that the children of a bare git are bare too.
    pub git_exec_path: PathBuf,
}

impl Tools {
    /// Takes each tool from the first of `directories` that has it, or else from PATH.
    pub fn find(directories: &[PathBuf]) -> Result<Self, Error> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let inherited: Vec<_> = std::env::split_paths(&path).collect();
        let locate = |tool: Executable| {
            let candidates = directories.iter().chain(&inherited);
            let found = candidates
                .map(|directory| directory.join(tool.name()))
                .find(|file| file.is_absolute() && is_executable(file))?;
            Some((tool, found))
        };
        let paths: ToolPaths = Executable::all().filter_map(locate).collect();
        let git = paths.get(&Executable::GIT).ok_or(Error::NoGit)?;
        let printed = process::stdout_of(Command::new(git).env_clear().arg("--exec-path"))?;
        Ok(Self {
            git_exec_path: printed.trim_end().into(),
            paths,
        })
    }
}

/// The way in which the gate under test is put in front of a command.
#[derive(Clone, Debug)]
pub enum Guard {
    /// No gate: guarded runs use the real tools.
    None,
    /// Words put before the shell, such as `/usr/bin/ai-sandbox exec --`.
    Prefix(Vec<OsString>),
    /// The shims of an installed gate. A tool that is not listed stays bare.
    Installed(ToolPaths),
}

/// A tool's major and minor version.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Version(pub u32, pub u32);

impl FromStr for Version {
    type Err = Error;

    /// Reads the first version in `text`, which may be all that `--version` printed.
    fn from_str(text: &str) -> Result<Self, Error> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.')
            .find_map(|word| {
                let mut numbers = word.split('.').map(|number| number.parse().ok());
                Some(Self(numbers.next()??, numbers.next()??))
            })
            .ok_or_else(|| Error::Version(text.to_owned()))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn npm_may_be_a_placeholder_only_if_it_is_corepacks() {
        let may_be = |path: &str| Executable::NPM.may_be_a_placeholder(path.as_ref());
        assert!(may_be("/lib/node_modules/corepack/dist/npm.js"));
        assert!(!may_be("/lib/node_modules/npm/bin/npm-cli.js"));
    }

    #[test]
    fn versions_are_read_from_each_tools_wording() {
        let read = |text: &str| text.parse::<Version>().ok();
        assert_eq!(read("git version 2.39.5\n"), Some(Version(2, 39)));
        assert_eq!(
            read("gh version 2.102.0 (2026-01-02)"),
            Some(Version(2, 102))
        );
        assert_eq!(read("v20.20.2"), Some(Version(20, 20)));
        assert_eq!(read("gh version DEV."), None);
    }
}
