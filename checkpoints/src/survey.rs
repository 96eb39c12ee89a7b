//! Lists a folder without reading its files, and decides what a checkpoint leaves out.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::object::BLOCK;
use ai_sandbox_git::rebuildable::Exceptions;
use ai_sandbox_support::message::word;
use rustix::fs::FileType;

use crate::folder::{Folder, Status};
use crate::large::Way;
use crate::limits::Limits;
use crate::rebuildable::Level;
use crate::scope::Scope;
use crate::workers::Workers;

/// The deepest folder that is saved. Each level keeps a file open, and takes room on the stack.
pub(crate) const MAX_DEPTH: usize = 200;

pub(crate) type Listing = Vec<(OsString, Node)>;

pub(crate) enum Node {
    /// A regular file or a link.
    File(Status),
    /// A regular file that does not fit in this limit, in bytes.
    Large(u64),
    Folder(Status, Listing),
    /// A repository's own folder, with its mode. It is listed again when it is stored, since git may be writing.
    Repository(u32),
    /// It is rebuildable, or lies outside the scope.
    Skipped,
    LeftOut(Reason),
}

/// Something whose contents are not in a checkpoint, and that is not rebuildable.
#[derive(Debug, thiserror::Error)]
#[error("the checkpoint leaves out {}: {reason}", word(path))]
pub struct LeftOut {
    pub path: PathBuf,
    pub reason: Reason,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Reason {
    /// It is over this limit, in bytes.
    #[error("it does not fit in the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    /// It is a file over this limit, in bytes, which is kept in another way.
    #[error("it does not fit in the limit of {} MiB, so it is kept beside the checkpoint as {}", .0 >> 20, .1)]
    KeptBeside(u64, Way),
    #[error("it is more than {MAX_DEPTH} folders deep")]
    TooDeep,
    #[error("it is a FIFO, a socket or a device")]
    Special,
    #[error(
        "it is rebuildable, but is too large or unreadable for a whole search for repositories"
    )]
    Unsearched,
    #[error(transparent)]
    Unreadable(Arc<io::Error>),
}

impl From<io::Error> for Reason {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(Arc::new(error))
    }
}

pub(crate) struct Survey<'a> {
    pub workspace: &'a Path,
    pub policy: &'a Policy,
    pub limits: Limits,
    pub scope: &'a Scope,
    pub workers: &'a Workers,
    /// What an earlier checkpoint holds at a path from the workspace. That has to be saved even if it is rebuildable now.
    pub earlier: &'a (dyn Fn(&Path) -> Held + Sync),
    /// It is told of each file that has several names, and of each folder whose files were not looked at.
    pub may_be_linked: &'a (dyn Fn(&Path) + Sync),
}

/// How much of an entry a checkpoint holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Held {
    Nothing,
    /// Only some subfolders, such as the repositories in a rebuildable folder.
    Parts,
    All,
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
    pub fn run(&self) -> io::Result<Node> {
        Level::above(self.workspace, |above| {
            let folder = Folder::at(self.workspace)?;
            let status = Status::of(&folder)?;
            let root = Level::new(folder, self.workspace, above);
            Ok(self.folder(root, status, 0, Owner::User)?.0)
        })
    }

    /// The node of a folder, and the size in bytes of what is kept of it.
    fn folder(
        &self,
        mut level: Level,
        status: Status,
        depth: usize,
        mut owner: Owner,
    ) -> io::Result<(Node, u64)> {
        let path = level
            .path
            .strip_prefix(self.workspace)
            .unwrap_or(level.path);
        level.names = level.folder.names()?;
        if owner == Owner::Git || level.folder.is_git(&level.names) {
            owner = Owner::Git;
        } else if depth > 0
            && let Some(exceptions) = level.rebuildable_except(self.policy)
        {
            (self.may_be_linked)(level.path);
            match (
                (self.earlier)(path),
                &exceptions.repositories[..],
                &exceptions.unsearched,
            ) {
                (Held::All, ..) => {}
                (Held::Nothing, [], None) => return Ok((Node::Skipped, 0)),
                (Held::Nothing, [], Some(_)) => return Ok((Node::LeftOut(Reason::Unsearched), 0)),
                _ => return self.only_exceptions(&level, status, depth, &exceptions),
            }
        }
        let is_whole = self.scope.includes(path);
        let found = self.workers.map(&level.names, |name| {
            if !is_whole && !self.scope.reaches(&path.join(name)) {
                return (Node::Skipped, 0);
            }
            let found = self.entry(&level, name, depth + 1, owner);
            found.unwrap_or_else(|error| (Node::LeftOut(error.into()), 0))
        });
        let mut listing = Vec::with_capacity(found.len());
        let mut sizes = Vec::with_capacity(found.len());
        for (name, (node, size)) in level.names.into_iter().zip(found) {
            sizes.push((size.max(BLOCK), listing.len()));
            listing.push((name, node));
        }
        if owner == Owner::Git {
            // A part of a repository is of no use, so it is kept or left out as a whole.
            return Ok((Node::Repository(status.mode), sum(&sizes)));
        }
        Ok(self.within_limit(status, listing, sizes, depth))
    }

    /// The node of a folder without the entries that take it over its limit, and the size in bytes of the rest.
    /// `sizes` has each entry's size and its place in `listing`.
    fn within_limit(
        &self,
        status: Status,
        mut listing: Listing,
        mut sizes: Vec<(u64, usize)>,
        depth: usize,
    ) -> (Node, u64) {
        let limit = self.limits.folder();
        let mut total = sum(&sizes);
        if total > limit {
            sizes.sort_unstable();
        }
        // The largest entries go first. A folder that is too large because of its many small ones goes as a whole.
        while total > limit
            && let Some((size, index)) = sizes.pop()
        {
            let too_large = Node::LeftOut(Reason::TooLarge(limit));
            if depth > 0 && size < limit / 100 {
                return (too_large, 0);
            }
            let node = &mut listing[index].1;
            *node = match node {
                Node::File(file) if file.kind == FileType::RegularFile => Node::Large(limit),
                _ => too_large,
            };
            total = total.saturating_sub(size);
        }
        (Node::Folder(status, listing), total)
    }

    /// The node of a rebuildable folder of which only some parts are kept, and their size in bytes.
    fn only_exceptions(
        &self,
        level: &Level,
        status: Status,
        depth: usize,
        exceptions: &Exceptions,
    ) -> io::Result<(Node, u64)> {
        let (mut listing, mut total) = (Vec::new(), 0_u64);
        for name in level.folder.names()? {
            let path = level.path.join(&name);
            let below = path.strip_prefix(self.workspace).unwrap_or(&path);
            let (held, leads_to) = ((self.earlier)(below), |it: &PathBuf| it.starts_with(&path));
            let has_parts = held == Held::Parts || exceptions.repositories.iter().any(leads_to);
            let found = if !self.scope.reaches(below) {
                Ok((Node::Skipped, 0))
            } else if held == Held::All || exceptions.repositories.contains(&path) {
                self.entry(level, &name, depth + 1, Owner::User)
            } else if has_parts && depth >= MAX_DEPTH {
                Ok((Node::LeftOut(Reason::TooDeep), 0))
            } else if has_parts {
                level.folder.subfolder(&name).and_then(|folder| {
                    let status = Status::of(&folder)?;
                    let inner = Level::new(folder, &path, Some(level));
                    self.only_exceptions(&inner, status, depth + 1, exceptions)
                })
            } else if exceptions.unsearched.iter().any(leads_to) {
                Ok((Node::LeftOut(Reason::Unsearched), 0))
            } else {
                Ok((Node::Skipped, 0))
            };
            let (node, size) = found.unwrap_or_else(|error| (Node::LeftOut(error.into()), 0));
            total = total.saturating_add(size);
            listing.push((name, node));
        }
        Ok((Node::Folder(status, listing), total))
    }

    fn entry(
        &self,
        parent: &Level,
        name: &OsStr,
        depth: usize,
        owner: Owner,
    ) -> io::Result<(Node, u64)> {
        let status = parent.folder.status(name)?;
        if (status.kind == FileType::RegularFile && status.has_other_names) || depth > MAX_DEPTH {
            (self.may_be_linked)(&parent.path.join(name));
        }
        Ok(match status.kind {
            FileType::Directory if depth > MAX_DEPTH => (Node::LeftOut(Reason::TooDeep), 0),
            FileType::Directory => {
                let path = parent.path.join(name);
                let level = Level::new(parent.folder.subfolder(name)?, &path, Some(parent));
                self.folder(level, status, depth, owner)?
            }
            FileType::RegularFile if status.size > self.limits.file() && owner == Owner::User => {
                (Node::Large(self.limits.file()), 0)
            }
            FileType::RegularFile | FileType::Symlink => (Node::File(status), status.size),
            _ => (Node::LeftOut(Reason::Special), 0),
        })
    }
}

fn sum(sizes: &[(u64, usize)]) -> u64 {
    let sizes = sizes.iter().map(|(size, _)| *size);
    sizes.fold(0, u64::saturating_add)
}
