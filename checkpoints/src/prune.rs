//! Keeps a store within its limits of age and size.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use ai_sandbox_git::ObjectId;
use ai_sandbox_git::object::BLOCK;
use ai_sandbox_support::At;

use crate::Result;
use crate::history::{self, Checkpoint, Kind, ref_file};
use crate::limits::Limits;
use crate::objects::{HASH, Objects};
use crate::tree::Entry;

/// The file with the number of bytes in use.
const USAGE: &str = "usage";
/// The file whose time is that of the last pruning.
const PRUNED: &str = "pruned";
const PAUSE: Duration = Duration::from_secs(24 * 60 * 60);

impl Kind {
    /// How much a checkpoint is worth. A lower rank goes first, and a new checkpoint never displaces one of a higher rank.
    fn rank(self) -> u8 {
        match self {
            Self::Periodic => 0,
            Self::Manual | Self::BeforeRestore => 1,
            Self::Start | Self::End => 2,
        }
    }
}

/// Notes the bytes that a save has added. Returns whether the store is over its size, or has not been pruned for a day.
pub(crate) fn is_due(store: &Path, added: u64, limits: Limits) -> bool {
    let before = fs::read_to_string(store.join(USAGE)).unwrap_or_default();
    let usage = before.parse().unwrap_or(limits.size).saturating_add(added);
    let _ = fs::write(store.join(USAGE), usage.to_string());
    let last_pruned = store.join(PRUNED).metadata().and_then(|it| it.modified());
    let age = last_pruned.ok().and_then(|time| time.elapsed().ok());
    usage > limits.size || age.is_none_or(|age| age > PAUSE.min(limits.age))
}

pub(crate) fn note(store: &Path, usage: u64) -> Result<()> {
    fs::write(store.join(USAGE), usage.to_string())
        .and_then(|()| fs::write(store.join(PRUNED), "\n"))
        .at("write in", store)
}

/// Deletes checkpoints, and then the objects that only they had. `new` has just been saved.
pub(crate) fn prune(
    store: &Path,
    objects: &Objects,
    limits: Limits,
    new: Option<&Checkpoint>,
) -> Result<()> {
    let (mut all, damaged) = history::all(store, objects)?;
    if let Some(file) = damaged.first() {
        return Err(std::io::Error::other("it is damaged; delete it")).at("read", file);
    }
    let last = |kind| all.iter().rfind(|checkpoint| checkpoint.label.kind == kind);
    let pinned = [
        new,
        last(Kind::Start),
        last(Kind::End),
        last(Kind::BeforeRestore),
    ];
    let pinned = pinned.map(|found| found.map(|checkpoint| checkpoint.commit));
    let is_pinned = |checkpoint: &Checkpoint| pinned.contains(&Some(checkpoint.commit));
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
    let (room, mut kept, mut usage) = (limits.size / 10 * 9, HashSet::new(), 0);
    for checkpoint in &all {
        let is_expired = checkpoint.time.elapsed().is_ok_and(|age| age > limits.age);
        let own = own_objects(objects, checkpoint, &kept)?;
        let files = own.iter().flat_map(|id| objects.path(*id).metadata());
        let size: u64 = files.map(|it| it.len().next_multiple_of(BLOCK)).sum();
        let is_displaced = usage + size > room
            && new.is_none_or(|new| checkpoint.label.kind.rank() <= new.label.kind.rank());
        if !is_pinned(checkpoint) && (is_expired || is_displaced) {
            let file = ref_file(store, checkpoint.commit);
            fs::remove_file(&file).at("remove", &file)?;
        } else {
            usage += size;
            kept.extend(own);
        }
    }
    for id in objects.all().into_iter().filter(|id| !kept.contains(id)) {
        let file = objects.path(id);
        fs::remove_file(&file).at("remove", &file)?;
    }
    note(store, usage)
}

/// A checkpoint's objects, apart from those that are `kept` already.
fn own_objects(
    objects: &Objects,
    checkpoint: &Checkpoint,
    kept: &HashSet<ObjectId>,
) -> Result<HashSet<ObjectId>> {
    let (mut own, id) = (HashSet::from([checkpoint.commit]), checkpoint.tree);
    let mut pending = vec![Entry::Folder { mode: 0, id }];
    while let Some(entry) = pending.pop() {
        let id = match entry {
            Entry::File { id, .. } | Entry::Folder { id, .. } | Entry::Link(id) => id,
            Entry::LeftOut => HASH.empty_blob(),
        };
        if !kept.contains(&id) && own.insert(id) {
            pending.extend(objects.children(Some(entry))?.into_values());
        }
    }
    Ok(own)
}
