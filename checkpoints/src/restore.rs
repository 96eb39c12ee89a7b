//! Changes a folder from one stored tree to another.
//!
//! The first tree is a checkpoint of the folder as it is, and only what that holds is deleted or replaced. Each file is
//! replaced in one step, so a restore that is cut short can simply be run again.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, RawMode, Uid};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::folder::Folder;
use crate::objects::{Id, Objects};
use crate::progress::Progress;
use crate::tree::{Entries, Entry, differing};
use crate::{At, Error, Result};

#[derive(Default)]
pub struct Restored {
    /// The new paths of what was in the way, and is in no checkpoint.
    pub moved_aside: Vec<PathBuf>,
    /// One for each entry that could not be restored.
    pub failures: Vec<Error>,
}

pub(crate) struct Restore<'a> {
    objects: &'a Objects,
    /// With none, everything is restored.
    only: &'a [PathBuf],
    /// Who gets the new files, if this process is root's.
    owner: Option<(Uid, Gid)>,
    /// The name under which a file is written.
    draft: OsString,
    progress: Progress,
    outcome: Restored,
}

impl<'a> Restore<'a> {
    pub fn run(
        objects: &'a Objects,
        root: &Folder,
        from: Id,
        to: Id,
        only: &'a [PathBuf],
    ) -> Result<Restored> {
        let about = fs::fstat(root).at("read", ".")?;
        let mut restore = Self {
            objects,
            only,
            owner: geteuid()
                .is_root()
                .then(|| (Uid::from_raw(about.st_uid), Gid::from_raw(about.st_gid))),
            draft: format!(".ai-sandbox-restoring-{}", hex::encode(&from[..6])).into(),
            progress: Progress::new(Some("restoring")),
            outcome: Restored::default(),
        };
        restore.folder(
            root,
            Path::new(""),
            &objects.tree(&from)?,
            &objects.tree(&to)?,
            None,
        )?;
        Ok(restore.outcome)
    }

    /// The folder ends up with `mode`, or else with the one that it has.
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
            let failure = self
                .entry(folder, &path.join(name), name, now, wanted)
                .err();
            self.outcome.failures.extend(failure);
        }
        let mode = mode.map_or(present & 0o7777, |mode| mode as RawMode);
        if mode != (present | 0o700) & 0o7777 {
            fs::fchmod(folder, Mode::from_raw_mode(mode)).at("set the mode of", path)?;
        }
        Ok(())
    }

    fn entry(
        &mut self,
        parent: &Folder,
        path: &Path,
        name: &OsStr,
        now: Option<Entry>,
        wanted: Option<Entry>,
    ) -> Result<()> {
        let is_chosen =
            self.only.is_empty() || self.only.iter().any(|chosen| path.starts_with(chosen));
        if wanted == Some(Entry::LeftOut)
            || !(is_chosen || self.only.iter().any(|chosen| chosen.starts_with(path)))
        {
            return Ok(());
        }
        let (is_folder, is_file) = (
            matches!(now, Some(Entry::Folder { .. })),
            matches!(now, Some(Entry::File { .. } | Entry::Link(_))),
        );
        let wanted_mode = if let Some(Entry::Folder { mode, .. }) = wanted {
            Some(mode)
        } else {
            None
        };
        if is_file && (wanted_mode.is_some() || (is_chosen && wanted.is_none())) {
            gone(fs::unlinkat(parent, name, AtFlags::empty())).at("delete", path)?;
        }
        if wanted_mode.is_some() && !is_folder {
            self.make_way(parent, path, name)?;
            fs::mkdirat(parent, name, Mode::RWXU).at("create", path)?;
        }
        if is_folder || wanted_mode.is_some() {
            let folder = parent.subfolder(name).at("open", path)?;
            if !is_folder {
                self.give_to_owner(&folder).at("create", path)?;
            }
            let mode = wanted_mode.filter(|_| is_chosen || !is_folder);
            self.folder(
                &folder,
                path,
                &self.objects.children(now)?,
                &self.objects.children(wanted)?,
                mode,
            )?;
        }
        if !is_chosen || wanted_mode.is_some() {
            return Ok(());
        }
        if is_folder {
            // It stays if something in it was left out.
            gone(fs::unlinkat(parent, name, AtFlags::REMOVEDIR))
                .or_else(|error| {
                    if error == Errno::NOTEMPTY {
                        Ok(())
                    } else {
                        Err(error)
                    }
                })
                .at("delete", path)?;
        }
        let Some(wanted) = wanted else { return Ok(()) };
        let written = self.write_draft(parent, path, wanted).and_then(|()| {
            if is_file {
                Ok(())
            } else {
                self.make_way(parent, path, name)
            }
        });
        written
            .and_then(|()| fs::renameat(parent, &self.draft, parent, name).at("replace", path))
            .inspect_err(|_| _ = fs::unlinkat(parent, &self.draft, AtFlags::empty()))
    }

    fn write_draft(&mut self, parent: &Folder, path: &Path, wanted: Entry) -> Result<()> {
        match wanted {
            Entry::File { mode, id } => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = File::from(
                    fs::openat(parent, &self.draft, flags, Mode::RUSR | Mode::WUSR)
                        .at("create", path)?,
                );
                self.objects
                    .copy(&id, Counted(&file, &mut self.progress))?
                    .at("write", path)?;
                // The agent must not be able to have a set-user-id program made for root.
                let is_roots = self
                    .owner
                    .is_some_and(|(user, group)| user.is_root() || group.is_root());
                let mode = if is_roots { mode & !0o6000 } else { mode };
                self.give_to_owner(&file)
                    .and_then(|()| fs::fchmod(&file, Mode::from_raw_mode(mode as RawMode)))
                    .at("write", path)?;
            }
            Entry::Link(id) => {
                fs::symlinkat(
                    OsStr::from_bytes(&self.objects.read(&id)?),
                    parent,
                    &self.draft,
                )
                .at("create", path)?;
                let give = |(user, group)| {
                    fs::chownat(
                        parent,
                        &self.draft,
                        Some(user),
                        Some(group),
                        AtFlags::SYMLINK_NOFOLLOW,
                    )
                };
                self.owner.map_or(Ok(()), give).at("create", path)?;
            }
            Entry::Folder { .. } | Entry::LeftOut => {}
        }
        self.progress.add(1, 0);
        Ok(())
    }

    fn give_to_owner(&self, file: impl AsFd) -> rustix::io::Result<()> {
        self.owner.map_or(Ok(()), |(user, group)| {
            fs::fchown(file, Some(user), Some(group))
        })
    }

    /// Renames whatever has this name. No checkpoint holds it, so it may not be deleted.
    fn make_way(&mut self, parent: &Folder, path: &Path, name: &OsStr) -> Result<()> {
        if parent.status(name).is_err() {
            return Ok(());
        }
        let start = &name.as_bytes()[..name.len().min(200)];
        let free = (1..)
            .map(|number| [start, format!(".before-restore-{number}").as_bytes()].concat())
            .find(|name| parent.status(OsStr::from_bytes(name)).is_err());
        let free = OsStr::from_bytes(free.as_deref().unwrap_or_default());
        fs::renameat(parent, name, parent, free).at("move aside", path)?;
        self.outcome.moved_aside.push(path.with_file_name(free));
        Ok(())
    }
}

/// It is no error if what was to be deleted is gone already.
fn gone(outcome: rustix::io::Result<()>) -> rustix::io::Result<()> {
    if outcome == Err(Errno::NOENT) {
        Ok(())
    } else {
        outcome
    }
}

/// A file whose writes count as progress.
struct Counted<'a>(&'a File, &'a mut Progress);

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .inspect(|length| self.1.add(0, *length as u64))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
