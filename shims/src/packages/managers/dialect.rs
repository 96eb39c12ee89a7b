//! How the package managers' command lines differ, beyond their commands and options.

use ai_sandbox_denylist::{Program, Tool};

pub(super) struct Dialect {
    /// Words that the command follows, each with the number of operands that come between.
    pub prefixes: &'static [(&'static str, usize)],
    /// Whether a word before the command only says where or with which version it runs.
    pub is_context: fn(&str) -> bool,
    /// The commands whose operands are another program and its arguments.
    pub launchers: &'static [&'static str],
    /// The command that gets any word that is no command.
    pub fallback: Option<&'static str>,
    /// The first word without a dash is the command, even after an option that needs a value.
    pub picks_command_first: bool,
    /// As in npm, `--dry-run` may be cut short, and may have `true` or `false` as the next word.
    pub has_npm_switches: bool,
}

const PLAIN: Dialect = Dialect {
    prefixes: &[],
    is_context: |_| false,
    launchers: &["run"],
    fallback: Some("run"),
    picks_command_first: false,
    has_npm_switches: false,
};

impl Dialect {
    pub fn of(tool: Tool) -> Self {
        match tool {
            Tool::Pnpm => Self {
                prefixes: &[
                    ("recursive", 0),
                    ("multi", 0),
                    ("m", 0),
                    ("pm", 0),
                    ("with", 1),
                ],
                launchers: &["dlx", "exec", "run"],
                has_npm_switches: true,
                ..PLAIN
            },
            Tool::Yarn => Self {
                prefixes: &[("workspace", 1), ("workspaces", 0), ("foreach", 0)],
                is_context: |word| word.contains('/') || word == "." || word == "..",
                launchers: &["dlx", "exec", "run"],
                ..PLAIN
            },
            Tool::Bun => Self {
                launchers: &["exec", "run", "x"],
                picks_command_first: true,
                ..PLAIN
            },
            // The root command gets aliases and plugins.
            Tool::Cargo => Self {
                is_context: |word| word.starts_with('+'),
                launchers: &[""],
                fallback: Some(""),
                ..PLAIN
            },
            Tool::Uv => Self {
                launchers: &["run", "tool run"],
                fallback: None,
                ..PLAIN
            },
            Tool::Corepack | Tool::Git | Tool::Gh | Tool::Npm => PLAIN,
        }
    }
}

/// The command that a program such as `bunx` is short for.
pub(super) fn implied_command(program: Program) -> &'static str {
    match program {
        Program::Pnpx | Program::Pnx => "dlx",
        Program::Bunx => "x",
        Program::Uvx => "tool run",
        _ => "",
    }
}
