//! `ai-sandbox review`, `undo` and `prune`

use ai_sandbox_decisions::rules::GateRule;
use ai_sandbox_image::Gate;
use ai_sandbox_launcher::{self as launcher, Form, Prune, Selection, Undo};
use jiff::Timestamp;

use crate::cli::{Outcome, for_a_person, since};

#[derive(clap::Args)]
pub struct Args {
    /// The id or the name of a run [default: this project's last run that changed anything]
    run: Option<String>,
    /// Show each run since a time, such as 12h, 2d or 2027-03-01T09:00Z
    #[arg(long, value_name = "TIME", value_parser = since, conflicts_with = "run")]
    since: Option<Timestamp>,
    /// Also show the changes as a diff, with the values of secrets masked
    #[arg(short, long)]
    patch: bool,
    /// Print the runs and the requests as JSON
    #[arg(long, conflicts_with = "patch")]
    json: bool,
}

pub fn review(args: Args) -> Outcome {
    let selection = match (args.run, args.since) {
        (Some(run), _) => Selection::Run(run),
        (None, Some(time)) => Selection::Since(time),
        (None, None) => Selection::Latest,
    };
    let form = match (args.json, args.patch) {
        (true, _) => Form::Json,
        (false, true) => Form::TextWithPatch,
        (false, false) => Form::Text,
    };
    launcher::review(&selection, form)?;
    Ok(0)
}

pub fn undo(args: &Undo) -> Outcome {
    match Gate::in_force() {
        Some(gate) => for_a_person(&gate, GateRule::Undo, &["undo"]),
        None => Ok(launcher::undo(args)?),
    }
}

pub fn prune(args: &Prune) -> Outcome {
    match Gate::in_force() {
        Some(gate) => for_a_person(&gate, GateRule::Prune, &["prune"]),
        None => Ok(launcher::prune(args).map(|()| 0)?),
    }
}
