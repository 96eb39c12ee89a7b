//! The checkpoints of one folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;

use crate::cache::Cache;
use crate::diff::Difference;
use crate::folder::Folder;
use crate::history::{self, Checkpoint, Kind, Label, REFS, ref_file};
use crate::limits::Limits;
use crate::objects::{Id, Objects};
use crate::progress::Progress;
use crate::restore::{Restore, Restored};
use crate::snapshot::Snapshot;
use crate::survey::{LeftOut, Survey};
use crate::tree::Entry;
use crate::{At, Error, Result, prune};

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
    _lock: File,
}

impl<'a> Store<'a> {
    /// Creates it if needed, and waits for any other process that is using it. `workspace` is an absolute path.
    pub fn open(
        path: PathBuf,
        workspace: &'a Path,
        policy: &'a Policy,
        limits: Limits,
    ) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .at("create", &path)?;
        let lock = File::open(&path)
            .and_then(|lock| lock.lock().map(|()| lock))
            .at("lock", &path)?;
        match fs::read_to_string(path.join("version")) {
            Ok(version) if version == VERSION => {}
            Ok(version) if !version.is_empty() => return Err(Error::Format(path)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(error).at("read", &path);
            }
            _ => {
                let files = [
                    ("HEAD", "ref: refs/heads/none\n"),
                    ("config", CONFIG),
                    ("version", VERSION),
                ];
                ["objects", REFS]
                    .iter()
                    .try_for_each(|folder| fs::create_dir_all(path.join(folder)))
                    .at("create", &path)?;
                prune::note(&path, 0)?;
                files
                    .iter()
                    .try_for_each(|(name, text)| fs::write(path.join(name), text))
                    .at("create", &path)?;
            }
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

    /// The oldest first.
    pub fn list(&self) -> Result<Vec<Checkpoint>> {
        Ok(history::all(&self.path, &self.objects)?.0)
    }

    /// The one whose id starts with `id`. With none, the start of the last run, or else the newest.
    pub fn find(&self, id: Option<&str>) -> Result<Checkpoint> {
        let mut all = self.list()?;
        let Some(id) = id else {
            let start = all
                .iter()
                .rfind(|checkpoint| checkpoint.label.kind == Kind::Start)
                .cloned();
            return start.or(all.pop()).ok_or(Error::NoCheckpoints);
        };
        all.retain(|checkpoint| !id.is_empty() && checkpoint.id().starts_with(id));
        match all.pop() {
            Some(_) if !all.is_empty() => Err(Error::Ambiguous(id.to_owned())),
            found => found.ok_or_else(|| Error::NoSuchCheckpoint(id.to_owned())),
        }
    }

    /// `home` is an archive to keep with the folder. A periodic save is silent, and returns `unless_same` if the folder
    /// has not changed since that.
    pub fn save(
        &mut self,
        label: Label,
        home: Option<&File>,
        unless_same: Option<&Checkpoint>,
    ) -> Result<Saved> {
        let mut saved = self.save_for(None, label, home, unless_same)?;
        let is_due = prune::is_due(
            &self.path,
            std::mem::take(&mut self.objects.added),
            self.limits,
        );
        // A run should not have to wait for it.
        if is_due && saved.checkpoint.label.kind != Kind::Start {
            saved.pruning_error = prune::prune(
                &self.path,
                &self.objects,
                self.limits,
                Some(&saved.checkpoint),
            )
            .err();
        }
        Ok(saved)
    }

    /// Applies the limits now.
    pub fn prune(&self) -> Result<()> {
        prune::prune(&self.path, &self.objects, self.limits, None)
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
        let saved = self.save_for(Some(target), label, home, None)?;
        prune::is_due(
            &self.path,
            std::mem::take(&mut self.objects.added),
            self.limits,
        );
        Ok(saved)
    }

    /// Makes `paths`, or everything, as it was in `target`.
    pub fn restore(
        &self,
        before: &Saved,
        target: &Checkpoint,
        paths: &[PathBuf],
    ) -> Result<Restored> {
        Restore::run(
            &self.objects,
            &self.root()?,
            before.checkpoint.files,
            target.files,
            paths,
        )
    }

    pub fn copy_home(&self, checkpoint: &Checkpoint, out: impl Write) -> Result<()> {
        checkpoint.home.map_or(Ok(()), |id| {
            self.objects.copy(&id, out)?.at("write in", &self.path)
        })
    }

    /// How the folder now differs from a checkpoint.
    pub fn changes_since(&mut self, old: &Checkpoint) -> Result<Difference> {
        let (files, _) = self.snapshot(
            Some(old),
            &mut self.cache(),
            Progress::new(Some("comparing")),
            false,
        )?;
        Difference::between(&self.objects, &old.files, &files)
    }

    pub fn changes_between(&self, old: &Checkpoint, new: &Checkpoint) -> Result<Difference> {
        Difference::between(&self.objects, &old.files, &new.files)
    }

    /// A file with no name, on the store's file system.
    pub fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.path).at("write in", &self.path)
    }

    fn save_for(
        &mut self,
        target: Option<&Checkpoint>,
        label: Label,
        home: Option<&File>,
        unless_same: Option<&Checkpoint>,
    ) -> Result<Saved> {
        let progress =
            || Progress::new((label.kind != Kind::Periodic).then_some("saving a checkpoint"));
        let mut cache = self.cache();
        let (files, left_out) = self.snapshot(target, &mut cache, progress(), target.is_some())?;
        let mut add_archive = |archive: &File| {
            let (size, mut progress) =
                (archive.metadata().at("read", &self.path)?.len(), progress());
            self.objects
                .add_stream(size, archive, |bytes| progress.add(0, bytes))?
                .at("read", &self.path)
        };
        let home = home.map(&mut add_archive).transpose()?;
        let checkpoint = match unless_same
            .filter(|same| same.files == files && ref_file(&self.path, &same.commit).exists())
        {
            Some(same) => same.clone(),
            None => Checkpoint::create(&self.path, &mut self.objects, label, files, home)?,
        };
        cache.write(&checkpoint.commit);
        Ok(Saved {
            checkpoint,
            left_out,
            pruning_error: None,
        })
    }

    /// Folders that `compared` holds are included even if they have become rebuildable.
    fn snapshot(
        &mut self,
        compared: Option<&Checkpoint>,
        cache: &mut Cache,
        progress: Progress,
        is_before_restore: bool,
    ) -> Result<(Id, Vec<LeftOut>)> {
        let is_needed = |folder: &Path| {
            let path = folder.strip_prefix(self.workspace).unwrap_or(folder);
            compared.is_some_and(|old| {
                !matches!(
                    self.objects.find(old.files, path),
                    Ok(None | Some(Entry::LeftOut))
                )
            })
        };
        let surveyed = Survey {
            policy: self.policy,
            limits: self.limits,
            is_needed: &is_needed,
        }
        .of(self.workspace)
        .at("read", self.workspace)?;
        let root = self.root()?;
        if is_before_restore {
            cache.forget();
        }
        self.objects.repairs = is_before_restore;
        let mut snapshot =
            Snapshot::new(&mut self.objects, cache, progress, 2 * self.limits.folder());
        snapshot.keeps_temporary_files = is_before_restore;
        snapshot.take(&root, surveyed)
    }

    fn cache(&self) -> Cache {
        Cache::load(&self.path, |commit| ref_file(&self.path, commit).exists())
    }

    fn root(&self) -> Result<Folder> {
        Folder::at(self.workspace).at("open", self.workspace)
    }
}

impl Drop for Store<'_> {
    fn drop(&mut self) {
        self.objects.discard_waiting();
    }
}
