//! A program that a launcher such as `npx` would start.

use ai_sandbox_denylist::Program;
use ai_sandbox_evaluate::Unknown;

use super::spec::package_name;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Launch {
    /// A package's name without its version, or a program's without its directory.
    pub program: String,
    pub args: Vec<String>,
}

impl Launch {
    pub fn of(words: &[String]) -> Result<Option<Self>, Unknown> {
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            // Python's way to give a version is `twine==7.0`.
            let word = word.split("==").next().unwrap_or(word);
            if let Some((name, _)) = word.split_once('=')
                && !name.contains(['/', '-', ':'])
            {
                continue;
            }
            let program = package_name(word)?;
            // These only start the command that follows them.
            let is_preamble = program == "cross-env"
                || (program.starts_with("python") && words.next_if(|next| *next == "-m").is_some());
            if !is_preamble {
                let args = words.cloned().collect();
                return Ok(Some(Self { program, args }));
            }
        }
        Ok(None)
    }

    pub fn package_manager(&self) -> Option<Program> {
        match self.program.as_str() {
            "@pnpm/exe" => Some(Program::Pnpm),
            "@yarnpkg/cli-dist" => Some(Program::Yarn),
            name => {
                Program::named(name.as_ref()).filter(|program| program.tool().manages_packages())
            }
        }
    }
}
