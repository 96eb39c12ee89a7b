//! `prune`: shows what each project keeps on this machine, and removes what is stale.

mod survey;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ai_sandbox_support::message::line;
use ai_sandbox_support::question::{self, Usual, confirm};
use ai_sandbox_support::{Lock, Sharing, Wait, files};

use super::checkpoints::Checkpoints;
use super::table;
use crate::backends::{self, Stored};
use crate::config::EngineName;
use crate::config::clones::CloneFolder;
use crate::{LaunchError, Result, print, warn};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Prune {
    /// Also remove what is not stale, unless a sandbox uses it
    #[arg(long)]
    all: bool,
    /// Show what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

/// Something that ai-sandbox keeps.
struct Item {
    /// The project that it belongs to, as a heading. An image belongs to none.
    project: Option<String>,
    /// What it is, such as `home`, and which one.
    kind: &'static str,
    name: String,
    /// The bytes that it takes, if that can be told.
    size: Option<u64>,
    standing: Standing,
    /// What it may hold that exists nowhere else, as the end of a sentence.
    sole_work: Option<String>,
    removal: Removal,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    InUse,
    /// A later run or an undo may want it.
    Current,
    /// It is no longer wanted, for this reason.
    Stale(&'static str),
}

enum Removal {
    /// Folders of the user's state. One that another process has locked stays.
    Folders(Vec<PathBuf>),
    Clone(CloneFolder, Option<Checkpoints>),
    /// The objects that a workspace's clones borrow, and how the names of those begin.
    Pool(PathBuf, String),
    Stored(EngineName, Stored),
}

pub fn prune(args: &Prune) -> Result<()> {
    let items = survey::all(args)?;
    if items.is_empty() {
        return print("ai-sandbox keeps nothing on this machine.");
    }
    let is_due = |item: &&Item| match item.standing {
        Standing::InUse => false,
        Standing::Current => args.all,
        Standing::Stale(_) => true,
    };
    show(&items, |item| is_due(&item))?;
    let due = Vec::from_iter(items.iter().filter(is_due));
    if args.dry_run {
        let size = human_size(due.iter().filter_map(|item| item.size).sum());
        return print(format_args!(
            "This was a dry run. Up to {size} would be freed."
        ));
    }
    let (mut freed, mut failures, mut spared) = (0, 0, 0);
    for item in due {
        if let Some(work) = &item.sole_work {
            let subject = format!(
                "The {} of {}",
                item.title(),
                item.project.as_deref().unwrap_or("no project")
            );
            if !question::can_ask() || !confirm(&format!("{subject} {work}. Remove it?"), Usual::No)
            {
                spared += 1;
                continue;
            }
        }
        match item.removal.carry_out(item.sole_work.is_some()) {
            Ok(true) => freed += item.size.unwrap_or(0),
            Ok(false) => {}
            Err(error) => {
                warn(&format!("the {} was not removed", item.title()), error);
                failures += 1;
            }
        }
    }
    print(format_args!("Freed {}.", human_size(freed)))?;
    if spared > 0 && !question::can_ask() {
        print(
            "What may be the only copy of some work was kept; run this on a terminal to be asked about it.",
        )?;
    }
    match failures {
        0 => Ok(()),
        _ => Err(LaunchError::Unusable(
            "not all that was stale could be removed",
        )),
    }
}

/// Prints a table for each project.
fn show(items: &[Item], is_due: impl Fn(&Item) -> bool) -> Result<()> {
    let mut projects = BTreeMap::<_, Vec<&Item>>::new();
    for item in items {
        projects
            .entry(item.project.as_deref().unwrap_or("Shared by all projects"))
            .or_default()
            .push(item);
    }
    for (heading, items) in projects {
        let row = |item: &&Item| {
            let reason = match item.standing {
                Standing::Stale(why) => format!(": {why}"),
                _ => String::new(),
            };
            let fate = match (item.standing, is_due(item), &item.sole_work) {
                (Standing::InUse, ..) => "in use".to_owned(),
                (_, false, _) => "keep".to_owned(),
                (_, true, Some(work)) => format!("ask{reason}; it {work}"),
                (_, true, None) => format!("remove{reason}"),
            };
            vec![
                item.title(),
                item.size.map_or("?".to_owned(), human_size),
                fate,
            ]
        };
        print(heading)?;
        for text in table::lines(&Vec::from_iter(items.iter().map(row))) {
            print(format_args!("  {text}"))?;
        }
        print("")?;
    }
    Ok(())
}

impl Item {
    fn title(&self) -> String {
        format!("{} {}", self.kind, line(&self.name))
            .trim_end()
            .to_owned()
    }
}

impl Removal {
    /// Returns false if a sandbox has begun to use it, or if a clone that needs it has stayed. `is_confirmed` says that
    /// the user has given up the work in it.
    fn carry_out(&self, is_confirmed: bool) -> Result<bool> {
        let lock = |path: &PathBuf| Lock::acquire(path, Sharing::Exclusive, Wait::Never);
        match self {
            Self::Folders(folders) => {
                for folder in folders {
                    if let Some(_lock) = lock(folder)? {
                        files::remove_tree(folder)?;
                    }
                }
            }
            Self::Clone(clone, checkpoints) => {
                let Some(_lock) = lock(&clone.path)? else {
                    return Ok(false);
                };
                // It may have been used again while the user was asked about something else.
                if !is_confirmed && clone.is_made() && clone.returned().load()?.is_none() {
                    return Ok(false);
                }
                clone.remove()?;
                checkpoints
                    .iter()
                    .try_for_each(|it| it.forget_clone(&clone.name))?;
            }
            Self::Pool(folder, prefix) => match lock(folder)? {
                Some(_lock) if survey::clones_of(prefix)?.is_empty() => files::remove_tree(folder)?,
                _ => return Ok(false),
            },
            Self::Stored(engine, stored) => backends::runner(*engine)?.discard(stored)?,
        }
        Ok(true)
    }
}

fn human_size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes >> 10),
        0x10_0000..0x4000_0000 => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}
