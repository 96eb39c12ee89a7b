//! `ai-sandbox approve`

use std::io;
use std::path::{Path, PathBuf};

use ai_sandbox_decisions::approval::{GRANT_TIME, Source, Store, Waiting};
use ai_sandbox_decisions::places;
use ai_sandbox_decisions::rules::GateRule;
use ai_sandbox_image::Gate;
use ai_sandbox_launcher::{Approved, GATEWAY_FOLDER};
use ai_sandbox_support::StateError;
use ai_sandbox_support::message::{line, word};
use ai_sandbox_support::question::{Usual, can_ask, confirm};

use crate::cli::{Outcome, for_a_person, print};

/// The exit status after the person has said no.
const EXIT_DECLINED: u8 = 1;

#[derive(clap::Args)]
pub struct Args {
    /// The id from a refusal; with none, list what is waiting
    id: Option<String>,
    /// Carry the operation out now, once, in the sandbox of the run that asked
    #[arg(long, requires = "id", conflicts_with_all = ["deny", "state"])]
    run: bool,
    /// Remove the request, or its grant if that has not been used
    #[arg(long, requires = "id")]
    deny: bool,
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

pub fn run(
    Args {
        id,
        run,
        deny,
        state,
    }: Args,
) -> Outcome {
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
        None => places::with_requests(),
    };
    let stores = folders.iter().map(|folder| Store::in_folder(folder));
    let Some(id) = id else {
        return list(stores);
    };
    let missing = || Error::NoSuchRequest(word(&id));
    let (store, waiting) = find(stores, &id)?.ok_or_else(missing)?;
    if deny {
        store.take(&id)?.ok_or_else(missing)?;
        print(format_args!("{}\nDenied.", describe(&waiting)))?;
        return Ok(0);
    }
    if run {
        let approved = Approved::check(&store, &waiting)?;
        return match is_confirmed(&waiting, "Carry this out now?")? {
            true => Ok(approved.carry_out()?),
            false => Ok(EXIT_DECLINED),
        };
    }
    if store.waiting()?.iter().all(|it| it.id != id) {
        return Err(missing().into());
    }
    if !is_confirmed(&waiting, "Approve this?")? {
        return Ok(EXIT_DECLINED);
    }
    store.approve(&id)?.ok_or_else(missing)?;
    print(grant_in_words(&store, &waiting))?;
    Ok(0)
}

/// The request or the unused grant with this id, and its store. A store that cannot be read hides no other.
fn find(
    stores: impl Iterator<Item = Store>,
    id: &str,
) -> Result<Option<(Store, Waiting)>, StateError> {
    let mut outcome = Ok(None);
    for store in stores {
        match store.find(id) {
            Ok(Some(waiting)) => return Ok(Some((store, waiting))),
            Ok(None) => {}
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

/// Shows a request, and on a terminal asks about it.
fn is_confirmed(waiting: &Waiting, question: &str) -> io::Result<bool> {
    print(describe(waiting))?;
    if !can_ask() || confirm(question, Usual::No) {
        return Ok(true);
    }
    print(format_args!(
        "It still waits; to remove it, run: ai-sandbox approve {} --deny",
        line(&waiting.id)
    ))?;
    Ok(false)
}

fn grant_in_words(store: &Store, approved: &Waiting) -> String {
    let minutes = GRANT_TIME.as_secs() / 60;
    let has_no_sandbox = places::projects()
        .iter()
        .any(|folder| store.file().starts_with(folder));
    match (approved.request.host(), has_no_sandbox) {
        (Some(_), false) => "Approved, for as long as that sandbox exists.".to_owned(),
        (Some(_), true) => {
            "Approved. That sandbox has ended, so this is for the next one in the same folder."
                .to_owned()
        }
        (None, false) => format!("Approved, for one retry within {minutes} minutes."),
        (None, true) => format!(
            "Approved, for one retry within {minutes} minutes. That sandbox has ended, so the next run in the same folder can make it, or: ai-sandbox approve {} --run",
            line(&approved.id)
        ),
    }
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
        "To allow one of these, run: ai-sandbox approve ID\nWith --run, that also carries it out, and with --deny it removes it."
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
