//! The checkpoints of one folder.

use std::fs::{self, File};
use std::io::Write;
use std::mem;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::ObjectId;
use ai_sandbox_support::{At, Lock, Wait, files};

use crate::cache::Cache;
use crate::diff::Difference;
use crate::folder::Folder;
use crate::history::{self, Checkpoint, Kind, Label, REFS, ref_file};
use crate::limits::Limits;
use crate::objects::Objects;
use crate::progress::{Counted, Progress};
use crate::restore::{Restore, Restored};
use crate::snapshot::Snapshot;
use crate::survey::{LeftOut, Survey};
use crate::tree::Entry;
use crate::{Error, prune};

type Result<T> = std::result::Result<T, Error>;

const VERSION: &str = "1\n";
const CONFIG: &str = "[core]\n\trepositoryformatversion = 1\n\tbare = true\n[extensions]\n\tobjectformat = sha256\n\tpreciousObjects = true\n[gc]\n\tauto = 0\n\tpackRefs = false\n";

pub struct Saved {
    pub checkpoint: Checkpoint,
    pub left_out: Vec<LeftOut>,
    /// Why old checkpoints could not be deleted.
    pub pruning_error: Option<Error>,
}

/// An open store. It is locked until this is dropped.
pub struct Store<'a> {
    path: PathBuf,
    workspace: &'a Path,
    policy: &'a Policy,
    limits: Limits,
    objects: Objects,
    _lock: Lock,
}

/// What a snapshot is taken for.
#[derive(Clone, Copy)]
enum Purpose<'c> {
    Save,
    /// A comparison with this checkpoint, whose folders are included even if they have become rebuildable.
    Compare(&'c Checkpoint),
    /// A restore of this checkpoint. Its folders are included too, and no cache or stored object is trusted.
    Restore(&'c Checkpoint),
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
        match files::read_text(&path.join("version"))?.as_deref() {
            Some(VERSION) => files::remove_drafts(&path.join(REFS))?,
            None | Some("") => create(&path)?,
            Some(_) => return Err(Error::Format(path)),
        }
        let mut objects = Objects::in_store(&path);
        objects.discard_waiting();
        Ok(Self {
            path,
            workspace,
            policy,
            limits,
            objects,
            _lock: lock,
        })
    }

    /// Every checkpoint, oldest first.
    pub fn list(&self) -> Result<Vec<Checkpoint>> {
        Ok(history::all(&self.path, &self.objects)?.0)
    }

    /// The checkpoint whose id starts with `id`. With none, the start of the last run, or else the newest.
    pub fn find(&self, id: Option<&str>) -> Result<Checkpoint> {
        let mut all = self.list()?;
        let Some(id) = id else {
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
        let mut saved = self.save_for(Purpose::Save, label, home, unless_same)?;
        // A run should not have to wait for pruning.
        if self.note_usage() && saved.checkpoint.label.kind != Kind::Start {
            let new = Some(&saved.checkpoint);
            let pruned = prune::prune(&self.path, &self.objects, self.limits, new);
            saved.pruning_error = pruned.err().map(Error::from);
        }
        Ok(saved)
    }

    /// Applies the limits now.
    pub fn prune(&self) -> Result<()> {
        Ok(prune::prune(&self.path, &self.objects, self.limits, None)?)
    }

    /// The first step of a restore of `target`, which saves all that the second can change. Nothing is pruned.
    ///
    /// This will be the only copy of what is replaced, so it trusts neither the files' times nor the stored objects.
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
        let saved = self.save_for(Purpose::Restore(target), label, home, None)?;
        self.note_usage();
        Ok(saved)
    }

    /// Makes `paths`, or everything, as it was in `target`.
    pub fn restore(
        &self,
        before: &Saved,
        target: &Checkpoint,
        paths: &[PathBuf],
    ) -> Result<Restored> {
        let (from, to) = (before.checkpoint.files, target.files);
        Ok(Restore::run(&self.objects, &self.root()?, from, to, paths)?)
    }

    pub fn copy_home(&self, checkpoint: &Checkpoint, out: impl Write) -> Result<()> {
        if let Some(id) = checkpoint.home {
            self.objects.copy(id, out)?.at("write in", &self.path)?;
        }
        Ok(())
    }

    /// How the folder now differs from a checkpoint.
    pub fn changes_since(&mut self, old: &Checkpoint) -> Result<Difference> {
        let progress = Progress::new(Some("comparing"));
        let (files, _) = self.snapshot(Purpose::Compare(old), &mut self.cache(), progress)?;
        Ok(Difference::between(&self.objects, old.files, files)?)
    }

    pub fn changes_between(&self, old: &Checkpoint, new: &Checkpoint) -> Result<Difference> {
        Ok(Difference::between(&self.objects, old.files, new.files)?)
    }

    /// A file with no name, on the store's file system.
    pub fn scratch_file(&self) -> Result<File> {
        Ok(tempfile::tempfile_in(&self.path).at("write in", &self.path)?)
    }

    fn save_for(
        &mut self,
        purpose: Purpose,
        label: Label,
        archive: Option<&File>,
        unless_same: Option<&Checkpoint>,
    ) -> Result<Saved> {
        let action = (label.kind != Kind::Periodic).then_some("saving a checkpoint");
        let (mut cache, mut home) = (self.cache(), None);
        let (files, left_out) = self.snapshot(purpose, &mut cache, Progress::new(action))?;
        if let Some(archive) = archive {
            let size = archive.metadata().at("read", &self.path)?.len();
            let source = Counted(archive, &mut Progress::new(action));
            let added = self.objects.add_stream(size, source)?;
            home = Some(added.at("read", &self.path)?);
        }
        let checkpoint = match unless_same {
            Some(same) if same.files == files && self.has(same.commit) => same.clone(),
            _ => Checkpoint::create(&self.path, &mut self.objects, label, files, home)?,
        };
        cache.write(checkpoint.commit);
        Ok(Saved {
            checkpoint,
            left_out,
            pruning_error: None,
        })
    }

    fn snapshot(
        &mut self,
        purpose: Purpose,
        cache: &mut Cache,
        progress: Progress,
    ) -> Result<(ObjectId, Vec<LeftOut>)> {
        let is_needed = |folder: &Path| {
            let (Purpose::Compare(old) | Purpose::Restore(old)) = purpose else {
                return false;
            };
            let path = folder.strip_prefix(self.workspace).unwrap_or(folder);
            let found = self.objects.find(old.files, path);
            !matches!(found, Ok(None | Some(Entry::LeftOut)))
        };
        let survey = Survey {
            policy: self.policy,
            limits: self.limits,
            is_needed: &is_needed,
        };
        let surveyed = survey.of(self.workspace).at("read", self.workspace)?;
        let (root, room) = (self.root()?, 2 * self.limits.folder());
        let is_before_restore = matches!(purpose, Purpose::Restore(_));
        if is_before_restore {
            cache.forget();
        }
        self.objects.repairs = is_before_restore;
        let mut snapshot = Snapshot::new(&mut self.objects, cache, progress, room);
        snapshot.keeps_temporary_files = is_before_restore;
        Ok(snapshot.take(&root, surveyed)?)
    }

    /// Notes the bytes that have been added. Returns whether it is time to prune.
    fn note_usage(&mut self) -> bool {
        prune::is_due(&self.path, mem::take(&mut self.objects.added), self.limits)
    }

    /// Whether the checkpoint with this commit still exists.
    fn has(&self, commit: ObjectId) -> bool {
        ref_file(&self.path, commit).exists()
    }

    fn cache(&self) -> Cache {
        Cache::load(&self.path, |commit| self.has(commit))
    }

    fn root(&self) -> Result<Folder> {
        Ok(Folder::at(self.workspace).at("open", self.workspace)?)
    }
}

/// Makes an empty store. The version comes last, so that one which is cut short is made again.
fn create(store: &Path) -> Result<()> {
    for folder in ["objects", REFS] {
        fs::create_dir_all(store.join(folder)).at("create", store)?;
    }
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
