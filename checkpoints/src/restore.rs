//! Changes a folder from one stored tree to another.
//!
//! The first tree is a checkpoint of the folder as it is, and only what that holds is deleted or replaced. Each file is
//! replaced in one step, so a restore that is cut short can simply be run again.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use ai_sandbox_git::ObjectId;
use ai_sandbox_support::{At, Draft, PathError};
use rustix::fs::{self, AtFlags, Mode, RawMode};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::Result;
use crate::folder::Folder;
use crate::objects::Objects;
use crate::progress::{Counted, Progress};
use crate::tree::{Entries, Entry, differing};

#[derive(Default)]
pub struct Restored {
    /// The new paths of what was in the way, and is in no checkpoint.
    pub moved_aside: Vec<PathBuf>,
    /// An error for each entry that could not be restored.
    pub failures: Vec<PathError>,
}

pub(crate) struct Restore<'a> {
    objects: &'a Objects,
    /// The paths to restore. With none, everything is restored.
    only: &'a [PathBuf],
    /// The user and group who get the new files, if this process is root's.
    owner: Option<(u32, u32)>,
    progress: Progress,
    outcome: Restored,
}

impl<'a> Restore<'a> {
    pub fn run(
        objects: &'a Objects,
        root: &Folder,
        from: ObjectId,
        to: ObjectId,
        only: &'a [PathBuf],
    ) -> Result<Restored> {
        let about = fs::fstat(root).at("read", ".")?;
        let mut restore = Self {
            objects,
            only,
            owner: geteuid().is_root().then_some((about.st_uid, about.st_gid)),
            progress: Progress::new(Some("restoring")),
            outcome: Restored::default(),
        };
        let (now, wanted) = (objects.tree(from)?, objects.tree(to)?);
        restore.folder(root, Path::new(""), &now, &wanted, None)?;
        Ok(restore.outcome)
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
        let is_chosen = self.only.is_empty() || self.only.iter().any(|it| path.starts_with(it));
        let leads_to_chosen = self.only.iter().any(|chosen| chosen.starts_with(path));
        if wanted == Some(Entry::LeftOut) || !(is_chosen || leads_to_chosen) {
            return Ok(());
        }
        let is_folder = matches!(now, Some(Entry::Folder { .. }));
        let is_file = matches!(now, Some(Entry::File { .. } | Entry::Link(_)));
        let mut mode = None;
        if let Some(Entry::Folder { mode: saved, .. }) = wanted {
            if is_file {
                delete(parent, path, AtFlags::empty())?;
            }
            if !is_folder {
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
            delete(parent, path, AtFlags::REMOVEDIR)?;
        }
        let draft = match wanted {
            Some(Entry::File { mode, id }) => self.draft_file(parent, path, mode, id)?,
            Some(Entry::Link(id)) => self.draft_link(parent, path, id)?,
            None if is_file => return delete(parent, path, AtFlags::empty()),
            _ => return Ok(()),
        };
        if !is_file {
            self.make_way(parent, path)?;
        }
        self.progress.add(1, 0);
        draft.replace(name).at("replace", path)
    }

    fn create_folder(&mut self, parent: &Folder, path: &Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        self.make_way(parent, path)?;
        fs::mkdirat(parent, name, Mode::RWXU).at("create", path)?;
        if let Some((user, group)) = self.owner {
            let folder = parent.subfolder(name).at("open", path)?;
            fchown(folder, Some(user), Some(group)).at("create", path)?;
        }
        Ok(())
    }

    fn draft_file<'p>(
        &mut self,
        parent: &'p Folder,
        path: &Path,
        mut mode: u32,
        id: ObjectId,
    ) -> Result<Draft<'p>> {
        let (draft, file) = Draft::file(parent).at("create", path)?;
        let out = Counted(&file, &mut self.progress);
        self.objects.copy(id, out)?.at("write", path)?;
        if let Some((user, group)) = self.owner {
            draft.set_owner(user, group).at("write", path)?;
            // The agent must not be able to have a set-user-id program made for root.
            if user == 0 || group == 0 {
                mode &= !0o6000;
            }
        }
        let permissions = Permissions::from_mode(mode);
        file.set_permissions(permissions).at("write", path)?;
        Ok(draft)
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

    /// Renames whatever is at `path`. No checkpoint holds it, so it may not be deleted.
    fn make_way(&mut self, parent: &Folder, path: &Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        let (mut free, mut number) = (name.to_owned(), 0);
        while parent.status(&free).is_ok() {
            number += 1;
            free = OsStr::from_bytes(&name.as_bytes()[..name.len().min(200)]).into();
            free.push(format!(".before-restore-{number}"));
        }
        if free != name {
            fs::renameat(parent, name, parent, &free).at("move aside", path)?;
            self.outcome.moved_aside.push(path.with_file_name(free));
        }
        Ok(())
    }
}

/// Deletes an entry, unless it is gone already. A folder stays if something in it was left out.
fn delete(parent: &Folder, path: &Path, flags: AtFlags) -> Result<()> {
    match fs::unlinkat(parent, path.file_name().unwrap_or_default(), flags) {
        Err(Errno::NOENT | Errno::NOTEMPTY) => Ok(()),
        outcome => outcome.at("delete", path),
    }
}
