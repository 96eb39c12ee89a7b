//! The first steps in new Linux namespaces.

use std::{fs, io};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::thread::UnshareFlags;

/// Moves the calling thread into new namespaces.
#[expect(deprecated, reason = "only unsharing the descriptor table is unsound")]
pub fn unshare(namespaces: UnshareFlags) -> rustix::io::Result<()> {
    rustix::thread::unshare(namespaces.difference(UnshareFlags::FILES))
}

/// In a new user namespace, gives the user and the group that made it their ids `inside`.
pub fn map_own_ids(outside: (u32, u32), inside: (u32, u32)) -> io::Result<()> {
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write(
        "/proc/self/uid_map",
        format!("{} {} 1", inside.0, outside.0),
    )?;
    fs::write(
        "/proc/self/gid_map",
        format!("{} {} 1", inside.1, outside.1),
    )
}

/// `ip link set lo up` as one rtnetlink(7) message, since an image need not have `ip`.
pub fn raise_loopback() -> io::Result<()> {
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
