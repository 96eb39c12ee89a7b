//! `ai-sandbox manual`: the man page, shell completions and the AppArmor profile.

use std::io::{self, Write};
use std::path::Path;

use ai_sandbox_image::own_binary;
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
    /// The profile that lets this binary make user namespaces on Ubuntu
    Apparmor,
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
        Format::Apparmor => text = apparmor_profile(&own_binary()?)?.into(),
    }
    io::stdout().write_all(&text)?;
    Ok(0)
}

/// The shipped profile, for the binary at this path.
fn apparmor_profile(binary: &Path) -> Result<String, &'static str> {
    let is_plain =
        |path: &&str| !path.contains(|c: char| c.is_control() || "\"\\*?[]{}^@".contains(c));
    let path = binary.to_str().filter(is_plain);
    let path = path.ok_or(
        "this binary's path has a character that AppArmor would take for a pattern; move it",
    )?;
    Ok(include_str!("../launcher/apparmor/ai-sandbox").replace("/usr/local/bin/ai-sandbox", path))
}
