//! `ai-sandbox manual`: the man page and shell completions, for the release archive.

use std::io::{self, Write};

use clap_complete::Shell;

use crate::cli::Outcome;

#[derive(clap::Args)]
pub struct Args {
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Man,
    Bash,
    Zsh,
    Fish,
}

pub fn run(args: Args, mut command: clap::Command) -> Outcome {
    let mut text = Vec::new();
    let mut complete =
        |shell: Shell| clap_complete::generate(shell, &mut command, "ai-sandbox", &mut text);
    match args.format {
        Format::Bash => complete(Shell::Bash),
        Format::Zsh => complete(Shell::Zsh),
        Format::Fish => complete(Shell::Fish),
        Format::Man => clap_mangen::Man::new(command).render(&mut text)?,
    }
    io::stdout().write_all(&text)?;
    Ok(0)
}
