//! `ai-sandbox checkpoint`

use std::path::PathBuf;

use ai_sandbox_checkpoints::{Change, Checkpoint, Difference, MovedBranch};
use ai_sandbox_launcher::{Checkpoints, Contents};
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
    let checkpoints = Checkpoints::here(policy.load_in_project()?)?;
    match command {
        Command::Save { message, home } => {
            let contents = if home {
                Contents::FolderAndHome
            } else {
                Contents::Folder
            };
            print(
                checkpoints
                    .save(message.unwrap_or_default(), contents)?
                    .id(),
            )?;
        }
        Command::List { json } => {
            let mut all = checkpoints.list()?;
            all.reverse();
            if json {
                print_json(&Vec::from_iter(all.iter().map(as_json)))?;
            } else {
                all.iter().map(describe).try_for_each(print)?;
            }
        }
        Command::Diff { id } => {
            let (
                old,
                Difference {
                    files, branches, ..
                },
            ) = checkpoints.diff(id.as_deref())?;
            if files.is_empty() && branches.is_empty() {
                print(format_args!("Nothing has changed since {}", describe(&old)))?;
            } else {
                print(format_args!("Since {}", describe(&old)))?;
            }
            files.iter().map(describe_file).try_for_each(print)?;
            branches.iter().map(describe_branch).try_for_each(print)?;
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
    format!("{:8} {}", change.name(), word(path))
}

fn describe_branch(branch: &MovedBranch) -> String {
    let short = |commit: &Option<String>| match commit {
        Some(id) => word(format!("{id:.12}")),
        None => "(none)".to_owned(),
    };
    let mut name = word(&branch.name);
    if branch.repository.file_name().is_some() {
        name += &format!(" in {}", word(&branch.repository));
    }
    let (old, new) = (short(&branch.old), short(&branch.new));
    format!("branch   {name}: {old} -> {new}")
}
