//! Finds all that ai-sandbox keeps for this user, and judges what is stale.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ai_sandbox_decisions::places::projects;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_support::clock;
use ai_sandbox_support::message::{some_of, word};
use walkdir::WalkDir;

use super::{Item, Prune, Removal, Standing};
use crate::backends::{self, Stored};
use crate::config::clones::{CloneFolder, POOL};
use crate::config::places::{self, Workspace};
use crate::config::{EngineName, Value};
use crate::git::wary_git;
use crate::host::checkpoints::{Checkpoints, STORE};
use crate::host::guard::own_builds::OWN_BUILDS;
use crate::host::home::Home;
use crate::host::record::Record;
use crate::host::runs::record::now;
use crate::host::runs::wording::count;
use crate::host::runs::{self, Outcome, RunFolder, RunRecord};
use crate::{Result, warn};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a record is kept. Its checkpoints are kept as long.
const RECORD_AGE: Duration = DAY.saturating_mul(30);
/// How long an image that no project uses is kept. Another user of the same engine may have just built it.
const IMAGE_AGE: Duration = DAY.saturating_mul(7);
const GONE: &str = "the project is gone";

/// A workspace that has a folder in the user's state.
struct Project {
    /// The name with which those of its volumes and clones begin.
    name: String,
    state: PathBuf,
    /// `None` if only version 0.1 has used it.
    workspace: Option<Workspace>,
}

/// What sandboxes and requests still need.
#[derive(Default)]
struct Needed {
    /// The names of the workspaces that have a sandbox, and of the volumes that one mounts.
    workspaces: BTreeSet<String>,
    volumes: BTreeSet<PathBuf>,
    /// The names of the sandboxes that have a clone, each after its workspace's.
    sandboxes: BTreeSet<(String, String)>,
    /// The ids of the runs that go on or have a request waiting, and the names of their clones.
    runs: BTreeSet<String>,
    clones: BTreeSet<String>,
}

pub(super) fn all(args: &Prune) -> Result<Vec<Item>> {
    let (records, mut items) = (runs::all()?, Vec::new());
    let needed = Needed::now(&records)?;
    let projects = Vec::from_iter(projects().into_iter().filter_map(Project::at));
    let mut stored = Vec::new();
    for engine in [EngineName::Native].into_iter().chain(backends::engines()) {
        let Ok(runner) = backends::runner(engine) else {
            continue;
        };
        match runner.stored() {
            Ok(all) => stored.extend(all.into_iter().map(|it| (engine, it))),
            Err(error) => warn(&format!("what {} keeps is left out", engine.text()), error),
        }
    }
    let images = BTreeSet::from_iter(projects.iter().filter_map(Project::image));
    for (engine, stored) in stored {
        items.extend(match &stored {
            Stored::Volume { .. } => volume(engine, stored, &projects, &needed),
            Stored::Image { .. } => image(engine, stored, &images),
        });
    }
    for project in &projects {
        items.extend(project.clones(&needed)?);
        items.extend(project.checkpoints(&needed, args));
        items.extend(project.builds(&needed));
        let has_lasting_clone = |item: &Item| {
            let is_its =
                matches!(&item.removal, Removal::Clone(clone, _) if project.owns(&clone.name));
            is_its && !matches!(item.standing, Standing::Stale(_))
        };
        let pool = project.pool(items.iter().any(has_lasting_clone), &needed);
        items.extend(pool);
    }
    items.extend(of_records(&records, &needed)?);
    Ok(items)
}

impl Needed {
    fn now(records: &[RunRecord]) -> Result<Self> {
        let mut needed = Self::default();
        for (name, record) in Record::all()? {
            let workspace = Workspace::at(&record.workspace).name();
            needed
                .volumes
                .extend(record.options()?.volume.into_iter().map(|it| it.source));
            needed.sandboxes.insert((workspace.clone(), name.text()));
            needed.workspaces.insert(workspace);
        }
        let waiting = runs::waiting_requests();
        let operations = Vec::from_iter(waiting.iter().filter(|it| it.request.host().is_none()));
        for run in records {
            if run.outcome == Outcome::Running || operations.iter().any(|it| run.has_made(it)) {
                needed.runs.insert(run.id.clone());
                needed.clones.extend(run.clone.clone());
            }
        }
        Ok(needed)
    }
}

impl Project {
    fn at(state: PathBuf) -> Option<Self> {
        Some(Self {
            name: state.file_name()?.to_str()?.to_owned(),
            workspace: Workspace::of_state_folder(&state),
            state,
        })
    }

    fn heading(&self) -> Option<String> {
        Some(
            self.workspace
                .as_ref()
                .map_or(self.name.clone(), |it| word(&it.folder)),
        )
    }

    /// What follows the project's name in that of one of its volumes or clones.
    fn rest_of<'n>(&self, name: &'n str) -> Option<&'n str> {
        name.strip_prefix(&self.name)?.strip_prefix('-')
    }

    fn owns(&self, name: &str) -> bool {
        self.rest_of(name).is_some()
    }

    /// Whether its folder is known to be gone. One that cannot be looked at is not.
    fn is_gone(&self) -> bool {
        self.workspace
            .as_ref()
            .is_some_and(|it| matches!(it.folder.try_exists(), Ok(false)))
    }

    /// The standing of what the project as a whole uses.
    fn standing(&self, needed: &Needed) -> Standing {
        if needed.workspaces.contains(&self.name) {
            Standing::InUse
        } else if self.is_gone() {
            Standing::Stale(GONE)
        } else {
            Standing::Current
        }
    }

    /// The image of its latest sandbox.
    fn image(&self) -> Option<String> {
        let home = Home::in_state_folder(&self.state).load().ok()??;
        Some(home.volume.image).filter(|_| !self.is_gone())
    }

    fn checkpoints_of_folder(&self) -> Option<Checkpoints> {
        Some(Checkpoints::of(
            &self.workspace.as_ref()?.folder,
            Policy::default().into(),
        ))
    }

    fn clones(&self, needed: &Needed) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for clone in clones_of(&self.name)? {
            let (maker, is_back) = (
                clone.maker().unwrap_or_default(),
                self.has_all_work_of(&clone),
            );
            let is_kept = needed
                .sandboxes
                .contains(&(self.name.clone(), maker.to_owned()));
            let standing = if is_kept || needed.clones.contains(&clone.name) {
                Standing::InUse
            } else if self.is_gone() {
                Standing::Stale(GONE)
            } else if maker.is_empty() {
                Standing::Current
            } else {
                Standing::Stale("its run has ended")
            };
            let work = format!(
                "may hold work that is on no branch of yours, which `ai-sandbox run {}` shows",
                clone.way_back()
            );
            items.push(Item {
                project: self.heading(),
                kind: "clone",
                name: maker.to_owned(),
                size: Some(
                    size_of(&clone.path).unwrap_or(0) + size_of(&clone.builds()).unwrap_or(0),
                ),
                standing,
                sole_work: Some(work).filter(|_| !is_back),
                removal: Removal::Clone(clone, self.checkpoints_of_folder()),
            });
        }
        Ok(items)
    }

    /// Whether a clone has only branches, and a ref of the user's repository still leads to each.
    fn has_all_work_of(&self, clone: &CloneFolder) -> bool {
        if fs::read_dir(&clone.path).is_ok_and(|mut entries| entries.next().is_none()) {
            return true;
        }
        let (Some(workspace), Ok(Some(returned))) = (&self.workspace, clone.returned().load())
        else {
            return false;
        };
        let Some(top) = workspace
            .folder
            .ancestors()
            .find(|it| it.join(".git").exists())
        else {
            return false;
        };
        let tips = String::from_iter(returned.tips.iter().map(|id| format!("{id}\n")));
        let others = wary_git(top).command("rev-list --max-count=1 --stdin --not --all");
        !self.is_gone() && others.input(tips).output().is_ok_and(|it| it.is_empty())
    }

    /// It first applies the store's own limits, unless this is a dry run.
    fn checkpoints(&self, needed: &Needed, args: &Prune) -> Option<Item> {
        let store = self.state.join(STORE);
        if !store.exists() {
            return None;
        }
        if let (Some(checkpoints), false) = (self.checkpoints_of_folder(), args.dry_run)
            && let Err(error) = checkpoints.prune()
        {
            warn("old checkpoints were not deleted", error);
        }
        let work = match self.is_gone() {
            true => "may be the only copy of the project",
            false => "has the only copy of what runs have deleted or overwritten",
        };
        Some(Item {
            project: self.heading(),
            kind: "checkpoint store",
            name: String::new(),
            size: size_of(&store),
            standing: self.standing(needed),
            sole_work: Some(work.to_owned()),
            removal: Removal::Folders(vec![store]),
        })
    }

    /// The `node_modules` and the like of its containers.
    fn builds(&self, needed: &Needed) -> Option<Item> {
        let folder = self.state.join(OWN_BUILDS);
        Some(Item {
            project: self.heading(),
            kind: "build products of containers",
            name: String::new(),
            size: Some(size_of(&folder)?),
            standing: self.standing(needed),
            sole_work: None,
            removal: Removal::Folders(vec![folder]),
        })
    }

    /// The objects that its clones borrow.
    fn pool(&self, has_lasting_clone: bool, needed: &Needed) -> Option<Item> {
        let pool = self.state.join(POOL);
        let standing = match self.standing(needed) {
            Standing::Current if !has_lasting_clone => {
                Standing::Stale("it goes with the last clone")
            }
            standing => standing,
        };
        Some(Item {
            project: self.heading(),
            kind: "history for clones",
            name: String::new(),
            size: Some(size_of(&pool)?),
            standing,
            sole_work: None,
            removal: Removal::Pool(pool, self.name.clone()),
        })
    }
}

/// The clones of the workspace with this name.
pub(super) fn clones_of(workspace: &str) -> Result<Vec<CloneFolder>> {
    let entries = fs::read_dir(places::volumes()?)
        .into_iter()
        .flatten()
        .flatten();
    let names =
        BTreeSet::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
    let is_clone = |name: &&String| {
        name.strip_prefix(workspace)
            .and_then(|it| it.strip_prefix('-'))
            .is_some_and(CloneFolder::is_kind)
    };
    Ok(names
        .iter()
        .filter(is_clone)
        .filter_map(|name| CloneFolder::named(name).ok())
        .collect())
}

/// A home, a clone of version 0.1's, or natively a volume of `-v`. Any other volume of an engine's is not ours to remove.
fn volume(
    engine: EngineName,
    stored: Stored,
    projects: &[Project],
    needed: &Needed,
) -> Option<Item> {
    let Stored::Volume { name, folder } = &stored else {
        return None;
    };
    let owner = projects
        .iter()
        .find_map(|project| Some((project, project.rest_of(name)?)));
    let place = if engine == EngineName::Native {
        String::new()
    } else {
        format!("in {}", engine.text())
    };
    let (kind, title, standing, sole_work) = match owner {
        Some((_, rest)) if engine == EngineName::Native && CloneFolder::is_kind(rest) => {
            return None;
        }
        Some((project, rest)) if rest.starts_with("home") => (
            "home",
            place,
            project.standing(needed),
            work_in_home(folder),
        ),
        Some((project, rest)) => {
            let work = Some("may hold work of a sandbox's".to_owned());
            (
                "volume",
                format!("{rest} {place}"),
                project.standing(needed),
                work,
            )
        }
        None if engine != EngineName::Native => return None,
        None => {
            let is_needed = needed.volumes.contains(Path::new(name));
            let standing = if is_needed {
                Standing::InUse
            } else {
                Standing::Current
            };
            (
                "volume",
                name.clone(),
                standing,
                Some("holds whatever runs have written to it".to_owned()),
            )
        }
    };
    Some(Item {
        project: owner.and_then(|(project, _)| project.heading()),
        kind,
        name: title,
        size: size_of(folder),
        standing,
        sole_work,
        removal: Removal::Stored(engine, stored),
    })
}

/// What may be work in a home. Its hidden entries are settings, logins and caches. Natively it also has empty folders on which
/// the project and the toolchains are mounted.
fn work_in_home(home: &Path) -> Option<String> {
    let Ok(entries) = fs::read_dir(home) else {
        return Some("cannot be looked into, so it may hold work".to_owned());
    };
    let has_contents = |path: &Path| {
        let mut entries = WalkDir::new(path).follow_root_links(false).into_iter();
        entries.any(|entry| {
            entry
                .and_then(|it| it.metadata())
                .ok()
                .is_none_or(|it| it.is_file() && it.len() > 0)
        })
    };
    let shown = entries
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let names = BTreeSet::from_iter(
        shown
            .filter(|entry| has_contents(&entry.path()))
            .map(|entry| entry.file_name()),
    );
    (!names.is_empty()).then(|| format!("has {}, which may be work", some_of(names)))
}

/// `used` has the tag of each project's latest image.
fn image(engine: EngineName, stored: Stored, used: &BTreeSet<String>) -> Option<Item> {
    let Stored::Image { tag, size, built } = &stored else {
        return None;
    };
    let cutoff = clock::now().saturating_sub(IMAGE_AGE).as_secs() as i64;
    let is_old = built.is_some_and(|time| time.as_second() < cutoff);
    Some(Item {
        project: None,
        kind: "image",
        name: format!("{tag} in {}", engine.text()),
        size: *size,
        standing: if is_old && !used.contains(tag) {
            Standing::Stale("no project has it as its latest")
        } else {
            Standing::Current
        },
        sole_work: None,
        removal: Removal::Stored(engine, stored),
    })
}

/// An item for each project's records of each standing.
fn of_records(records: &[RunRecord], needed: &Needed) -> Result<Vec<Item>> {
    let mut groups = BTreeMap::<_, Vec<PathBuf>>::new();
    for run in records {
        let age = Duration::from_millis(now().saturating_sub(run.ended.unwrap_or(run.started)));
        let standing = if needed.runs.contains(&run.id) {
            Standing::InUse
        } else if age > RECORD_AGE {
            Standing::Stale("they are over 30 days old")
        } else {
            Standing::Current
        };
        groups
            .entry((&run.workspace, standing))
            .or_default()
            .push(RunFolder::of(&run.id)?.0);
    }
    let item = |((workspace, standing), folders): ((&PathBuf, Standing), Vec<PathBuf>)| Item {
        project: Some(word(workspace)),
        kind: "records",
        name: format!("of {}", count(folders.len(), "run", "runs")),
        size: Some(folders.iter().filter_map(|it| size_of(it)).sum()),
        standing,
        sole_work: None,
        removal: Removal::Folders(folders),
    };
    Ok(groups.into_iter().map(item).collect())
}

/// The bytes that a folder takes on disk, as far as it can be read. `None` if none of it can.
fn size_of(folder: &Path) -> Option<u64> {
    fs::read_dir(folder).ok()?;
    let entries = WalkDir::new(folder).into_iter().flatten();
    Some(
        entries
            .filter_map(|it| it.metadata().ok())
            .map(|it| it.blocks() * 512)
            .sum(),
    )
}
