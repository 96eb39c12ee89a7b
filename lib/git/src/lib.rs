//! What the shims, the gateway, the checkpoints and the launcher all need of git.

pub use gix_hash::ObjectId;
