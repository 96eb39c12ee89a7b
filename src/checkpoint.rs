//! `ai-sandbox checkpoint`

use std::path::PathBuf;

use ai_sandbox_checkpoints::{Change, Checkpoint, Difference, MovedBranch};
use ai_sandbox_launcher::Checkpoints;
use ai_sandbox_support::message::{line, word};
use jiff::{Timestamp, Unit};
use serde_json::{Value, json};

use crate::cli::{Outcome, PolicyArg, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Save this folder, and print the checkpoint's id
    Save {
        #[arg(short, long, value_name = "TEXT")]
        message: Option<String>,
        /// Also save the home volume of this folder's sandbox
        #[arg(long)]
        home: bool,
    },
    /// List this folder's checkpoints, newest first
    List {
        #[arg(long)]
        json: bool,
    },
    /// Show what has changed since a checkpoint
    Diff {
        /// [default: the start of the last run]
        id: Option<String>,
    },
    /// Make this folder, or some paths in it, as it was; takes a checkpoint first
    Restore { id: String, paths: Vec<PathBuf> },
    /// Delete the checkpoints that are over the limits of age and size
    Prune,
}

pub fn run(Args { policy, command }: Args) -> Outcome {
    let checkpoints = Checkpoints::here(policy.load()?)?;
    match command {
        Command::Save { message, home } => {
            print(checkpoints.save(message.unwrap_or_default(), home)?.id())?
        }
        Command::List { json: true } => print_json(&Vec::from_iter(
            checkpoints.list()?.iter().rev().map(as_json),
        ))?,
        Command::List { json: false } => checkpoints
            .list()?
            .iter()
            .rev()
            .map(describe)
            .try_for_each(print)?,
        Command::Diff { id } => {
            let (old, Difference { files, branches }) = checkpoints.diff(id.as_deref())?;
            let start = if files.is_empty() && branches.is_empty() {
                "Nothing has changed since"
            } else {
                "Since"
            };
            print(format_args!("{start} {}", describe(&old)))?;
            files
                .iter()
                .map(describe_file)
                .chain(branches.iter().map(describe_branch))
                .try_for_each(print)?;
        }
        Command::Restore { id, paths } => checkpoints.restore(&id, &paths)?,
        Command::Prune => print(format_args!(
            "Checkpoints deleted: {}",
            checkpoints.prune()?
        ))?,
    }
    Ok(0)
}

fn as_json(checkpoint: &Checkpoint) -> Value {
    let time = Timestamp::try_from(checkpoint.time)
        .and_then(|time| time.round(Unit::Second))
        .unwrap_or_default();
    json!({
        "id": checkpoint.id(),
        "time": time.to_string(),
        "kind": checkpoint.label.kind,
        "message": checkpoint.label.message,
        "home": checkpoint.has_home(),
    })
}

fn describe(checkpoint: &Checkpoint) -> String {
    let fields = as_json(checkpoint);
    let [id, time, kind, message] = ["id", "time", "kind", "message"]
        .map(|name| line(fields[name].as_str().unwrap_or_default()));
    let home = if checkpoint.has_home() {
        " (with home)"
    } else {
        ""
    };
    format!("{id}  {time}  {kind}{home}  {message}")
        .trim_end()
        .to_owned()
}

fn describe_file((path, change): &(PathBuf, Change)) -> String {
    let change = match change {
        Change::Added => "added",
        Change::Changed => "changed",
        Change::Deleted => "deleted",
        Change::LeftOut => "left out",
    };
    format!("{change:8} {}", word(path))
}

fn describe_branch(
    MovedBranch {
        repository,
        name,
        old,
        new,
    }: &MovedBranch,
) -> String {
    let [old, new] = [old, new].map(|commit| {
        commit.as_ref().map_or("(none)".to_owned(), |id| {
            word(String::from_iter(id.chars().take(12)))
        })
    });
    let place = repository
        .file_name()
        .map(|_| format!(" in {}", word(repository)))
        .unwrap_or_default();
    format!("branch   {}{place}: {old} -> {new}", word(name))
}
