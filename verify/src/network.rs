//! A network namespace in which only loopback exists.

use std::io;

use ai_sandbox_support::namespaces::{map_own_ids, raise_loopback, unshare};
use rustix::fs::{Access, access};
use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

/// Why [`isolate_network`] failed.
#[derive(Debug, thiserror::Error)]
pub enum NetworkError {
    /// Nothing has changed, and the caller may go on without a namespace.
    #[error("a network namespace is not permitted here: {0}")]
    NotPermitted(io::Error),
    /// The namespace cannot be left, so the suite has to start again in another process.
    #[error("entered a network namespace, but cannot set it up: {0}")]
    Unusable(io::Error),
}

/// Moves the calling thread, and the threads and processes that it starts from now on, into a
/// fresh network namespace with loopback up.
///
/// Without the privilege for that it goes through a user namespace, keeping its user id. The
/// kernel allows that only while the process has a single thread.
pub fn isolate_network() -> Result<(), NetworkError> {
    if unshare(UnshareFlags::NEWNET).is_err() {
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        access("/proc/self/uid_map", Access::WRITE_OK)
            .and_then(|()| unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNET))
            .map_err(|errno| NetworkError::NotPermitted(errno.into()))?;
        map_own_ids((user, group), (user, group)).map_err(NetworkError::Unusable)?;
    }
    raise_loopback().map_err(NetworkError::Unusable)
}
