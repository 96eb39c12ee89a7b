//! Keeps a store within its limits of age and size, and within its share of the disk.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ai_sandbox_git::ObjectId;
use ai_sandbox_git::object::BLOCK;
use ai_sandbox_support::{At, files};

use crate::Result;
use crate::history::{self, Checkpoint, Kind, ref_file};
use crate::large::{Kept, LargeFiles};
use crate::limits::Limits;
use crate::objects::Objects;
use crate::tree::is_damage;

/// The file with the number of bytes in use.
const USAGE: &str = "usage";
/// The file whose time is that of the last pruning.
const PRUNED: &str = "pruned";
const PAUSE: Duration = Duration::from_secs(24 * 60 * 60);

impl Kind {
    /// How much a checkpoint is worth. A lower rank goes first.
    fn rank(self) -> u8 {
        match self {
            Self::Periodic => 0,
            Self::Manual | Self::BeforeRestore => 1,
            Self::Start | Self::End => 2,
        }
    }
}

/// Why a store needs pruning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Due {
    /// It is over its size, or has not been pruned for a day.
    Limits,
    /// It takes more of the disk than it leaves free.
    Disk,
}

/// Notes the bytes that a save has added, and tells whether it is time to prune.
pub(crate) fn due(store: &Path, large: &LargeFiles, added: u64, limits: Limits) -> Option<Due> {
    let before = fs::read_to_string(store.join(USAGE)).unwrap_or_default();
    let usage = before.parse().unwrap_or(limits.size).saturating_add(added);
    let _ = write_usage(store, usage);
    let usage = usage.saturating_add(large.all().iter().flatten().map(|it| it.size).sum());
    if files::free_room(store).is_some_and(|free| usage > free) {
        return Some(Due::Disk);
    }
    let last_pruned = store.join(PRUNED).metadata().and_then(|it| it.modified());
    let age = last_pruned.ok().and_then(|time| time.elapsed().ok());
    let is_due = usage > limits.size || age.is_none_or(|age| age > PAUSE.min(limits.age));
    is_due.then_some(Due::Limits)
}

pub(crate) fn note(store: &Path, usage: u64) -> Result<()> {
    write_usage(store, usage)
        .and_then(|()| fs::write(store.join(PRUNED), "\n"))
        .at("write in", store)
}

/// Writes over the old number. Emptying the file first would free its block, and make ext4 write the new one at once.
fn write_usage(store: &Path, usage: u64) -> io::Result<()> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false);
    let mut file = options.open(store.join(USAGE))?;
    let text = usage.to_string();
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}

/// What a pruning has deleted.
#[derive(Debug, Default)]
pub struct Pruned {
    /// The number of checkpoints that went because of the limits, or to leave room on the disk.
    pub count: usize,
    /// The ids of the checkpoints that went because they could no longer be read.
    pub damaged: Vec<String>,
}

pub(crate) struct Pruning<'a> {
    pub store: &'a Path,
    pub objects: &'a Objects,
    pub large: &'a LargeFiles,
    pub limits: Limits,
    /// A checkpoint that has to stay, since it has just been saved or is being restored.
    pub spared: Option<&'a Checkpoint>,
    /// The kind of the save that causes the pruning. The store's size lets it displace no checkpoint of a higher rank.
    pub cause: Option<Kind>,
}

/// What a pruning would do.
#[derive(Default)]
struct Plan {
    doomed_refs: Vec<PathBuf>,
    doomed_large_files: Vec<PathBuf>,
    kept: HashSet<ObjectId>,
    /// The bytes that the kept objects take, and those that the kept large files take.
    usage: u64,
    large_usage: u64,
    outcome: Pruned,
}

impl Pruning<'_> {
    /// Applies the limits, and leaves at least as much of the disk free as the store takes.
    pub fn apply_limits(&self) -> Result<Pruned> {
        let share = match files::free_room(self.store) {
            Some(free) => free.saturating_add(self.size()?) / 2,
            None => u64::MAX,
        };
        self.carry_out(self.plan(share / 10 * 9)?)
    }

    /// Gives up old checkpoints, so that `needed` bytes are free. `None` if that would not be enough, and then all stay.
    pub fn make_room(&self, needed: u64) -> Result<Option<Pruned>> {
        // A disk that is full and still shows enough room is under a quota, or has no more inodes.
        let free = files::free_room(self.store).filter(|free| *free < needed);
        let Some(share) = (free.unwrap_or(0) + self.size()?).checked_sub(needed) else {
            return Ok(None);
        };
        let plan = self.plan(share)?;
        if plan.usage + plan.large_usage > share {
            return Ok(None);
        }
        self.carry_out(plan).map(Some)
    }

    /// The bytes that the objects and the large files take now.
    fn size(&self) -> Result<u64> {
        let large: u64 = self.large.all()?.iter().map(|file| file.size).sum();
        Ok(large + self.size_of(&self.objects.all()))
    }

    fn size_of<'i>(&self, ids: impl IntoIterator<Item = &'i ObjectId>) -> u64 {
        let files = ids.into_iter().flat_map(|id| self.objects.status(*id));
        files.map(|file| file.size.next_multiple_of(BLOCK)).sum()
    }

    /// Decides what goes, if the store may take `share` bytes of the disk.
    fn plan(&self, share: u64) -> Result<Plan> {
        let (mut all, unreadable) = history::all(self.store, self.objects)?;
        let mut plan = Plan::default();
        for (file, error) in unreadable {
            if !is_damage(&error) {
                return Err(error);
            }
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            plan.outcome.damaged.push(name.into_owned());
            plan.doomed_refs.push(file);
        }
        let pinned = self.pinned(&all);
        let is_pinned = |checkpoint: &Checkpoint| pinned.contains(&checkpoint.commit);
        all.sort_by_key(|checkpoint| {
            Reverse((
                is_pinned(checkpoint),
                checkpoint.label.kind.rank(),
                // A run that is still going on has only its start.
                checkpoint.label.kind == Kind::Start,
                checkpoint.time,
            ))
        });
        // Some room is left, so that the next save need not prune again.
        let (room, mut large) = (self.limits.size / 10 * 9, self.large.all()?);
        for checkpoint in &all {
            let is_expired = (checkpoint.time.elapsed()).is_ok_and(|age| age > self.limits.age);
            let mut own = self.objects.reachable(checkpoint.tree, &plan.kept)?;
            own.insert(checkpoint.commit);
            let usage = plan.usage + self.size_of(&own);
            let rank = checkpoint.label.kind.rank();
            let is_displaced = usage + plan.large_usage > share
                || (usage > room && self.cause.is_none_or(|cause| rank <= cause.rank()));
            if !is_pinned(checkpoint) && (is_expired || is_displaced) {
                plan.doomed_refs
                    .push(ref_file(self.store, checkpoint.commit));
                plan.outcome.count += 1;
                continue;
            }
            plan.usage = usage;
            plan.kept.extend(own);
            if is_pinned(checkpoint) {
                let held = large.extract_if(.., |file| is_held(file, &plan.kept));
                plan.large_usage += held.map(|file| file.size).sum::<u64>();
            }
        }
        // The large files of the other checkpoints get only the room that is left.
        for file in large {
            let fits = plan.usage + plan.large_usage + file.size <= room.min(share);
            if is_held(&file, &plan.kept) && (fits || file.size == 0) {
                plan.large_usage += file.size;
            } else {
                let paths = file.names.into_iter().map(|(_, path)| path);
                plan.doomed_large_files.extend(paths);
            }
        }
        Ok(plan)
    }

    /// The commits of the checkpoints that always stay. `all` has the oldest first.
    fn pinned(&self, all: &[Checkpoint]) -> Vec<ObjectId> {
        let mut pinned = vec![self.spared, all.last()];
        // No run in a clone may displace the last run in the folder itself.
        for is_of_clone in [false, true] {
            for kind in [Kind::Start, Kind::End, Kind::BeforeRestore] {
                pinned.push(all.iter().rfind(|checkpoint| {
                    checkpoint.label.kind == kind && checkpoint.label.clone.is_some() == is_of_clone
                }));
            }
        }
        pinned.iter().flatten().map(|it| it.commit).collect()
    }

    fn carry_out(&self, plan: Plan) -> Result<Pruned> {
        for file in plan.doomed_refs.iter().chain(&plan.doomed_large_files) {
            files::remove(file)?;
        }
        for id in self.objects.all() {
            if !plan.kept.contains(&id) {
                files::remove(&self.objects.path(id))?;
            }
        }
        note(self.store, plan.usage)?;
        Ok(plan.outcome)
    }
}

fn is_held(file: &Kept, descriptions: &HashSet<ObjectId>) -> bool {
    file.names.iter().any(|(id, _)| descriptions.contains(id))
}
