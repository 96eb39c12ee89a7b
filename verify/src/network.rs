//! A network namespace in which only loopback exists.

use std::{fs, io};

use rustix::fs::{Access, access};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};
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
        keep_ids(user, group).map_err(NetworkError::Unusable)?;
    }
    raise_loopback().map_err(NetworkError::Unusable)
}

#[expect(deprecated, reason = "only unsharing the descriptor table is unsound")]
fn unshare(namespaces: UnshareFlags) -> rustix::io::Result<()> {
    rustix::thread::unshare(namespaces)
}

fn keep_ids(user: u32, group: u32) -> io::Result<()> {
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// `ip link set lo up` as one rtnetlink(7) message, since an image need not have `ip`.
fn raise_loopback() -> io::Result<()> {
    const LENGTH: u32 = 32;
    const RTM_SETLINK: u16 = 19;
    const REQUEST_WITH_ACK: u16 = 0x1 | 0x4;
    const LOOPBACK_INDEX: u32 = 1;
    const IFF_UP: u32 = 0x1;
    let message = [
        &LENGTH.to_ne_bytes()[..],
        &RTM_SETLINK.to_ne_bytes(),
        &REQUEST_WITH_ACK.to_ne_bytes(),
        &[0; 12], // sequence number, port, address family and device type
        &LOOPBACK_INDEX.to_ne_bytes(),
        &IFF_UP.to_ne_bytes(), // the new flags
        &IFF_UP.to_ne_bytes(), // which flags change
    ];
    let socket = net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    net::send(&socket, &message.concat(), SendFlags::empty())?;

    // The answer is a 16-byte header, then zero or a negated errno.
    let mut answer = [0_u8; 20];
    net::recv(&socket, &mut answer, RecvFlags::empty())?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(negated.saturating_neg())),
    }
}
