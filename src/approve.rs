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
        return for_a_person(
            &gate,
            GateRule::Approve,
            &Vec::from_iter(["approve"].into_iter().chain(id.as_deref())),
        );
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
            match approved.request.host() {
                Some(_) => print("Approved, for as long as that sandbox exists.")?,
                None => print(format_args!(
                    "Approved, for one retry within {} minutes.",
                    GRANT_TIME.as_secs() / 60
                ))?,
            }
            return Ok(0);
        }
    }
    Err(Error::NoSuchRequest(word(id)).into())
}

fn list(stores: impl Iterator<Item = Store>) -> Outcome {
    let mut waiting = stores
        .map(|store| store.waiting())
        .collect::<Result<Vec<_>, _>>()?
        .concat();
    waiting.sort_by_key(|waiting| waiting.time);
    waiting
        .iter()
        .try_for_each(|waiting| print(format_args!("{}\n", describe(waiting))))?;
    print(if waiting.is_empty() {
        "Nothing is waiting for approval."
    } else {
        "To allow one of these, run: ai-sandbox approve ID"
    })?;
    Ok(0)
}

fn describe(
    Waiting {
        id,
        time,
        sandbox,
        request,
    }: &Waiting,
) -> String {
    let time = i64::try_from(*time)
        .ok()
        .and_then(|time| jiff::Timestamp::from_second(time).ok())
        .unwrap_or_default();
    let layer = if request.source == Source::Shim {
        "a shim"
    } else {
        "the gateway"
    };
    let place = sandbox
        .as_ref()
        .map(|name| format!(" in the sandbox {}", word(name)))
        .unwrap_or_default();
    format!(
        "{}  {time}  refused by {layer}{place}\n  {request}",
        line(id)
    )
}
