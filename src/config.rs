//! `ai-sandbox config`

use ai_sandbox_codegen::agents::{ConfigFile, Configs};
use ai_sandbox_evaluate::grammars;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::cli::{Outcome, PolicyArg, print};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = targets())]
    target: String,
    #[command(flatten)]
    policy: PolicyArg,
}

fn targets() -> PossibleValuesParser {
    ConfigFile::all()
        .map(|file| PossibleValue::new(file.name).help(file.help))
        .into()
}

pub fn run(args: Args) -> Outcome {
    let file = ConfigFile::all()
        .find(|file| file.name == args.target)
        .ok_or("no such config")?;
    let configs = Configs::new(&args.policy.load()?, grammars);
    print((file.render)(&configs).trim_end())?;
    Ok(0)
}
