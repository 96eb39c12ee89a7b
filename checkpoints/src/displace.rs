//! Replaces and deletes files for a restore, without losing what has been written to them since the checkpoint before it.
//!
//! No check of a file under its own name could be trusted, since an edit may come just after it. So the file first loses
//! its name, and is then compared with the checkpoint. If it differs, it is given a new name and stays.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{process, thread};

use ai_sandbox_support::{At, Draft, PathError};
use rustix::fs::{self, AtFlags, RenameFlags};
use rustix::io::Errno;

use crate::Result;
use crate::folder::{Folder, Status};
use crate::objects::blob_id;
use crate::tree::Entry;

/// How many deleted files stay open, in case a program that had just opened one goes on to write to it.
const MAX_WATCHED: usize = 200;
/// How long a restore waits, at its end, for programs to close those files.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Displacer<'a> {
    root: &'a Folder,
    /// The device and inode of each file that a program had open for writing when the restore began.
    in_use: HashSet<(u64, u64)>,
    /// The files that were deleted last, each with the status that it had when it was compared.
    watched: VecDeque<(PathBuf, File, Status)>,
    moved_aside: Vec<PathBuf>,
    failures: Vec<PathError>,
}

impl<'a> Displacer<'a> {
    pub fn new(root: &'a Folder) -> Self {
        Self {
            root,
            in_use: open_for_writing(),
            watched: VecDeque::new(),
            moved_aside: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// Puts a draft at `path` in one step. `saved` is what the checkpoint before the restore has there.
    pub fn replace(
        &mut self,
        parent: &Folder,
        path: &Path,
        draft: Draft,
        saved: Option<Entry>,
    ) -> Result<()> {
        let (name, spare) = (path.file_name().unwrap_or_default(), spare_name(parent));
        draft.replace(&spare).at("replace", path)?;
        if fs::renameat_with(parent, &spare, parent, name, RenameFlags::EXCHANGE).is_ok() {
            return self.dispose(parent, &spare, path, saved);
        }
        // The name is free, or the file system cannot exchange two names.
        let mut outcome = rename_to_free(parent, &spare, name);
        if outcome == Err(Errno::EXIST) {
            if let Err(error) = self.remove(parent, path, saved) {
                let _ = fs::unlinkat(parent, &spare, AtFlags::empty());
                return Err(error);
            }
            outcome = rename_to_free(parent, &spare, name);
        }
        if outcome.is_err() {
            let _ = fs::unlinkat(parent, &spare, AtFlags::empty());
        }
        outcome.at("replace", path)
    }

    /// Frees the name `path`. What is there is deleted if it is the file `saved`, and is otherwise moved aside.
    pub fn remove(&mut self, parent: &Folder, path: &Path, saved: Option<Entry>) -> Result<()> {
        let spare = spare_name(parent);
        match fs::renameat(parent, path.file_name().unwrap_or_default(), parent, &spare) {
            Ok(()) => self.dispose(parent, &spare, path, saved),
            Err(Errno::NOENT) => Ok(()),
            Err(error) => Err(error).at("delete", path),
        }
    }

    /// Returns the new paths of what has been moved aside, and the errors that are still to be told.
    pub fn finish(mut self) -> (Vec<PathBuf>, Vec<PathError>) {
        self.wait_for_writers();
        self.release_down_to(0);
        (self.moved_aside, self.failures)
    }

    /// Waits until no program can write to a watched file any more. One that stays open is named as a failure.
    fn wait_for_writers(&mut self) {
        let start = Instant::now();
        while !self.watched.is_empty() {
            let open = open_for_writing();
            let is_open = |(_, _, it): &&(_, _, Status)| open.contains(&(it.device, it.inode));
            let still_open = Vec::from_iter(self.watched.iter().filter(is_open));
            if still_open.is_empty() || start.elapsed() > PATIENCE {
                for (path, ..) in still_open {
                    let why = io::Error::other(
                        "a program is still writing to the file that had this name",
                    );
                    self.failures
                        .push(PathError::new("keep the latest edit of", path, why));
                }
                return;
            }
            thread::sleep(PATIENCE / 100);
        }
    }

    /// Deletes or keeps the entry `spare`, which was at `path` until now.
    fn dispose(
        &mut self,
        parent: &Folder,
        spare: &OsStr,
        path: &Path,
        saved: Option<Entry>,
    ) -> Result<()> {
        if matches!(self.is_saved(parent, spare, path, saved), Ok(true)) {
            fs::unlinkat(parent, spare, AtFlags::empty()).at("delete", path)?;
            self.release_down_to(MAX_WATCHED);
            return Ok(());
        }
        let name = move_aside(parent, spare, path).at("move aside", path.with_file_name(spare))?;
        self.moved_aside.push(path.with_file_name(name));
        Ok(())
    }

    /// Whether all that the entry `spare` holds is in the checkpoint. A file of which that is true is watched from now on.
    fn is_saved(
        &mut self,
        parent: &Folder,
        spare: &OsStr,
        path: &Path,
        saved: Option<Entry>,
    ) -> io::Result<bool> {
        match saved {
            Some(Entry::Link(id)) => {
                let target = parent.link(spare)?;
                Ok(blob_id(target.len() as u64, target.as_bytes())? == id)
            }
            Some(Entry::File { id, .. }) => {
                let (file, status) = parent.file(spare)?;
                if self.in_use.contains(&(status.device, status.inode))
                    || blob_id(status.size, &file)? != id
                {
                    return Ok(false);
                }
                // A large file is not watched, since its room is needed for the next one.
                if status.size < 1 << 16 {
                    self.watched.push_back((path.to_owned(), file, status));
                    return Ok(true);
                }
                Ok(!was_written(&file, &status)?)
            }
            _ => Ok(false),
        }
    }

    /// Closes the oldest watched files, and first copies each that has been written to into the workspace.
    fn release_down_to(&mut self, count: usize) {
        while self.watched.len() > count
            && let Some((path, file, status)) = self.watched.pop_front()
        {
            if let Err(error) = self.rescue(&path, &file, &status) {
                let error = PathError::new("keep the latest edit of", path, error);
                self.failures.push(error);
            }
        }
    }

    fn rescue(&mut self, path: &Path, mut file: &File, status: &Status) -> io::Result<()> {
        if was_written(file, status)? {
            let ((draft, mut copy), spare) = (Draft::file(self.root)?, spare_name(self.root));
            file.rewind()?;
            io::copy(&mut file, &mut copy)?;
            draft.replace(&spare)?;
            let name = move_aside(self.root, &spare, path)?;
            self.moved_aside.push(name.into());
        }
        Ok(())
    }
}

fn was_written(file: &File, before: &Status) -> io::Result<bool> {
    let now = Status::of(file)?;
    Ok((now.size, now.modified) != (before.size, before.modified))
}

/// A free name for a moment's use. What a killed restore leaves under it is an ordinary file to the next checkpoint.
fn spare_name(folder: &Folder) -> OsString {
    let mut names =
        (0_u64..).map(|number| format!(".ai-sandbox-restore-{}-{number}", process::id()));
    let free = names.find(|name| folder.status(name).is_err());
    free.unwrap_or_default().into()
}

/// Renames `spare` to the first free name of the form `NAME.before-restore-1`, after the file at `path`.
fn move_aside(folder: &Folder, spare: &OsStr, path: &Path) -> io::Result<OsString> {
    let name = path.file_name().unwrap_or_default().as_bytes();
    for number in 1..u32::MAX {
        let mut free = OsStr::from_bytes(&name[..name.len().min(200)]).to_owned();
        free.push(format!(".before-restore-{number}"));
        match rename_to_free(folder, spare, &free) {
            Err(Errno::EXIST) => {}
            outcome => return Ok(outcome.map(|()| free)?),
        }
    }
    Err(Errno::EXIST.into())
}

/// Renames an entry, unless the new name is taken.
fn rename_to_free(folder: &Folder, old: &OsStr, new: &OsStr) -> Result<(), Errno> {
    match fs::renameat_with(folder, old, folder, new, RenameFlags::NOREPLACE) {
        // Some file systems, such as NFS, take no flags.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match folder.status(new) {
            Ok(_) => Err(Errno::EXIST),
            Err(_) => fs::renameat(folder, old, folder, new),
        },
        outcome => outcome,
    }
}

/// The device and inode of each file that is open for writing, in the processes that this user may look at.
fn open_for_writing() -> HashSet<(u64, u64)> {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found = HashSet::new();
    for process in entries("/proc".as_ref()) {
        for descriptor in entries(&process.path().join("fd")) {
            // The permissions of the link tell how the file was opened.
            if descriptor
                .metadata()
                .is_ok_and(|link| link.mode() & 0o200 != 0)
                && let Ok(file) = descriptor.path().metadata()
            {
                found.insert((file.dev(), file.ino()));
            }
        }
    }
    found
}
