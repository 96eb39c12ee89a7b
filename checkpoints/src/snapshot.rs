//! One pass over a folder: it stores the files that a survey has listed, and a tree for each folder.
//!
//! Each file and folder is looked at again after it has been read. If none has changed since the pass began, the trees
//! show the folder exactly as it was at that moment. The pass names every one that has.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::ErrorKind::NotFound;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use ai_sandbox_git::ObjectId;
use ai_sandbox_git::object::Kind;
use ai_sandbox_support::{PathError, clock};
use rustix::fs::FileType;

use crate::Result;
use crate::cache::{Age, Cache};
use crate::folder::{Folder, Status};
use crate::git_folder::{Place, is_named_by_others, turn};
use crate::large::LargeFiles;
use crate::objects::{Objects, blob_id};
use crate::progress::{Counted, Progress};
use crate::scope::Scope;
use crate::survey::{Listing, MAX_DEPTH, Node, Reason};
use crate::tree::Entry;
use crate::workers::{Workers, lock};

/// The largest file that is read into memory, in bytes. A larger one is streamed.
const MAX_HELD: u64 = 32 << 20;
/// How often a file is read into memory, in the hope of a moment at which nothing writes to it.
const MAX_READINGS: u32 = 12;
/// How often, in one pass, a folder of git's is read again because its names changed meanwhile.
const MAX_RETRIES: u32 = 20;
/// How many entries of a folder one thread looks up in the cache at a time.
const BATCH: usize = 128;
/// The most by which the times that the kernel gives to files lag behind the clock.
pub(crate) const TICK: Duration = Duration::from_millis(12);

/// What becomes of git's locks and unfinished objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TemporaryFiles {
    Skipped,
    /// They are stored, so that a restore may delete them.
    Stored,
}

/// What all passes of one save work with.
pub(crate) struct Means<'a> {
    pub objects: &'a Objects,
    pub large: &'a LargeFiles,
    pub cache: &'a Cache,
    pub progress: &'a Progress,
    pub workers: &'a Workers,
    pub scope: &'a Scope,
    /// The most that the save may add, in bytes, even if files grow after the survey.
    pub room: u64,
    pub temporary_files: TemporaryFiles,
}

/// What a pass has to tell, by paths from the workspace.
#[derive(Default)]
pub(crate) struct Findings {
    pub left_out: BTreeMap<PathBuf, Reason>,
    /// The files and folders that changed during the pass.
    pub unsettled: BTreeSet<PathBuf>,
    /// The time of the last of those changes at the latest, in nanoseconds since 1970.
    last_change: i128,
}

impl Findings {
    /// How long it is until a new pass can tell the changes that this one has met from later ones.
    pub fn time_to_settle(&self) -> Duration {
        let age = u64::try_from(real_time() - self.last_change).unwrap_or(0);
        TICK.saturating_sub(Duration::from_nanos(age))
    }
}

pub(crate) struct Snapshot<'a> {
    means: &'a Means<'a>,
    /// When the pass began, in nanoseconds since 1970.
    start: i128,
    findings: Mutex<Findings>,
    retries: AtomicU32,
}

/// Why an entry has not been stored.
enum Fault {
    /// The store cannot be written, which ends the snapshot.
    Store(PathError),
    /// Only this entry is left out.
    Entry(Reason),
}

impl From<PathError> for Fault {
    fn from(error: PathError) -> Self {
        Self::Store(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Entry(error.into())
    }
}

impl<'a> Snapshot<'a> {
    /// Begins a pass. The survey has to come after this.
    pub fn begin(means: &'a Means<'a>) -> Self {
        Self {
            means,
            start: real_time(),
            findings: Mutex::default(),
            retries: AtomicU32::new(0),
        }
    }

    /// Stores the workspace, and returns its tree.
    pub fn take(self, root: &Folder, surveyed: Node) -> Result<(ObjectId, Findings)> {
        let stored = match surveyed {
            Node::Folder(status, listing) => self.folder(root, "".as_ref(), &status, listing),
            _ => self.repository(root, "".as_ref(), Place::Other),
        };
        match stored {
            Ok(tree) => Ok((tree, std::mem::take(&mut lock(&self.findings)))),
            Err(Fault::Store(error)) => Err(error),
            Err(Fault::Entry(reason)) => Err(PathError::new("read", ".", io::Error::other(reason))),
        }
    }

    fn folder(
        &self,
        folder: &Folder,
        path: &Path,
        surveyed: &Status,
        listing: Listing,
    ) -> Result<ObjectId, Fault> {
        let Means {
            objects,
            cache,
            workers,
            ..
        } = self.means;
        let cached = workers.map(listing.chunks(BATCH), |batch| cache.get_each(path, batch));
        let (mut entries, mut rest) = (Vec::with_capacity(listing.len()), Vec::new());
        for ((name, node), id) in listing.into_iter().zip(cached.into_iter().flatten()) {
            match (node, id) {
                (Node::File(Status { mode, .. }), Some(id)) => {
                    entries.push((name, Entry::File { mode, id }));
                }
                (node, _) => rest.push((name, node)),
            }
        }
        let stored = workers.map(rest, |(name, node)| {
            self.entry(folder, &path.join(name), node, Place::Other)
        });
        entries.extend(collect(stored)?);
        self.check(path, surveyed, &Status::of(folder)?);
        Ok(objects.add_tree(entries)?)
    }

    /// Stores a folder in which git may be writing, so that the copy is a sound repository even if it never holds still.
    /// Each entry is looked at only when its [`turn`] comes.
    fn repository(&self, folder: &Folder, path: &Path, outer: Place) -> Result<ObjectId, Fault> {
        let before = Status::of(folder)?;
        let mut names = folder.names()?;
        let place = outer.below(path.file_name().unwrap_or_default(), &names);
        if self.means.temporary_files == TemporaryFiles::Skipped {
            names.retain(|name| !place.is_temporary(name.as_bytes(), path));
        }
        names.sort_by_key(turn);
        let store = |name: &OsString| {
            let path = path.join(name);
            let node = match folder.status(name) {
                _ if !self.means.scope.reaches(&path) => Node::Skipped,
                Ok(status) if status.kind != FileType::Directory => Node::File(status),
                Ok(status) if path.iter().count() <= MAX_DEPTH => Node::Repository(status.mode),
                Ok(_) => Node::LeftOut(Reason::TooDeep),
                Err(error) => Node::LeftOut(error.into()),
            };
            self.entry(folder, &path, node, place)
        };
        let mut entries = Vec::with_capacity(names.len());
        for group in names.chunk_by(|a, b| turn(a) == turn(b)) {
            entries.extend(collect(self.means.workers.map(group, store))?);
        }
        if !self.check(path, &before, &Status::of(folder)?) {
            // A pack or a table of refs that has gone has been replaced by one that was not listed.
            let now = folder.names().unwrap_or_default();
            let is_new = |name| is_named_by_others(name) && !names.contains(name);
            if (entries.len() < names.len() || now.iter().any(is_new))
                && self.retries.fetch_add(1, Relaxed) < MAX_RETRIES
            {
                return self.repository(folder, path, outer);
            }
        }
        Ok(self.means.objects.add_tree(entries)?)
    }

    /// Stores the entry of `parent` that is at `path`. `None` if it has been deleted or renamed meanwhile.
    fn entry(
        &self,
        parent: &Folder,
        path: &Path,
        node: Node,
        place: Place,
    ) -> Result<Option<(OsString, Entry)>> {
        let name = path.file_name().unwrap_or_default();
        let reason = match self.store(parent, name, path, node, place) {
            Ok(entry) => return Ok(Some((name.to_owned(), entry))),
            Err(Fault::Store(error)) => return Err(error),
            Err(Fault::Entry(reason)) => reason,
        };
        if matches!(&reason, Reason::Unreadable(error) if error.kind() == NotFound) {
            self.note_unsettled(path);
            return Ok(None);
        }
        lock(&self.findings).left_out.insert(path.into(), reason);
        Ok(Some((name.to_owned(), Entry::LeftOut)))
    }

    fn store(
        &self,
        parent: &Folder,
        name: &OsStr,
        path: &Path,
        node: Node,
        place: Place,
    ) -> Result<Entry, Fault> {
        let Means { objects, cache, .. } = self.means;
        Ok(match node {
            Node::Skipped => Entry::LeftOut,
            Node::LeftOut(reason) => return Err(Fault::Entry(reason)),
            Node::Folder(status, listing) => Entry::Folder {
                id: self.folder(&parent.subfolder(name)?, path, &status, listing)?,
                mode: status.mode,
            },
            Node::Repository(mode) => {
                let id = self.repository(&parent.subfolder(name)?, path, place)?;
                Entry::Folder { mode, id }
            }
            Node::Large(limit) => self.large(parent, name, path, limit)?,
            Node::File(status) if status.kind == FileType::Symlink => {
                let target = parent.link(name)?;
                self.check(path, &status, &parent.status(name)?);
                Entry::Link(objects.add(Kind::Blob, target.as_bytes())?)
            }
            Node::File(status) if status.kind == FileType::RegularFile => Entry::File {
                id: match cache.get(path, &status) {
                    Some(id) => id,
                    None => self.read(&parent.file(name)?, path, &status)?,
                },
                mode: status.mode,
            },
            Node::File(_) => return Err(Fault::Entry(Reason::Special)),
        })
    }

    fn large(
        &self,
        parent: &Folder,
        name: &OsStr,
        path: &Path,
        limit: u64,
    ) -> Result<Entry, Fault> {
        let Means { objects, large, .. } = self.means;
        let (file, status) = parent.file(name)?;
        let id = objects.add(Kind::Blob, LargeFiles::describe(&status).as_bytes())?;
        let Some(way) = large.keep(id, parent, name, &file, limit) else {
            return Err(Fault::Entry(Reason::TooLarge(limit)));
        };
        let after = Status::of(&file)?;
        if after.modified != status.modified || self.is_during_pass(after.modified) {
            self.note_unsettled(path);
        }
        let reason = Reason::KeptBeside(limit, way);
        lock(&self.findings).left_out.insert(path.into(), reason);
        Ok(Entry::Large(id))
    }

    fn read(
        &self,
        (file, status): &(File, Status),
        path: &Path,
        surveyed: &Status,
    ) -> Result<ObjectId, Fault> {
        let Means {
            objects, progress, ..
        } = self.means;
        let (mut file, size) = (file, status.size);
        let age = Age::of(status, clock::now());
        if size > self.means.room.saturating_sub(objects.waiting_size()) {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge).into());
        }
        let mut id;
        if size > MAX_HELD {
            id = blob_id(size, Counted(file, progress))?;
            if !objects.has_sound(id, None) {
                file.rewind()?;
                let added = objects.add_stream(size, Counted(file, progress))?;
                id = added.inspect_err(|_| self.note_unsettled(path))?;
            }
        } else {
            let bytes = read_between_writes(file, *status)?;
            progress.add(0, size);
            id = objects.add(Kind::Blob, &bytes)?;
        }
        progress.add(1, 0);
        // Only a second reading shows a change that has left the times as they were.
        if age == Age::Recent && file.rewind().and_then(|()| blob_id(size, file))? != id {
            self.note_unsettled(path);
        } else if self.check(path, surveyed, &Status::of(file)?) {
            self.means.cache.insert(path, status, id, age);
        }
        Ok(id)
    }

    /// Whether an entry has held still since the pass began, from its status before and after it was read.
    /// One that has not is noted.
    fn check(&self, path: &Path, before: &Status, after: &Status) -> bool {
        if before != after {
            self.note_unsettled(path);
            return false;
        }
        if self.is_during_pass(after.changed) {
            self.note_change(path, after.changed);
            return false;
        }
        true
    }

    fn is_during_pass(&self, time: i128) -> bool {
        time >= self.start - TICK.as_nanos() as i128 && time <= real_time()
    }

    /// Notes an entry that has changed at some time up to now.
    fn note_unsettled(&self, path: &Path) {
        self.note_change(path, real_time());
    }

    fn note_change(&self, path: &Path, time: i128) {
        let mut findings = lock(&self.findings);
        findings.unsettled.insert(path.into());
        findings.last_change = findings.last_change.max(time);
    }
}

/// Reads a file that has this status, and reads it again if it has changed meanwhile. A database that never rests for a whole
/// pass often rests for that long, and its copy is then sound.
fn read_between_writes(mut file: &File, mut before: Status) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(before.size as usize);
    for _ in 1..MAX_READINGS {
        file.take(before.size).read_to_end(&mut bytes)?;
        let after = Status::of(file)?;
        if after == before || after.size > 2 * MAX_HELD {
            return Ok(bytes);
        }
        before = after;
        bytes.clear();
        file.rewind()?;
    }
    file.take(before.size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The time by which the kernel dates files, in nanoseconds since 1970.
fn real_time() -> i128 {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_1970.as_nanos() as i128
}

/// The entries that still exist, or the first error.
fn collect(stored: Vec<Result<Option<(OsString, Entry)>>>) -> Result<Vec<(OsString, Entry)>> {
    stored.into_iter().filter_map(Result::transpose).collect()
}
