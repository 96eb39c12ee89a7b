//! Changes a folder from one stored tree to another.
//!
//! The first tree is a checkpoint of the folder as it is, and only what that holds is deleted or replaced. Each file is
//! replaced in one step, so a restore that is cut short can simply be run again.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use ai_sandbox_git::ObjectId;
use ai_sandbox_support::{At, Draft, PathError};
use rustix::fs::{self, AtFlags, Mode, RawMode};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::Result;
use crate::displace::Displacer;
use crate::folder::{Folder, Status};
use crate::large::{Description, LargeFiles, Way};
use crate::later::LaterCommits;
use crate::objects::Objects;
use crate::progress::{Counted, Progress};
use crate::scope::Scope;
use crate::sparse::{SparseWriter, copy_data, reflink};
use crate::tree::{Entries, Entry, differing};

#[derive(Default)]
pub struct Restored {
    /// The new paths of what was in the way, and is in no checkpoint.
    pub moved_aside: Vec<PathBuf>,
    /// The paths that kept changing while the restored checkpoint was taken.
    pub unsettled: Vec<PathBuf>,
    /// The large files that are back, but were written to after the checkpoint was taken.
    pub overwritten: Vec<PathBuf>,
    pub later_commits: Vec<LaterCommits>,
    /// An error for each entry that could not be restored.
    pub failures: Vec<PathError>,
}

pub(crate) struct Restore<'a> {
    objects: &'a Objects,
    large: &'a LargeFiles,
    scope: &'a Scope,
    progress: &'a Progress,
    root: &'a Folder,
    /// The user and group who get the new files, if this process is root's.
    owner: Option<(u32, u32)>,
    displacer: Displacer<'a>,
    outcome: Restored,
}

impl<'a> Restore<'a> {
    pub fn new(
        objects: &'a Objects,
        large: &'a LargeFiles,
        root: &'a Folder,
        scope: &'a Scope,
        progress: &'a Progress,
    ) -> Result<Self> {
        let about = fs::fstat(root).at("read", ".")?;
        Ok(Self {
            objects,
            large,
            scope,
            progress,
            root,
            owner: geteuid().is_root().then_some((about.st_uid, about.st_gid)),
            displacer: Displacer::new(root),
            outcome: Restored::default(),
        })
    }

    pub fn run(mut self, from: ObjectId, to: ObjectId) -> Result<Restored> {
        let (now, wanted) = (self.objects.tree(from)?, self.objects.tree(to)?);
        let done = self.folder(self.root, Path::new(""), &now, &wanted, None);
        let (moved_aside, failures) = self.displacer.finish();
        self.outcome.moved_aside = moved_aside;
        self.outcome
            .failures
            .extend(failures.into_iter().chain(done.err()));
        Ok(self.outcome)
    }

    /// Restores the entries of a folder. It ends up with `mode`, or else with the one that it has.
    fn folder(
        &mut self,
        folder: &Folder,
        path: &Path,
        now: &Entries,
        wanted: &Entries,
        mode: Option<u32>,
    ) -> Result<()> {
        let present = fs::fstat(folder).at("read", path)?.st_mode;
        if present & 0o700 != 0o700 {
            fs::fchmod(folder, Mode::from_raw_mode(present | 0o700)).at("open up", path)?;
        }
        // Deletions come first: they make room, and a name may differ from another only in letter case.
        let mut changes = Vec::from_iter(differing(now, wanted));
        changes.sort_by_key(|(_, _, wanted)| wanted.is_some());
        for (name, now, wanted) in changes {
            if let Err(error) = self.entry(folder, &path.join(name), now, wanted) {
                self.outcome.failures.push(error);
            }
        }
        let mode = mode.map_or(present & 0o7777, |mode| mode as RawMode);
        if mode != (present | 0o700) & 0o7777 {
            fs::fchmod(folder, Mode::from_raw_mode(mode)).at("set the mode of", path)?;
        }
        Ok(())
    }

    /// Changes the entry of `parent` that is at `path`.
    fn entry(
        &mut self,
        parent: &Folder,
        path: &Path,
        now: Option<Entry>,
        wanted: Option<Entry>,
    ) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        let is_chosen = self.scope.includes(path);
        if wanted == Some(Entry::LeftOut) || !self.scope.reaches(path) {
            return Ok(());
        }
        let is_folder = matches!(now, Some(Entry::Folder { .. }));
        let is_file = matches!(now, Some(Entry::File { .. } | Entry::Link(_)));
        let mut mode = None;
        if let Some(Entry::Folder { mode: saved, .. }) = wanted {
            if !is_folder {
                self.displacer.remove(parent, path, now)?;
                self.create_folder(parent, path)?;
            }
            if is_chosen || !is_folder {
                mode = Some(saved);
            }
        }
        if is_folder || mode.is_some() {
            let folder = parent.subfolder(name).at("open", path)?;
            let (now, wanted) = (self.objects.children(now)?, self.objects.children(wanted)?);
            self.folder(&folder, path, &now, &wanted, mode)?;
        }
        if !is_chosen || mode.is_some() {
            return Ok(());
        }
        if is_folder {
            delete_folder(parent, path)?;
        }
        let draft = match wanted {
            Some(Entry::File { mode, id }) => self.draft_file(parent, path, mode, id)?,
            Some(Entry::Link(id)) => self.draft_link(parent, path, id)?,
            Some(Entry::Large(id)) => self.draft_large(parent, path, id)?,
            None if is_file => return self.displacer.remove(parent, path, now),
            _ => return Ok(()),
        };
        self.progress.add(1, 0);
        self.displacer.replace(parent, path, draft, now)
    }

    fn create_folder(&self, parent: &Folder, path: &Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        fs::mkdirat(parent, name, Mode::RWXU).at("create", path)?;
        if let Some((user, group)) = self.owner {
            let folder = parent.subfolder(name).at("open", path)?;
            fchown(folder, Some(user), Some(group)).at("create", path)?;
        }
        Ok(())
    }

    fn draft_file<'p>(
        &self,
        parent: &'p Folder,
        path: &Path,
        mode: u32,
        id: ObjectId,
    ) -> Result<Draft<'p>> {
        let (draft, file) = Draft::file(parent).at("create", path)?;
        let sparse = Counted(SparseWriter::new(&file), self.progress);
        let mut out = BufWriter::with_capacity(1 << 16, sparse);
        let copied = self.objects.copy(id, &mut out)?;
        copied.and_then(|()| out.flush()).at("write", path)?;
        self.set_access(&draft, &file, path, mode)?;
        Ok(draft)
    }

    fn draft_large<'p>(
        &mut self,
        parent: &'p Folder,
        path: &Path,
        id: ObjectId,
    ) -> Result<Draft<'p>> {
        let fail = |why: &str| Err(io::Error::other(why)).at("restore", path);
        let Some(described) = Description::parse(&self.objects.read(id)?) else {
            return fail("only a newer ai-sandbox can read its description");
        };
        let Some((place, way)) = self.large.find(id) else {
            return fail("it is a large file, which the store has given up to make room");
        };
        let kept = File::open(&place).at("read", &place)?;
        if way == Way::Link {
            let present = parent.status(path.file_name().unwrap_or_default());
            if !described.fits(&Status::of(&kept).at("read", &place)?) {
                if present.is_ok_and(|present| present.inode == described.inode) {
                    return fail("it was kept only as a hard link, and has been overwritten");
                }
                self.outcome.overwritten.push(path.to_owned());
            }
            let permissions = Permissions::from_mode(described.mode & 0o777);
            kept.set_permissions(permissions).at("write", path)?;
            return Draft::hard_link(parent, &place).at("create", path);
        }
        let (draft, file) = Draft::file(parent).at("create", path)?;
        let copied = reflink(&kept, &file).or_else(|_| copy_data(&kept, &file, u64::MAX));
        copied.at("write", path)?;
        self.set_access(&draft, &file, path, described.mode)?;
        Ok(draft)
    }

    fn set_access(&self, draft: &Draft, file: &File, path: &Path, mut mode: u32) -> Result<()> {
        if let Some((user, group)) = self.owner {
            draft.set_owner(user, group).at("write", path)?;
            // The agent must not be able to have a set-user-id program made for root.
            if user == 0 || group == 0 {
                mode &= !0o6000;
            }
        }
        let permissions = Permissions::from_mode(mode);
        file.set_permissions(permissions).at("write", path)
    }

    fn draft_link<'p>(&self, parent: &'p Folder, path: &Path, id: ObjectId) -> Result<Draft<'p>> {
        let target = self.objects.read(id)?;
        let draft = Draft::symlink(parent, OsStr::from_bytes(&target).as_ref());
        let draft = draft.at("create", path)?;
        if let Some((user, group)) = self.owner {
            draft.set_owner(user, group).at("create", path)?;
        }
        Ok(draft)
    }
}

/// Deletes a folder, unless it is gone already. It stays if something in it was left out, or has been written meanwhile.
fn delete_folder(parent: &Folder, path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default();
    match fs::unlinkat(parent, name, AtFlags::REMOVEDIR) {
        Err(Errno::NOENT | Errno::NOTEMPTY) => Ok(()),
        outcome => outcome.at("delete", path),
    }
}
