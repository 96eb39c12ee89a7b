//! Writes in a folder that an agent can write to as well, and finds names for what is set aside there.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use ai_sandbox_support::message::{some_of, word};
use ai_sandbox_support::{Draft, clock};
use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::node::Node;
use super::scan::make_usable;
use crate::config::git_config::without_secrets;
use crate::config::places::from_here;

/// An open folder, with its path for messages.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    pub root: &'a Dir,
    pub path: &'a Path,
}

/// git's own lock on a config. It is given up when this is dropped.
pub(super) struct ConfigLock<'a>(&'a Dir, PathBuf);

impl Drop for ConfigLock<'_> {
    fn drop(&mut self) {
        let _ = self.0.remove_file(&self.1);
    }
}

impl<'a> Writer<'a> {
    /// Keeps git from changing a config. The lock file stays empty, since the agent can read it.
    pub fn lock_config(&self, path: &Path, patience: Duration) -> io::Result<ConfigLock<'a>> {
        let (lock, start) = (path.with_added_extension("lock"), Instant::now());
        loop {
            match self
                .root
                .open_with(&lock, OpenOptions::new().write(true).create_new(true))
            {
                Err(_) if start.elapsed() < patience => thread::sleep(patience / 10),
                outcome => return outcome.map(|_| ConfigLock(self.root, lock)),
            }
        }
    }

    /// Gives a file new contents. It is written in place if it can be, since a new file would have other permissions, and
    /// would take its cover away from every sandbox.
    pub fn overwrite(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options
            .write(true)
            .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32);
        let is_plain = |file: &cap_std::fs::File| {
            file.metadata()
                .is_ok_and(|it| it.is_file() && it.nlink() == 1)
        };
        let Some(mut file) = self.root.open_with(path, &options).ok().filter(is_plain) else {
            return self.put_file(path, bytes, 0o600);
        };
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_data()
    }

    /// Keeps a config's text under another name, and returns the message about its `refused` keys. The agent can read
    /// that file, so it gets no login.
    pub fn keep_config(&self, path: &Path, text: &[u8], refused: &[Vec<u8>]) -> io::Result<String> {
        let place = self.place_for(path)?;
        self.put_file(
            &place,
            without_secrets(text).as_deref().unwrap_or(text),
            0o644,
        )?;
        Ok(format!(
            "{} in {} could make your git run the agent's code or push elsewhere, so that version is now {}",
            some_of(refused.iter().map(|key| OsStr::from_bytes(key))),
            self.shown(path),
            self.shown(&place)
        ))
    }

    /// The message about a file that is now at `place`.
    pub fn moved(&self, path: &Path, place: &Path, program: &str) -> String {
        let (path, place) = (self.shown(path), self.shown(place));
        format!("{path} could make {program} run the agent's code, so it is now {place}")
    }

    /// A new name at which git looks for nothing, in the repository's own folder if there is one. That folder and the
    /// one of `path` are made writable.
    pub fn place_for(&self, path: &Path) -> io::Result<PathBuf> {
        let folder = match self.root.symlink_metadata(".git") {
            Ok(about) if about.is_dir() => Path::new(".git"),
            _ => Path::new(""),
        };
        make_usable(self.root, folder)?;
        make_usable(self.root, path.parent().unwrap_or(folder))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = String::from_iter(name.chars().take(40));
        let now = clock::now().as_nanos();
        Ok(folder.join(format!("set-aside-{now}-{name}")))
    }

    /// Puts back what the baseline has at a path that has just been freed.
    pub fn put(&self, path: &Path, node: &Node) -> io::Result<()> {
        match node {
            Node::File {
                bytes,
                is_executable,
            } => self.put_file(path, bytes, if *is_executable { 0o755 } else { 0o644 }),
            Node::Link(target) => {
                let (folder, name) = self.folder_and_name(path)?;
                Draft::symlink(&folder, target.as_ref())?.replace(name)
            }
            Node::Folder => self.root.create_dir(path),
            Node::Other(..) => Ok(()),
        }
    }

    /// Replaces what is at `path` in one step. The file belongs to the owner of the shared folder, if it can.
    pub fn put_file(&self, path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
        let ((folder, name), owner) = (self.folder_and_name(path)?, self.root.dir_metadata()?);
        let (draft, mut file) = Draft::file(&folder)?;
        let _ = draft.set_owner(owner.uid(), owner.gid());
        file.write_all(bytes)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        draft.replace(name)
    }

    /// Opens the folder of a path, through no link that leads out of the shared folder.
    fn folder_and_name<'p>(&self, path: &'p Path) -> io::Result<(Dir, &'p OsStr)> {
        let folder = self.root.open_dir(path.with_file_name("."))?;
        Ok((folder, path.file_name().unwrap_or_default()))
    }

    /// A path in the shared folder, for a message.
    pub fn shown(&self, path: &Path) -> String {
        word(from_here(&self.path.join(path)))
    }
}
