//! Lists a folder without reading its files, and decides what a checkpoint leaves out.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_support::message::word;
use rustix::fs::FileType;

use crate::folder::{Folder, Status};
use crate::limits::Limits;
use crate::objects::BLOCK;
use crate::rebuildable::Level;

/// Each level of folders keeps a file open, and takes room on the stack.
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
#[derive(Debug)]
pub struct LeftOut {
    pub path: PathBuf,
    pub reason: Reason,
}

#[derive(Debug)]
pub enum Reason {
    /// With the limit in bytes.
    TooLarge(u64),
    TooDeep,
    Special,
    Unreadable(io::Error),
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the checkpoint leaves out {}: ", word(&self.path))?;
        match &self.reason {
            Reason::TooLarge(limit) => {
                write!(f, "it does not fit in the limit of {} MiB", limit >> 20)
            }
            Reason::TooDeep => write!(f, "it is more than {MAX_DEPTH} folders deep"),
            Reason::Special => write!(f, "it is a FIFO, a socket or a device"),
            Reason::Unreadable(error) => write!(f, "{error}"),
        }
    }
}

pub(crate) struct Survey<'a> {
    pub policy: &'a Policy,
    pub limits: Limits,
    /// Whether a folder has to be saved even if it is rebuildable.
    pub is_needed: &'a dyn Fn(&Path) -> bool,
}

impl Survey<'_> {
    /// The root's own node is a folder or a repository.
    pub fn of(&self, workspace: &Path) -> io::Result<Node> {
        Level::above(workspace, |above| {
            Ok(self
                .folder(
                    &Level::new(Folder::at(workspace)?, workspace, above),
                    0,
                    0,
                    false,
                )?
                .0)
        })
    }

    /// Also returns the size in bytes of what is kept.
    fn folder(
        &self,
        level: &Level,
        mode: u32,
        depth: usize,
        is_in_git: bool,
    ) -> io::Result<(Node, u64)> {
        let names = level.folder.names()?;
        let is_git = is_in_git || level.folder.is_git(&names);
        if depth > 0
            && !is_git
            && level.is_rebuildable(&names, self.policy)
            && !(self.is_needed)(level.path)
        {
            return Ok((Node::Rebuildable, 0));
        }
        let (mut listing, mut sizes) = (
            Vec::with_capacity(names.len()),
            Vec::with_capacity(names.len()),
        );
        for name in names {
            let (node, size) = match self.entry(level, &name, depth + 1, is_git) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                found => {
                    found.unwrap_or_else(|error| (Node::LeftOut(Reason::Unreadable(error)), 0))
                }
            };
            sizes.push((size.max(BLOCK), listing.len()));
            listing.push((name, node));
        }
        let mut total = sizes
            .iter()
            .fold(0_u64, |total, (size, _)| total.saturating_add(*size));
        if is_git {
            // A part of a repository is of no use, so it is kept or left out as a whole.
            return Ok((Node::Repository(mode), total));
        }
        if total > self.limits.folder() {
            sizes.sort_unstable();
        }
        // The largest entries go first. A folder that is too large because of its many small ones goes as a whole.
        let too_large = || Node::LeftOut(Reason::TooLarge(self.limits.folder()));
        while let Some((size, index)) = sizes.pop().filter(|_| total > self.limits.folder()) {
            if depth > 0 && size < self.limits.folder() / 100 {
                return Ok((too_large(), 0));
            }
            listing[index].1 = too_large();
            total = total.saturating_sub(size);
        }
        Ok((Node::Folder(mode, listing), total))
    }

    fn entry(
        &self,
        parent: &Level,
        name: &OsString,
        depth: usize,
        is_in_git: bool,
    ) -> io::Result<(Node, u64)> {
        let status = parent.folder.status(name)?;
        Ok(match status.kind {
            FileType::Directory if depth > MAX_DEPTH => (Node::LeftOut(Reason::TooDeep), 0),
            FileType::Directory => {
                let path = parent.path.join(name);
                self.folder(
                    &Level::new(parent.folder.subfolder(name)?, &path, Some(parent)),
                    status.mode,
                    depth,
                    is_in_git,
                )?
            }
            FileType::RegularFile if status.size > self.limits.file() && !is_in_git => {
                (Node::LeftOut(Reason::TooLarge(self.limits.file())), 0)
            }
            FileType::RegularFile | FileType::Symlink => (Node::File(status), status.size),
            _ => (Node::LeftOut(Reason::Special), 0),
        })
    }
}
