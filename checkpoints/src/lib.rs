//! Checkpoints: exact copies of a folder, in a bare git repository of their own.
//!
//! `saving` makes passes over the folder until one finds it still. In each, `survey` lists the folder and decides what to
//! leave out, and `snapshot` stores what has changed. A `restore` has `later` keep newer commits, and `displace` newer edits.
//! A `reversal` takes back only what has changed between two checkpoints.
//! The folder is written by an agent, so `folder` reaches each file from its parent's descriptor and follows no link.
//! No git runs, and no config is read.

mod branches;
mod cache;
mod contents;
mod diff;
mod displace;
mod folder;
mod git_folder;
mod history;
mod index;
mod large;
mod later;
mod limits;
mod notes;
mod objects;
mod progress;
mod prune;
mod rebuildable;
mod repository;
mod restore;
mod reversal;
mod room;
mod saving;
mod scope;
mod snapshot;
mod sparse;
mod store;
mod survey;
mod tree;
mod workers;

use std::path::PathBuf;

use ai_sandbox_support::PathError;
use ai_sandbox_support::message::word;

pub use self::branches::MovedBranch;
pub use self::contents::{Contents, changed_lines};
pub use self::diff::{Change, Difference};
pub use self::history::{Checkpoint, Kind, Label};
pub use self::large::Way;
pub use self::later::LaterCommits;
pub use self::limits::Limits;
pub use self::prune::Pruned;
pub use self::restore::Restored;
pub use self::reversal::{GitFolder, Reversal, Undoing};
pub use self::store::{Saved, Store};
pub use self::survey::{LeftOut, Reason};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Path(#[from] PathError),
    #[error("this folder has no checkpoint {}; see `ai-sandbox checkpoint list`", word(.0))]
    NoSuchCheckpoint(String),
    #[error("more than one checkpoint starts with {}", word(.0))]
    Ambiguous(String),
    #[error("this folder has no checkpoint yet")]
    NoCheckpoints,
    #[error("{} is neither in that checkpoint nor among the files that a checkpoint would hold now", word(.0))]
    NoSuchPath(PathBuf),
    #[error("{} is not a store that this version of ai-sandbox can read", word(.0))]
    Format(PathBuf),
}

type Result<T, E = PathError> = std::result::Result<T, E>;
