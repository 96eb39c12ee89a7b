//! The checkpoints of one folder.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::ObjectId;
use ai_sandbox_support::{At, Lock, PathError, Wait, files};

use crate::cache::Cache;
use crate::contents::Contents;
use crate::diff::Difference;
use crate::folder::Folder;
use crate::history::{self, Checkpoint, Kind, Label, REFS, ref_file};
use crate::large::LargeFiles;
use crate::later::{Keeper, with_additions};
use crate::limits::Limits;
use crate::notes::Notes;
use crate::objects::Objects;
use crate::progress::{Counted, Progress};
use crate::prune::{self, Due, Pruned, Pruning};
use crate::restore::{Restore, Restored};
use crate::reversal::{Reversal, Undoing};
use crate::saving::{Copied, Saving};
use crate::scope::Scope;
use crate::snapshot::{Means, TemporaryFiles};
use crate::survey::LeftOut;
use crate::tree::Entry;
use crate::workers::Workers;
use crate::{Error, room};

type Result<T, E = Error> = std::result::Result<T, E>;

const VERSION: &str = "1\n";
const CONFIG: &str = "[core]\n\trepositoryformatversion = 1\n\tbare = true\n[extensions]\n\tobjectformat = sha256\n\tpreciousObjects = true\n[gc]\n\tauto = 0\n\tpackRefs = false\n";

/// The room for folders, refs and the like that a save is given beyond that of its objects, in bytes.
const SPARE_ROOM: u64 = 64 << 10;

pub struct Saved {
    pub checkpoint: Checkpoint,
    pub left_out: Vec<LeftOut>,
    /// The paths that kept changing, whose copies may therefore be torn or missing.
    pub unsettled: Vec<PathBuf>,
    /// The files that have several names, and the folders whose files were not looked at.
    pub may_be_linked: Vec<PathBuf>,
    /// The number of old checkpoints that went to leave room on the disk.
    pub given_up: usize,
    /// The ids of the damaged checkpoints that went.
    pub damaged: Vec<String>,
    /// Why old checkpoints could not be deleted.
    pub pruning_error: Option<Error>,
}

/// An open store. It is locked until this is dropped.
pub struct Store<'a> {
    path: PathBuf,
    workspace: &'a Path,
    /// The name of the clone that `workspace` is, if it is one.
    clone: Option<&'a str>,
    policy: &'a Policy,
    limits: Limits,
    objects: Objects,
    large: LargeFiles,
    _lock: Lock,
}

/// What a snapshot is taken for.
#[derive(Clone, Copy)]
enum Purpose<'c> {
    /// A checkpoint, unless it would be the same as this one.
    Save(Option<&'c Checkpoint>),
    /// A comparison with this checkpoint, whose folders are included even if they have become rebuildable.
    Compare(&'c Checkpoint),
    /// A restore of this part of this checkpoint. Its folders are included too, and no file's times are trusted.
    Restore(&'c Checkpoint, &'c Scope),
}

impl<'a> Store<'a> {
    /// Opens a store. Creates it if needed, and waits for any other process that is using it. `workspace` is an absolute path.
    pub fn open(
        path: PathBuf,
        workspace: &'a Path,
        policy: &'a Policy,
        limits: Limits,
    ) -> Result<Self> {
        files::create_private_folder(&path)?;
        let lock = Lock::exclusive(&path, Wait::Forever)?;
        for folder in ["objects", REFS] {
            fs::create_dir_all(path.join(folder)).at("create", &path)?;
        }
        match files::read_text(&path.join("version"))?.as_deref() {
            Some(VERSION) => files::remove_drafts(&path.join(REFS))?,
            None | Some("") => create(&path)?,
            Some(_) => return Err(Error::Format(path)),
        }
        let objects = Objects::in_store(&path)?;
        objects.discard_waiting();
        Ok(Self {
            large: LargeFiles::in_store(&path),
            path,
            workspace,
            clone: None,
            policy,
            limits,
            objects,
            _lock: lock,
        })
    }

    /// Says that the workspace is a clone of the store's own folder. The two then share the contents that they have in common.
    pub fn set_clone(&mut self, name: &'a str) {
        self.clone = Some(name);
    }

    /// Each folder has its own cache, since no two have a file's status in common.
    fn cache_file(&self) -> PathBuf {
        match self.clone {
            Some(name) => self.path.join(format!("cache-{name}")),
            None => self.path.join("cache"),
        }
    }

    /// Deletes what speeds up the next save, for a workspace that is gone. Its checkpoints stay.
    pub fn forget_cache(&self) -> Result<()> {
        Ok(files::remove(&self.cache_file())?)
    }

    /// Every checkpoint, oldest first.
    pub fn list(&self) -> Result<Vec<Checkpoint>> {
        Ok(history::all(&self.path, &self.objects)?.0)
    }

    /// The checkpoint whose id starts with `id`. With none, the start of the last run, or else the newest.
    pub fn find(&self, id: Option<&str>) -> Result<Checkpoint> {
        if let Some(found) = id.and_then(|id| history::named(&self.path, &self.objects, id)) {
            return Ok(found);
        }
        let mut all = self.list()?;
        let Some(id) = id else {
            let is_own = |it: &Checkpoint| it.label.clone.as_deref() == self.clone;
            if all.iter().any(is_own) {
                all.retain(is_own);
            }
            let start = all.iter().rfind(|it| it.label.kind == Kind::Start);
            return start.or(all.last()).cloned().ok_or(Error::NoCheckpoints);
        };
        all.retain(|checkpoint| !id.is_empty() && checkpoint.id().starts_with(id));
        match all.pop() {
            Some(_) if !all.is_empty() => Err(Error::Ambiguous(id.to_owned())),
            found => found.ok_or_else(|| Error::NoSuchCheckpoint(id.to_owned())),
        }
    }

    /// Saves a checkpoint. `home` is an archive to keep with the folder. A periodic save is silent, and returns `unless_same` if the folder
    /// has not changed since that.
    pub fn save(
        &mut self,
        label: Label,
        home: Option<&File>,
        unless_same: Option<&Checkpoint>,
    ) -> Result<Saved> {
        let mut saved = self.save_for(Purpose::Save(unless_same), &label, home)?;
        let due = self.note_usage();
        // A run waits for pruning only if its work might otherwise find no room.
        if due == Some(Due::Disk) || (due.is_some() && label.kind != Kind::Start) {
            match (self.pruning(Some(&saved.checkpoint), Some(label.kind))).apply_limits() {
                Ok(Pruned { count, damaged }) => {
                    saved.damaged.extend(damaged);
                    if due == Some(Due::Disk) {
                        saved.given_up += count;
                    }
                }
                Err(error) => saved.pruning_error = Some(error.into()),
            }
        }
        Ok(saved)
    }

    /// Applies the limits now.
    pub fn prune(&self) -> Result<Pruned> {
        Ok(self.pruning(None, None).apply_limits()?)
    }

    /// The first step of a restore of `target`, which saves all that the second can change, and no more.
    ///
    /// This will be the only copy of what is replaced, so it reads each file again.
    pub fn save_before(
        &mut self,
        target: &Checkpoint,
        paths: &[PathBuf],
        label: Label,
        home: Option<&File>,
    ) -> Result<Saved> {
        for path in paths {
            let is_known = match self.objects.find(target.files, path)? {
                Some(entry) => entry != Entry::LeftOut,
                None => self.workspace.join(path).symlink_metadata().is_ok(),
            };
            if !is_known {
                return Err(Error::NoSuchPath(path.clone()));
            }
        }
        let scope = self.scope(target, paths)?.with_whole_repositories();
        let scope = scope.with_obstacles(self.workspace);
        let saved = self.save_for(Purpose::Restore(target, &scope), &label, home)?;
        self.note_usage();
        Ok(saved)
    }

    /// Makes `paths`, or all that `target` was taken for, as it was in `target`.
    pub fn restore(
        &self,
        before: &Saved,
        target: &Checkpoint,
        paths: &[PathBuf],
    ) -> Result<Restored> {
        let folder = |id| Some(Entry::Folder { mode: 0, id });
        let (objects, from) = (&self.objects, before.checkpoint.files);
        let mut keeper = Keeper {
            objects,
            workspace: self.workspace,
            scope: self.scope(target, paths)?,
            before: before.checkpoint.id(),
            found: Vec::new(),
            additions: Vec::new(),
            failures: Vec::new(),
        };
        keeper.search(Path::new(""), folder(from), folder(target.files))?;
        let additions = Vec::from_iter(
            keeper
                .additions
                .iter()
                .map(|(path, entry)| (&**path, *entry)),
        );
        let to = with_additions(objects, folder(target.files), &additions)?;
        objects.check_room()?;
        let root = Folder::at(self.workspace).at("open", self.workspace)?;
        let mut restored = Progress::during(Some("restoring"), |progress| {
            Restore::new(objects, &self.large, &root, &keeper.scope, progress)?.run(from, to)
        })?;
        objects.discard_waiting();
        let unsettled = Notes::read(objects, target.notes)?.unsettled;
        restored.unsettled = unsettled.into_iter().map(PathBuf::from).collect();
        restored
            .unsettled
            .retain(|path| keeper.scope.includes(path));
        restored.later_commits = keeper.found;
        restored.failures.extend(keeper.failures);
        Ok(restored)
    }

    pub fn copy_home(&self, checkpoint: &Checkpoint, out: impl Write) -> Result<()> {
        if let Some(id) = checkpoint.home {
            self.objects.copy(id, out)?.at("write in", &self.path)?;
        }
        Ok(())
    }

    /// How the folder now differs from a checkpoint.
    pub fn changes_since(&mut self, old: &Checkpoint) -> Result<Difference> {
        Ok(Difference::between(
            &self.objects,
            old.files,
            self.look(old)?,
        )?)
    }

    /// The tree of the folder as it is now, which is not published. It has the folders that `old` has.
    fn look(&self, old: &Checkpoint) -> Result<ObjectId> {
        let workers = Workers::new();
        let Copied { files, .. } = Progress::during(Some("comparing"), |progress| {
            let cache = Cache::load(self.cache_file(), &self.objects, &workers);
            self.copy(Purpose::Compare(old), &cache, &workers, progress)
        })?;
        Ok(files)
    }

    /// What an undo would do to the folder as it is now. It changes nothing.
    pub fn preview(&mut self, undoing: &Undoing) -> Result<Reversal> {
        Ok(Reversal::plan(
            &self.objects,
            undoing,
            self.look(undoing.start)?,
        )?)
    }

    /// Carries out an undo. `before` is what [`Store::save_before`] has saved of the whole folder.
    pub fn undo(&self, before: &Saved, undoing: &Undoing) -> Result<(Reversal, Restored)> {
        let objects = &self.objects;
        let reversal = Reversal::plan(objects, undoing, before.checkpoint.files)?;
        let Some((from, to)) = reversal.trees else {
            return Ok((reversal, Restored::default()));
        };
        objects.check_room()?;
        let root = Folder::at(self.workspace).at("open", self.workspace)?;
        let restored = Progress::during(Some("undoing"), |progress| {
            Restore::new(objects, &self.large, &root, &Scope::default(), progress)?.run(from, to)
        })?;
        objects.discard_waiting();
        Ok((reversal, restored))
    }

    /// Saves a checkpoint that has the same folders as `earlier`, even those that have become rebuildable.
    pub fn save_like(&mut self, earlier: &Checkpoint, label: Label) -> Result<Saved> {
        let saved = self.save_for(Purpose::Compare(earlier), &label, None)?;
        self.note_usage();
        Ok(saved)
    }

    /// What a checkpoint has at a path.
    pub fn contents(&self, checkpoint: &Checkpoint, path: &Path) -> Result<Contents> {
        let entry = self.objects.find(checkpoint.files, path)?;
        Ok(Contents::of(&self.objects, entry)?)
    }

    /// Writes the bytes of a regular file of any size, and returns whether the checkpoint has one at that path.
    pub fn copy_file(&self, checkpoint: &Checkpoint, path: &Path, out: impl Write) -> Result<bool> {
        let Some(Entry::File { id, .. }) = self.objects.find(checkpoint.files, path)? else {
            return Ok(false);
        };
        self.objects.copy(id, out)?.at("copy", path)?;
        Ok(true)
    }

    pub fn changes_between(&self, old: &Checkpoint, new: &Checkpoint) -> Result<Difference> {
        Ok(Difference::between(&self.objects, old.files, new.files)?)
    }

    /// A file with no name, on the store's file system.
    pub fn scratch_file(&self) -> Result<File> {
        Ok(tempfile::tempfile_in(&self.path).at("write in", &self.path)?)
    }

    /// Takes a checkpoint. If the disk is full, it gives up as many old ones as that takes, and tries again.
    fn save_for(&self, purpose: Purpose, label: &Label, home: Option<&File>) -> Result<Saved> {
        let action = (label.kind != Kind::Periodic).then_some("saving a checkpoint");
        let attempt = || {
            self.objects.discard_waiting();
            Progress::during(action, |progress| {
                self.try_save(purpose, label, home, progress)
            })
        };
        let error = match attempt() {
            Err(error) if room::is_full_disk(&error.source) => error,
            outcome => return Ok(outcome?),
        };
        let needed = self.objects.waiting_size() / 8 * 9 + SPARE_ROOM;
        self.objects.discard_waiting();
        let spared = match purpose {
            Purpose::Restore(target, _) => Some(target),
            _ => None,
        };
        let pruning = self.pruning(spared, Some(label.kind));
        let Pruned { count, damaged } = pruning.make_room(needed)?.ok_or(error)?;
        Ok(Saved {
            given_up: count,
            damaged,
            ..attempt()?
        })
    }

    fn try_save(
        &self,
        purpose: Purpose,
        label: &Label,
        archive: Option<&File>,
        progress: &Progress,
    ) -> Result<Saved, PathError> {
        let (objects, workers) = (&self.objects, &Workers::new());
        let (cache, scope) = match purpose {
            Purpose::Restore(_, scope) => (Cache::default(), scope.0.as_slice()),
            _ => (
                Cache::load(self.cache_file(), objects, workers),
                [].as_slice(),
            ),
        };
        let copied = self.copy(purpose, &cache, workers, progress)?;
        let mut home = None;
        if let Some(mut archive) = archive {
            let size = archive.metadata().at("read", &self.path)?.len();
            archive.rewind().at("read", &self.path)?;
            let added = objects.add_stream(size, Counted(archive, progress))?;
            home = Some(added.at("read", &self.path)?);
        }
        let names = |paths: &[PathBuf]| paths.iter().map(Into::into).collect();
        let notes = Notes::new(names(&copied.unsettled), names(scope)).store(objects)?;
        let checkpoint = match purpose {
            Purpose::Save(Some(same))
                if (same.files, same.notes) == (copied.files, notes)
                    && ref_file(&self.path, same.commit).exists() =>
            {
                // Objects that have replaced damaged ones are still waiting.
                objects.publish()?;
                same.clone()
            }
            _ => Checkpoint::create(
                &self.path,
                objects,
                label.clone(),
                copied.files,
                home,
                notes,
            )?,
        };
        cache.write(objects);
        Ok(Saved {
            checkpoint,
            left_out: copied.left_out,
            unsettled: copied.unsettled,
            may_be_linked: copied.may_be_linked,
            given_up: 0,
            damaged: Vec::new(),
            pruning_error: None,
        })
    }

    fn copy(
        &self,
        purpose: Purpose,
        cache: &Cache,
        workers: &Workers,
        progress: &Progress,
    ) -> Result<Copied, PathError> {
        let everything = &Scope::default();
        let (compared, scope, temporary_files) = match purpose {
            Purpose::Save(_) => (None, everything, TemporaryFiles::Skipped),
            Purpose::Compare(old) => (Some(old.files), everything, TemporaryFiles::Skipped),
            Purpose::Restore(old, scope) => (Some(old.files), scope, TemporaryFiles::Stored),
        };
        let saving = Saving {
            means: Means {
                objects: &self.objects,
                large: &self.large,
                cache,
                progress,
                workers,
                scope,
                room: 2 * self.limits.folder(),
                temporary_files,
            },
            workspace: self.workspace,
            policy: self.policy,
            limits: self.limits,
            compared,
        };
        saving.copy()
    }

    /// What a restore of `paths` changes. With no paths, that is all that `target` was taken for.
    fn scope(&self, target: &Checkpoint, paths: &[PathBuf]) -> Result<Scope> {
        if !paths.is_empty() {
            return Ok(Scope(paths.to_vec()));
        }
        let notes = Notes::read(&self.objects, target.notes)?;
        Ok(Scope(notes.scope.into_iter().map(PathBuf::from).collect()))
    }

    /// Notes the bytes that the last save has added, and tells whether it is time to prune.
    fn note_usage(&self) -> Option<Due> {
        let added = self.objects.waiting_size();
        self.objects.discard_waiting();
        prune::due(&self.path, &self.large, added, self.limits)
    }

    fn pruning<'p>(&'p self, spared: Option<&'p Checkpoint>, cause: Option<Kind>) -> Pruning<'p> {
        Pruning {
            store: &self.path,
            objects: &self.objects,
            large: &self.large,
            limits: self.limits,
            spared,
            cause,
        }
    }
}

/// Writes the files of an empty store. The version comes last, so that one which is cut short is made again.
fn create(store: &Path) -> Result<()> {
    prune::note(store, 0)?;
    let head = "ref: refs/heads/none\n";
    for (name, text) in [("HEAD", head), ("config", CONFIG), ("version", VERSION)] {
        files::replace(&store.join(name), text, 0o600)?;
    }
    Ok(())
}

impl Drop for Store<'_> {
    fn drop(&mut self) {
        self.objects.discard_waiting();
    }
}
