//! What the supervisor asks of a keeper.

use std::ffi::OsString;

use ai_sandbox_support::message::word;
use serde::{Deserialize, Serialize};

use crate::config::values::User;
use crate::link::frames::{FROM_THE_HOST, Message};

/// In a sandbox's folder, the one on which its keeper builds the root.
pub(super) const STAGE: &str = "stage";

/// Each request has a reply with the keeper's warnings.
#[derive(Deserialize, Serialize)]
pub(super) enum Request {
    Start(Plan),
    Cover(Vec<Step>),
}

impl Message for Request {
    const LIMIT: u32 = FROM_THE_HOST;
}

#[derive(Deserialize, Serialize)]
pub(super) struct Plan {
    pub user: User,
    /// The folder that is laid over each [`Source::Sealed`].
    pub layer: OsString,
    /// The path of the home inside.
    pub home: OsString,
    /// In order: a folder comes before what is mounted in it.
    pub steps: Vec<Step>,
}

/// One thing that the sandbox has at a path.
#[derive(Deserialize, Serialize)]
pub(super) struct Step {
    pub target: OsString,
    pub source: Source,
}

#[derive(Deserialize, Serialize)]
pub(super) enum Source {
    /// A real path of the host's. If it is lent, root's files there appear as the agent's.
    Bind {
        path: OsString,
        is_read_only: bool,
        is_lent: bool,
    },
    /// What is at the target already.
    InPlace {
        is_read_only: bool,
    },
    /// A real path of the host's, read-only and behind an overlay, through which no socket answers.
    Sealed(OsString),
    /// The target with an overlay, whose changes go to this folder of the host's.
    CopyOnWrite(OsString),
    /// A tmpfs for any user, of this many bytes if it has a limit.
    Memory(Option<u64>),
    /// A symbolic link that is mounted on the file at the target.
    MountedLink(OsString),
    Link(OsString),
    Folder,
    Terminals,
    /// The kernel's description of the machine, in which tools look for the number of processors.
    Hardware,
}

impl Step {
    pub fn new(target: impl Into<OsString>, source: Source) -> Self {
        let target = target.into();
        Self { target, source }
    }

    /// A line for `--dry-run`, if the step shows something.
    pub fn describe(&self) -> Option<String> {
        let (kind, from) = match &self.source {
            Source::Bind {
                path,
                is_read_only: false,
                ..
            } => ("writable", Some(path)),
            Source::Bind { path, .. } | Source::Sealed(path) => ("read-only", Some(path)),
            Source::InPlace { is_read_only: true } | Source::Hardware => ("read-only", None),
            Source::CopyOnWrite(_) | Source::MountedLink(_) => ("own copy", None),
            Source::Memory(_) | Source::Terminals | Source::Folder => ("private", None),
            Source::InPlace { .. } | Source::Link(_) => return None,
        };
        let line = format!("{kind:<9}  {}", word(&self.target));
        Some(match from.filter(|from| **from != self.target) {
            Some(from) => format!("{line}  from {}", word(from)),
            None => line,
        })
    }
}
