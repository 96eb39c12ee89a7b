//! Lists a folder without reading its files, and decides what a checkpoint leaves out.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::object::BLOCK;
use ai_sandbox_git::rebuildable::Exceptions;
use ai_sandbox_support::message::word;
use rustix::fs::FileType;

use crate::folder::{Folder, Status};
use crate::limits::Limits;
use crate::rebuildable::Level;

/// The deepest folder that is saved. Each level keeps a file open, and takes room on the stack.
pub(crate) const MAX_DEPTH: usize = 200;

pub(crate) type Listing = Vec<(OsString, Node)>;

pub(crate) enum Node {
    /// A regular file or a link.
    File(Status),
    Folder(u32, Listing),
    /// A repository's own folder, with its mode. It is listed again when it is stored, since git may be writing.
    Repository(u32),
    Rebuildable,
    LeftOut(Reason),
}

/// Something that is not in a checkpoint, and is not rebuildable.
#[derive(Debug, thiserror::Error)]
#[error("the checkpoint leaves out {}: {reason}", word(path))]
pub struct LeftOut {
    pub path: PathBuf,
    pub reason: Reason,
}

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    /// It is over this limit, in bytes.
    #[error("it does not fit in the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("it is more than {MAX_DEPTH} folders deep")]
    TooDeep,
    #[error("it is a FIFO, a socket or a device")]
    Special,
    #[error(
        "it is rebuildable, but is too large or unreadable for a whole search for repositories"
    )]
    Unsearched,
    #[error(transparent)]
    Unreadable(io::Error),
}

pub(crate) struct Survey<'a> {
    pub policy: &'a Policy,
    pub limits: Limits,
    /// Whether a folder has to be saved even if it is rebuildable.
    pub is_needed: &'a dyn Fn(&Path) -> bool,
}

/// Whose files a folder holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    User,
    /// It is a repository's own folder, or is inside one.
    Git,
}

impl Survey<'_> {
    /// Surveys the workspace. Its own node is a folder or a repository.
    pub fn of(&self, workspace: &Path) -> io::Result<Node> {
        Level::above(workspace, |above| {
            let root = Level::new(Folder::at(workspace)?, workspace, above);
            Ok(self.folder(root, 0, 0, Owner::User)?.0)
        })
    }

    /// The node of a folder, and the size in bytes of what is kept of it.
    fn folder(
        &self,
        mut level: Level,
        mode: u32,
        depth: usize,
        mut owner: Owner,
    ) -> io::Result<(Node, u64)> {
        level.names = level.folder.names()?;
        if owner == Owner::Git || level.folder.is_git(&level.names) {
            owner = Owner::Git;
        } else if depth > 0
            && !(self.is_needed)(level.path)
            && let Some(exceptions) = level.rebuildable_except(self.policy)
        {
            return match (&exceptions.repositories[..], &exceptions.unsearched) {
                ([], None) => Ok((Node::Rebuildable, 0)),
                ([], Some(_)) => Ok((Node::LeftOut(Reason::Unsearched), 0)),
                _ => self.only_exceptions(&level, mode, depth, &exceptions),
            };
        }
        let (mut listing, mut sizes, mut total) = (Vec::new(), Vec::new(), 0_u64);
        for name in &level.names {
            let (node, size) = match self.entry(&level, name, depth + 1, owner) {
                Ok(found) => found,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => (Node::LeftOut(Reason::Unreadable(error)), 0),
            };
            total = total.saturating_add(size.max(BLOCK));
            sizes.push((size.max(BLOCK), listing.len()));
            listing.push((name.clone(), node));
        }
        if owner == Owner::Git {
            // A part of a repository is of no use, so it is kept or left out as a whole.
            return Ok((Node::Repository(mode), total));
        }
        let limit = self.limits.folder();
        if total > limit {
            sizes.sort_unstable();
        }
        // The largest entries go first. A folder that is too large because of its many small ones goes as a whole.
        while total > limit
            && let Some((size, index)) = sizes.pop()
        {
            let too_large = Node::LeftOut(Reason::TooLarge(limit));
            if depth > 0 && size < limit / 100 {
                return Ok((too_large, 0));
            }
            listing[index].1 = too_large;
            total = total.saturating_sub(size);
        }
        Ok((Node::Folder(mode, listing), total))
    }

    /// The node of a folder of which only the exceptions are kept, and their size in bytes.
    fn only_exceptions(
        &self,
        level: &Level,
        mode: u32,
        depth: usize,
        exceptions: &Exceptions,
    ) -> io::Result<(Node, u64)> {
        let (mut listing, mut total) = (Vec::new(), 0_u64);
        for name in level.folder.names()? {
            let path = level.path.join(&name);
            let leads_to = |part: &PathBuf| part.starts_with(&path);
            let found = if exceptions.repositories.contains(&path) {
                self.entry(level, &name, depth + 1, Owner::User)
            } else if exceptions.repositories.iter().any(leads_to) && depth >= MAX_DEPTH {
                Ok((Node::LeftOut(Reason::TooDeep), 0))
            } else if exceptions.repositories.iter().any(leads_to) {
                level.folder.subfolder(&name).and_then(|folder| {
                    let mode = level.folder.status(&name)?.mode;
                    let inner = Level::new(folder, &path, Some(level));
                    self.only_exceptions(&inner, mode, depth + 1, exceptions)
                })
            } else if exceptions.unsearched.iter().any(leads_to) {
                Ok((Node::LeftOut(Reason::Unsearched), 0))
            } else {
                Ok((Node::Rebuildable, 0))
            };
            let (node, size) = match found {
                Ok(found) => found,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => (Node::LeftOut(Reason::Unreadable(error)), 0),
            };
            total = total.saturating_add(size);
            listing.push((name, node));
        }
        Ok((Node::Folder(mode, listing), total))
    }

    fn entry(
        &self,
        parent: &Level,
        name: &OsStr,
        depth: usize,
        owner: Owner,
    ) -> io::Result<(Node, u64)> {
        let status = parent.folder.status(name)?;
        Ok(match status.kind {
            FileType::Directory if depth > MAX_DEPTH => (Node::LeftOut(Reason::TooDeep), 0),
            FileType::Directory => {
                let path = parent.path.join(name);
                let level = Level::new(parent.folder.subfolder(name)?, &path, Some(parent));
                self.folder(level, status.mode, depth, owner)?
            }
            FileType::RegularFile if status.size > self.limits.file() && owner == Owner::User => {
                (Node::LeftOut(Reason::TooLarge(self.limits.file())), 0)
            }
            FileType::RegularFile | FileType::Symlink => (Node::File(status), status.size),
            _ => (Node::LeftOut(Reason::Special), 0),
        })
    }
}
