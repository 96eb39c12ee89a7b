//! `ai-sandbox saved`

use std::path::PathBuf;

use ai_sandbox_decisions::Finding;
use ai_sandbox_denylist::{Action, Class, Program};
use ai_sandbox_git::saved::{Save, Store};
use ai_sandbox_image::Gate;
use ai_sandbox_shims::refuse_behind_gate;

use crate::cli::{Outcome, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// A directory of the repository
    #[arg(short = 'C', value_name = "DIR", global = true)]
    directory: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List this repository's saves, newest first
    List {
        /// Print a JSON list
        #[arg(long)]
        json: bool,
    },
    /// Show what one save holds
    Show { id: String },
    /// Put saved work back; newer work in its way is saved first
    Restore {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Delete saves for good; refused behind a gate
    Drop {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
}

pub fn run(args: Args) -> Outcome {
    if let (Command::Drop { ids }, Some(gate)) = (&args.command, Gate::in_force()) {
        let reason =
            "ai-sandbox saved drop would delete work that was saved before a discard".to_owned();
        let instead = "leave it, or ask the user to drop it from outside the gate";
        let finding = Finding::new(
            "git.saved.delete",
            Class::RecoveryLoss,
            Action::Block,
            reason,
            instead,
        );
        let words: Vec<_> = ["saved", "drop"]
            .into_iter()
            .chain(ids.iter().map(String::as_str))
            .collect();
        return Ok(refuse_behind_gate(&finding, &words, &gate.policy()?));
    }
    let git = Gate::open(None)?
        .shim(Program::Git)
        .ok_or("git is not installed")?;
    let store = Store::open(&git, args.directory.as_deref())?;
    let summary = |save: &Save| format!("{}  {}  {}", save.id, save.time, save.reason);
    let find_all = |ids: &[String]| {
        let found = ids.iter().map(|id| store.find(id));
        found.collect::<Result<Vec<_>, _>>()
    };
    match args.command {
        Command::List { json: true } => print_json(&store.list()?)?,
        Command::List { json: false } => store.list()?.iter().map(summary).try_for_each(print)?,
        Command::Show { id } => {
            let save = store.find(&id)?;
            let lines = store.describe(&save)?.join("\n  ");
            print(format_args!("{}\n  {lines}", summary(&save)))?;
        }
        Command::Drop { ids } => store.delete(&find_all(&ids)?)?,
        Command::Restore { ids } => {
            for save in find_all(&ids)? {
                // A closed stdout is no reason to stop half-way.
                store.restore(&save, |step| _ = print(step))?;
            }
        }
    }
    Ok(0)
}
