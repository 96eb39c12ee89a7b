//! `undo`: takes back what one run has changed, and keeps what came later.
//!
//! The working `files` are merged from checkpoints. The user's git puts back the `refs` and the `index`, and a gateway
//! what is on the `remote`. An undo leaves a record like any run's, so it can itself be undone.

mod files;
mod index;
mod refs;
mod remote;

use std::env;
use std::path::PathBuf;

use ai_sandbox_support::message::word;
use ai_sandbox_support::question::{self, Usual, confirm};

use self::files::Disk;
use self::remote::Remote;
use super::runs::wording::{age, command_line};
use super::runs::{self, Outcome, Recording, RunRecord};
use crate::config::places::Workspace;
use crate::config::{Name, Value};
use crate::{LaunchError, Result, print};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Undo {
    /// The id or the name of a run [default: this project's last run that changed anything]
    run: Option<String>,
    /// Also put back the refs that it pushed, and close the pull requests and issues that it opened
    #[arg(long, conflicts_with = "paths")]
    remote: bool,
    /// List what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Take back only the changes to these files and folders
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// What an undo will do and what it will leave, each as lines for a person.
#[derive(Default)]
struct Plan {
    /// The steps under each heading.
    steps: Vec<(&'static str, Vec<String>)>,
    left: Vec<String>,
}

impl Plan {
    fn add(&mut self, heading: &'static str, steps: Vec<String>) {
        if !steps.is_empty() {
            self.steps.push((heading, steps));
        }
    }

    fn print(&self) -> Result<()> {
        let left = ("These stay as they are:", self.left.clone());
        for (heading, lines) in self.steps.iter().chain([&left]) {
            if !lines.is_empty() {
                print(format_args!("\n{heading}"))?;
            }
            lines
                .iter()
                .try_for_each(|line| print(format_args!("  {line}")))?;
        }
        print("")
    }
}

/// Returns the exit status, which is 1 if the person has said no.
pub fn undo(args: &Undo) -> Result<u8> {
    let (run, id) = (find(args)?, Name::random()?);
    if run.outcome == Outcome::Running {
        let sandbox = run.sandbox.unwrap_or(run.id);
        return Err(LaunchError::StillRunning(sandbox));
    }
    let paths = files::paths_in(&run, &args.paths)?;
    let mut place = String::new();
    if !env::current_dir().is_ok_and(|here| here.starts_with(&run.project)) {
        place = format!(" in {}", word(&run.workspace));
    }
    // The user's logins and programs are looked for as they were for the run.
    let _ = env::set_current_dir(&run.workspace);
    print(format_args!(
        "Undoing run {}, which started {} ago{place}: {}",
        run.id,
        age(run.started),
        command_line(&run)
    ))?;

    let mut plan = Plan::default();
    let disk = Disk::plan(&run, paths, &mut plan)?;
    let mut remote = None;
    if args.remote {
        remote = Remote::plan(&run, &id, &mut plan)?;
    } else if args.paths.is_empty() {
        remote::name_what_remains(&run, &mut plan);
    }
    plan.print()?;
    if disk.is_none() && remote.is_none() {
        return print("There is nothing to take back.").map(|()| 0);
    }
    if args.dry_run {
        return print("This was a dry run, so nothing has been changed.").map(|()| 0);
    }
    if remote.is_some()
        && question::can_ask()
        && !confirm("Go on, and change the remote?", Usual::No)
    {
        return print("Nothing has been changed.").map(|()| 1);
    }

    let mut recording = Recording::begin(RunRecord {
        undoes: Some(run.id.clone()),
        is_partial: !args.paths.is_empty(),
        ..run.sequel(&id.text(), &["ai-sandbox", "undo", &run.id])
    })?;
    let on_disk = disk.map_or(Ok(()), |disk| disk.carry_out(&mut recording));
    let on_remote = remote
        .as_ref()
        .map_or(Ok(()), |it| it.carry_out(&mut recording));
    let (outcome, record) = (on_disk.and(on_remote), &mut recording.record);
    (record.outcome, record.status) = (Outcome::Exited, Some(u8::from(outcome.is_err())));
    record.error = outcome.as_ref().err().map(ToString::to_string);
    recording.conclude();
    let start = if outcome.is_ok() {
        "Done. To undo this"
    } else {
        "To undo what was done"
    };
    let option = if remote.is_some() { " --remote" } else { "" };
    print(format_args!("{start}, run: ai-sandbox undo {id}{option}"))?;
    outcome.map(|()| 0)
}

fn find(args: &Undo) -> Result<RunRecord> {
    if let Some(word) = &args.run {
        return runs::find(word);
    }
    let mut runs = runs::of_project(&Workspace::here()?.folder)?;
    // After an undo of one part of a run, the next is meant for the same run.
    let is_for_a_part = args.remote || !args.paths.is_empty();
    runs.retain(|run| {
        run.has_changed_anything() && !run.is_partial && !(is_for_a_part && run.undoes.is_some())
    });
    runs.pop().ok_or(LaunchError::Unusable(
        "no run has changed anything in this project",
    ))
}
