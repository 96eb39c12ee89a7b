//! The table of the tools that the gate stands in front of.

use std::ffi::OsStr;

/// Declares [`Tool`] and [`Program`] from one table, so that no list of them can miss an entry.
macro_rules! tools {
    ($($tool:ident { name: $name:literal, programs: [$($program:ident = $file:literal),+], help: $help:literal })+) => {
        /// A tool with a grammar of its own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Tool { $($tool),+ }

        /// A program that gets a shim. One tool can have several: `npx` is a way to spell `npm exec`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Program { $($($program),+),+ }

        impl Tool {
            pub const ALL: [Self; [$($name),+].len()] = [$(Self::$tool),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$tool => $name),+ }
            }

            /// The command that lists this tool's commands.
            pub fn help(self) -> &'static str {
                match self { $(Self::$tool => $help),+ }
            }
        }

        impl Program {
            pub const ALL: [Self; [$($($file),+),+].len()] = [$($(Self::$program),+),+];

            pub fn name(self) -> &'static str {
                match self { $($(Self::$program => $file),+),+ }
            }

            pub fn tool(self) -> Tool {
                match self { $($(Self::$program)|+ => Tool::$tool),+ }
            }
        }
    };
}

tools! {
    Git { name: "git", programs: [Git = "git"], help: "git help --all" }
    Gh { name: "gh", programs: [Gh = "gh"], help: "gh help" }
    Npm { name: "npm", programs: [Npm = "npm", Npx = "npx"], help: "npm help" }
    Pnpm { name: "pnpm", programs: [Pnpm = "pnpm", Pn = "pn", Pnpx = "pnpx", Pnx = "pnx"], help: "pnpm help --all" }
    Yarn { name: "yarn", programs: [Yarn = "yarn", Yarnpkg = "yarnpkg"], help: "yarn help" }
    Bun { name: "bun", programs: [Bun = "bun", Bunx = "bunx"], help: "bun --help" }
    Corepack { name: "corepack", programs: [Corepack = "corepack"], help: "corepack --help" }
    Cargo { name: "cargo", programs: [Cargo = "cargo"], help: "cargo --list" }
    Uv { name: "uv", programs: [Uv = "uv", Uvx = "uvx"], help: "uv help" }
}

impl Tool {
    pub fn manages_packages(self) -> bool {
        !matches!(self, Self::Git | Self::Gh)
    }

    /// Splits `git stash drop` into the tool and `stash drop`.
    pub fn split(command: &str) -> Option<(Self, &str)> {
        let (name, rest) = command.split_once(' ').unwrap_or((command, ""));
        let tool = Self::ALL.into_iter().find(|tool| tool.name() == name)?;
        Some((tool, rest))
    }
}

impl Program {
    /// Whether it has its tool's own name, as `npm` does and `npx` does not.
    pub fn is_main(self) -> bool {
        self.name() == self.tool().name()
    }

    /// The program with this file name. git also goes by dashed names, such as `git-push`.
    pub fn named(name: &OsStr) -> Option<Self> {
        if name.as_encoded_bytes().starts_with(b"git-") {
            return Some(Self::Git);
        }
        Self::ALL.into_iter().find(|program| name == program.name())
    }
}
