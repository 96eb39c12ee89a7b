//! The bounds on what a client can make the gateway hold or wait for. `docs/gateway.md` lists those that a user may meet.

use std::time::Duration;

/// Open connections from clients, unless the limit on open files allows fewer.
pub(crate) const CONNECTIONS: usize = 2048;
/// Requests that are being judged at once, each on a thread of its own.
pub(crate) const JUDGES: usize = 256;
/// Messages from shims that are handled at once.
pub(crate) const MESSAGES: usize = 16;
/// The head of a request or a reply, in bytes.
pub(crate) const HEAD: usize = 64 << 10;
/// A body that a verdict depends on, in bytes.
pub(crate) const BODY: usize = 32 << 20;
/// All bodies that are held in memory at once, in bytes, apart from the first [`SMALL_BODY`] of each.
pub(crate) const ALL_BODIES: usize = 96 << 20;
pub(crate) const SMALL_BODY: usize = 128 << 10;
/// All bodies that are held on disk at once, in bytes.
pub(crate) const ALL_SPOOLS: usize = 4 << 30;
/// The commands of a push, or a forge's answer to a question, in bytes.
pub(crate) const GIT_DATA: usize = 8 << 20;
/// The refs in one push.
pub(crate) const REFS: usize = 10_000;
/// The commits that are read from one pack, and their size in bytes once inflated.
pub(crate) const COMMITS: usize = 20_000;
pub(crate) const COMMIT_BYTES: usize = 16 << 20;
/// What is read of a pack in search of its commits, in bytes: as it is sent, and once inflated.
pub(crate) const PACK: u64 = 2 << 30;
pub(crate) const PACK_INFLATED: u64 = 8 << 30;
/// The other objects that are read before the forge is asked whether a commit can still be missing, in bytes.
pub(crate) const PACK_START: u64 = 1 << 20;
/// A delta that is kept until its base comes, and all such deltas of one pack, in bytes.
pub(crate) const DELTA: u64 = 64 << 10;
pub(crate) const DELTA_BYTES: usize = 8 << 20;

/// For a TLS handshake, or for the head of a request to arrive.
pub(crate) const HEAD_TIME: Duration = Duration::from_secs(30);
/// For the next part of a body that a verdict waits for.
pub(crate) const BODY_PAUSE: Duration = Duration::from_secs(30);
/// For a host to be looked up and to accept a connection.
pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(10);
/// For a forge to answer all the questions about one request.
pub(crate) const QUESTION_TIME: Duration = Duration::from_secs(60);
