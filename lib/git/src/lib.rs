//! What the shims, the gateway, the checkpoints and the launcher all need of git.

pub mod config;
pub mod copies;
pub mod disk;
pub mod filters;
pub mod inert;
pub mod object;
pub mod pktline;
pub mod porcelain;
pub mod rebuildable;
pub mod repo;
mod run;
pub mod saved;

pub use gix_hash::{Kind as HashKind, ObjectId};

pub use self::repo::Repo;
pub use self::run::{Git, GitCommand, GitError, Result, Running, memory_file};

/// Reads a whole SHA-1 or SHA-256 id from its hex digits.
pub fn parse_id(digits: impl AsRef<[u8]>) -> Option<ObjectId> {
    ObjectId::from_hex(digits.as_ref()).ok()
}
