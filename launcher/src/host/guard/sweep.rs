//! Sets aside what the agent has written for git to run, and puts the user's own version back.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::repo::real_path;

use super::aside::Writer;
use super::baseline::{Baseline, Node};
use super::config::{Vetted, vet};
use super::lfs;
use super::scan::Role;
use crate::config::git_config::{self, Entry, render};

pub(super) struct Sweep<'a> {
    pub writer: Writer<'a>,
    pub baseline: &'a Baseline,
    /// Every folder that is checked, this one included.
    pub folders: &'a [PathBuf],
}

impl Sweep<'_> {
    /// What is at a path, if it differs from the baseline.
    pub fn changed(&self, path: &Path) -> Option<Node> {
        Node::at(self.writer.root, path).filter(|now| Some(now) != self.baseline.get(path))
    }

    /// Checks one control file that has changed, and returns a message if it has set that aside.
    pub fn check(&self, path: &Path, role: Role, now: &Node) -> io::Result<Option<String>> {
        let before = self.baseline.get(path);
        let is_harmless = match (role, now) {
            (Role::Config, Node::File { bytes, .. })
                if let Some(entries) = git_config::parse(bytes) =>
            {
                return self.clean_config(path, bytes, entries);
            }
            (Role::Hook | Role::Pointer, Node::Folder) => true,
            (Role::Hook, Node::File { bytes, .. }) => lfs::may_replace(before, bytes),
            (Role::CommonDir, Node::File { bytes, .. }) => {
                let above = self.writer.path.join(path);
                let is_in_worktrees = above
                    .ancestors()
                    .nth(2)
                    .is_some_and(|it| it.ends_with("worktrees"));
                // It is empty for a moment while git writes it, and then names nothing.
                matches!(bytes.trim_ascii_end(), b"../.." | b"") && is_in_worktrees
            }
            (Role::Pointer, Node::File { bytes, .. }) => {
                before.is_none() && self.is_own_pointer(path, bytes)
            }
            _ => false,
        };
        match is_harmless {
            true => Ok(None),
            false => self.set_aside(path, "your git").map(Some),
        }
    }

    /// Moves a file out of the way of `program`, puts back what was there before, and returns the message.
    pub fn set_aside(&self, path: &Path, program: &str) -> io::Result<String> {
        let (writer, place) = (self.writer, self.writer.place_for(path)?);
        writer.root.rename(path, writer.root, &place)?;
        if let Some(node) = self.baseline.get(path) {
            writer.put(path, node)?;
        }
        Ok(writer.moved(path, &place, program))
    }

    /// Whether a new `.git` file is that of a submodule or a worktree whose git folder is checked too, or leads nowhere.
    fn is_own_pointer(&self, path: &Path, text: &[u8]) -> bool {
        let Some(target) = text.trim_ascii_end().strip_prefix(b"gitdir: ") else {
            return text.is_empty();
        };
        let target = self
            .writer
            .path
            .join(path)
            .with_file_name(OsStr::from_bytes(target));
        if target.symlink_metadata().is_err() {
            return true;
        }
        let real = real_path(&target);
        let Some(below) = self
            .folders
            .iter()
            .find_map(|folder| real.strip_prefix(folder).ok())
        else {
            return false;
        };
        match real.join("commondir").symlink_metadata() {
            Ok(_) => real.with_file_name("").ends_with("worktrees"),
            // git writes the pointer of a new worktree before its `commondir`, and cannot use it until then.
            Err(_) => is_submodule(below) || !real.join("objects").exists(),
        }
    }

    /// Takes out of a config that has changed what the host may not have.
    fn clean_config(
        &self,
        path: &Path,
        text: &[u8],
        entries: Vec<Entry>,
    ) -> io::Result<Option<String>> {
        let before = self.baseline.get(path).and_then(Node::bytes);
        let trusted = before.and_then(git_config::parse).unwrap_or_default();
        let is_own_worktree = |folder: &str| {
            is_submodule(path)
                && self
                    .writer
                    .root
                    .metadata(path.with_file_name(folder))
                    .is_ok()
        };
        let Vetted { kept, refused } = vet(&trusted, entries, is_own_worktree);
        if refused.is_empty() {
            return Ok(None);
        }
        let is_as_before =
            kept.len() == trusted.len() && trusted.iter().all(|own| kept.contains(own));
        let clean = match before {
            Some(text) if is_as_before => text.to_vec(),
            _ => render(&kept),
        };
        let message = self.writer.keep_config(path, text, &refused)?;
        self.writer.put_file(path, &clean, 0o644)?;
        Ok(Some(message))
    }
}

/// Whether a path is in a submodule's own git folder.
fn is_submodule(path: &Path) -> bool {
    path.parent()
        .is_some_and(|above| above.iter().any(|part| part == "modules"))
}
