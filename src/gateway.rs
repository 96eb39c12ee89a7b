//! `ai-sandbox gateway`

use ai_sandbox_gateway::{Options, serve};
use ai_sandbox_launcher::Watch;

use crate::cli::{Outcome, PolicyArg};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    watch: Watch,
}

pub fn run(args: Args) -> Outcome {
    args.watch.start()?;
    serve(&args.options, args.policy.load()?)?;
    Ok(0)
}
