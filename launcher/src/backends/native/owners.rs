//! A user namespace that swaps root with the agent's user. A mount with that map shows root's files as the agent's, and
//! stores the agent's as root's. No file changes its owner, and every other user and group stays what it is.

use std::fs::{self, File};
use std::io::{self, Read};
use std::process::{Command, Stdio};

use crate::config::values::User;

pub(super) fn swap_with_root(User(user, group): User) -> io::Result<File> {
    // A namespace can only be made for a process. This one closes its stdout once it has it, and ends with its stdin.
    let mut holder = Command::new("/proc/self/exe");
    holder.args(["keep", "--only-hold-user-namespace"]);
    let mut holder = holder
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut open = || {
        holder
            .stdout
            .take()
            .map(|mut stdout| stdout.read(&mut [0]))
            .transpose()?;
        let process = format!("/proc/{}", holder.id());
        fs::write(format!("{process}/uid_map"), swap(user))?;
        fs::write(format!("{process}/gid_map"), swap(group))?;
        File::open(format!("{process}/ns/user"))
    };
    let namespace = open();
    holder.wait()?;
    namespace
}

/// A map of all ids, in which 0 and `id` have changed places. `id` is neither 0 nor the highest.
fn swap(id: u32) -> String {
    let above = id.saturating_add(1);
    let ranges = [
        (0, id, 1),
        (1, 1, id.saturating_sub(1)),
        (id, 0, 1),
        (above, above, u32::MAX - above),
    ];
    let lines = ranges.into_iter().filter(|(_, _, count)| *count > 0);
    lines
        .map(|(inside, outside, count)| format!("{inside} {outside} {count}\n"))
        .collect()
}
