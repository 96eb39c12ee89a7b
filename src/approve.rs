//! `ai-sandbox approve`

use std::path::{Path, PathBuf};

use ai_sandbox_decisions::approval::{GRANT_TIME, Source, Store, Waiting};
use ai_sandbox_decisions::places;
use ai_sandbox_decisions::rules::GateRule;
use ai_sandbox_image::Gate;
use ai_sandbox_launcher::GATEWAY_FOLDER;
use ai_sandbox_support::message::{line, word};

use crate::cli::{Outcome, for_a_person, print};

#[derive(clap::Args)]
pub struct Args {
    /// The id from a refusal; with none, list what is waiting
    id: Option<String>,
    /// The folder of a gateway [default: your own requests, and those of the sandboxes that you run]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(
        "no request {0} is waiting; it may have been approved or have expired. `ai-sandbox approve` lists those that are"
    )]
    NoSuchRequest(String),
    #[error("{0} is not the folder of a gateway")]
    NoGateway(String),
}

pub fn run(Args { id, state }: Args) -> Outcome {
    // A gateway's container has the agent's image, and so its gate, but only there is the gateway's folder mounted.
    let beside =
        Some(Path::new(GATEWAY_FOLDER)).filter(|folder| Store::in_folder(folder).file().exists());
    if let Some(gate) = Gate::in_force().filter(|gate| !(gate.is_installed() && beside.is_some())) {
        let words = Vec::from_iter(["approve"].into_iter().chain(id.as_deref()));
        return for_a_person(&gate, GateRule::Approve, &words);
    }
    let folders = match state.as_deref().or(beside) {
        Some(folder) if !Store::in_folder(folder).file().exists() => {
            return Err(Error::NoGateway(word(folder)).into());
        }
        Some(folder) => vec![folder.to_owned()],
        None => places::state()
            .into_iter()
            .chain(places::gateways())
            .collect(),
    };
    let stores = folders.iter().map(|folder| Store::in_folder(folder));
    match id {
        Some(id) => approve(stores, &id),
        None => list(stores),
    }
}

fn approve(stores: impl Iterator<Item = Store>, id: &str) -> Outcome {
    for store in stores {
        if let Some(approved) = store.approve(id)? {
            print(describe(&approved))?;
            let minutes = GRANT_TIME.as_secs() / 60;
            print(match approved.request.host() {
                Some(_) => "Approved, for as long as that sandbox exists.".to_owned(),
                None => format!("Approved, for one retry within {minutes} minutes."),
            })?;
            return Ok(0);
        }
    }
    Err(Error::NoSuchRequest(word(id)).into())
}

fn list(stores: impl Iterator<Item = Store>) -> Outcome {
    let mut waiting = Vec::new();
    for store in stores {
        waiting.extend(store.waiting()?);
    }
    waiting.sort_by_key(|waiting| waiting.time);
    for request in &waiting {
        print(format_args!("{}\n", describe(request)))?;
    }
    print(if waiting.is_empty() {
        "Nothing is waiting for approval."
    } else {
        "To allow one of these, run: ai-sandbox approve ID"
    })?;
    Ok(0)
}

fn describe(waiting: &Waiting) -> String {
    let (id, request) = (line(&waiting.id), &waiting.request);
    let seconds = i64::try_from(waiting.time).unwrap_or_default();
    let time = jiff::Timestamp::from_second(seconds).unwrap_or_default();
    let layer = if request.source == Source::Shim {
        "a shim"
    } else {
        "the gateway"
    };
    let place = match &waiting.sandbox {
        Some(name) => format!(" in the sandbox {}", word(name)),
        None => String::new(),
    };
    format!("{id}  {time}  refused by {layer}{place}\n  {request}")
}
