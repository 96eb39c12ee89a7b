//! Sets aside what the agent has written for git to run, and puts the user's own version back.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ai_sandbox_git::repo::{normalise, real_path};

use super::aside::Writer;
use super::baseline::Baseline;
use super::config::{Vetted, vet};
use super::lfs;
use super::node::Node;
use super::pointer::{Lead, lead};
use super::scan::Role;
use crate::config::git_config::{self, Entry, render};

/// How long git's lock on a config is waited for. The agent may hold it for ever.
const LOCK_TIME: Duration = Duration::from_millis(20);

/// When a check is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    /// git may be halfway through making a worktree, and there will be another check.
    DuringTheRun,
    AtTheEnd,
}

pub(super) struct Sweep<'a> {
    pub writer: Writer<'a>,
    pub baseline: &'a Baseline,
    /// Every folder that is checked, this one included.
    pub folders: &'a [PathBuf],
    pub moment: Moment,
}

impl Sweep<'_> {
    /// What is at a path, if it differs from the baseline.
    pub fn changed(&self, path: &Path) -> Option<Node> {
        let is_changed = |now: &Node| {
            Some(now) != self.baseline.get(path) || self.baseline.is_diverted(path, now)
        };
        Node::at(self.writer.root, path).filter(is_changed)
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
            (Role::Link, node) => !matches!(node, Node::Link(_)),
            // Each file is empty for a moment while it is written.
            (_, Node::File { bytes, .. })
                if bytes.is_empty() && self.moment == Moment::DuringTheRun =>
            {
                true
            }
            (Role::Hook, Node::File { bytes, .. }) => lfs::may_replace(before, bytes),
            (Role::CommonDir, Node::File { bytes, .. }) => {
                let is_in_worktrees = path
                    .ancestors()
                    .nth(2)
                    .is_some_and(|it| it.ends_with("worktrees"));
                // It is empty for a moment while git writes it, and git then fails on it.
                matches!(&bytes[..], b"../..\n" | b"") && is_in_worktrees
            }
            (Role::Pointer, Node::File { .. }) => {
                before.is_none() && self.is_own_pointer(path, now)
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
        let now = Node::at(writer.root, path);
        writer.root.rename(path, writer.root, &place)?;
        if let Some(node) = self
            .baseline
            .get(path)
            .filter(|before| Some(*before) != now.as_ref())
        {
            writer.put(path, node)?;
        }
        Ok(writer.moved(path, &place, program))
    }

    /// Whether a `.git` file is that of a submodule or a worktree whose git folder is checked too.
    fn is_own_pointer(&self, path: &Path, pointer: &Node) -> bool {
        let below = |real: &Path| {
            self.folders
                .iter()
                .find_map(|folder| Some(real.strip_prefix(folder).ok()?.to_owned()))
        };
        let is_early = self.moment == Moment::DuringTheRun;
        match lead(&self.writer.path.join(path), pointer) {
            Lead::To(real) if let Some(below) = below(&real) => {
                let is_worktrees = below.parent().is_some_and(|it| it.ends_with("worktrees"));
                let has = |name| real.join(name).symlink_metadata().is_ok();
                match has("commondir") {
                    true => is_worktrees,
                    false => is_submodule(&below) || (is_early && is_worktrees && !has("objects")),
                }
            }
            Lead::Nowhere(folder) => is_early && below(&folder).is_some(),
            Lead::To(_) | Lead::Unknown => false,
        }
    }

    /// Whether the agent can put no hook at an absolute path without our seeing it. Its `/tmp` is not the host's.
    fn is_watched_or_private(&self, path: &Path) -> bool {
        let real = real_path(path);
        path.is_absolute()
            && (self.folders.iter().any(|folder| real.starts_with(folder))
                || (normalise(path).starts_with("/tmp") && !real.exists()))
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
        let is_safe_path = |key: &str, value: &str| match key {
            "core.worktree" => {
                is_submodule(path)
                    && self
                        .writer
                        .root
                        .metadata(path.with_file_name(value))
                        .is_ok()
            }
            // A clone reads its config again and again, and would fail without its origin.
            "remote.*.url" => {
                self.moment == Moment::DuringTheRun
                    && before.is_none()
                    && self.is_watched_or_private(value.as_ref())
            }
            _ => false,
        };
        let mut vetted = vet(&trusted, entries, is_safe_path);
        if vetted.refused.is_empty() {
            return Ok(None);
        }
        let _lock = self.writer.lock_config(path, LOCK_TIME);
        // It may have changed again before the lock, and no harmless setting may be lost.
        let newest = Node::at(self.writer.root, path);
        let text = newest.as_ref().and_then(Node::bytes).unwrap_or(text);
        if let Some(entries) = git_config::parse(text) {
            vetted = vet(&trusted, entries, is_safe_path);
        }
        let Vetted { kept, refused } = vetted;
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
        self.writer.overwrite(path, &clean)?;
        Ok(Some(message))
    }
}

/// Whether a path is in a submodule's own git folder.
fn is_submodule(path: &Path) -> bool {
    path.parent()
        .is_some_and(|above| above.iter().any(|part| part == "modules"))
}
