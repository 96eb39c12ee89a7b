//! `ai-sandbox gateway`

use std::io::{self, Read};
use std::path::Path;

use ai_sandbox_gateway::{Options, serve};
use ai_sandbox_support::files;

use crate::cli::{Outcome, PolicyArg};
use crate::entry;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Outcome {
    entry::use_built_in_resolver();
    serve(&args.options, args.policy.load()?)?;
    Ok(0)
}

/// Writes stdin to the file that a gateway's `--secrets-file` waits for.
pub fn receive(file: &Path) -> Outcome {
    let mut secrets = Vec::new();
    io::stdin().read_to_end(&mut secrets)?;
    files::replace(file, &secrets, 0o600)?;
    Ok(0)
}
