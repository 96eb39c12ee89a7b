//! `ai-sandbox gateway`

use ai_sandbox_gateway::{Options, serve};

use crate::cli::{Outcome, PolicyArg};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Outcome {
    serve(&args.options, args.policy.load()?)?;
    Ok(0)
}
