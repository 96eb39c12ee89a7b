//! `ai-sandbox saved`

use std::path::PathBuf;

use ai_sandbox_image::Gate;
use ai_sandbox_shims::gate::Program;
use ai_sandbox_shims::saved::{Save, Store};

use crate::cli::{Outcome, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// A directory of the repository
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    directory: PathBuf,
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
}

pub fn run(args: Args) -> Outcome {
    let git = Gate::open(None)?
        .shim(Program::Git)
        .ok_or("git is not installed")?;
    let store = Store::open(&git, &args.directory)?;
    let summary = |save: &Save| format!("{}  {}  {}", save.id, save.time, save.reason);
    match args.command {
        Command::List { json: true } => print_json(&store.list()?)?,
        Command::List { json: false } => store.list()?.iter().map(summary).try_for_each(print)?,
        Command::Show { id } => {
            let save = store.find(&id)?;
            print(format_args!(
                "{}\n  {}",
                summary(&save),
                store.describe(&save)?.join("\n  ")
            ))?;
        }
        Command::Restore { ids } => {
            for save in ids
                .iter()
                .map(|id| store.find(id))
                .collect::<Result<Vec<_>, _>>()?
            {
                // A closed stdout is no reason to stop half-way.
                store.restore(&save, |step| _ = print(step))?;
            }
        }
    }
    Ok(0)
}
