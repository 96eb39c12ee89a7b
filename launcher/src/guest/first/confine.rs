//! What an engine does for a container, a native sandbox's first process does to itself: it takes the prepared root,
//! and gives up its privileges.

use std::path::Path;
use std::{env, io};

use ai_sandbox_support::At;
use ai_sandbox_support::namespaces::unshare;
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount,
};
use rustix::process::{Gid, Signal, Uid, pivot_root, set_parent_process_death_signal, setsid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use super::filter;
use crate::Result;
use crate::config::values::User;

/// Confines this process, which has one thread, and all that it starts. `user` is given if it is the real root.
pub(super) fn within(root: &Path, user: Option<User>) -> Result<()> {
    change_root(root).at("enter", root)?;
    drop_privileges(user).at("drop the privileges of", "the sandbox")?;
    filter::install(user.is_some()).at("filter the system calls of", "the sandbox")?;
    // A change of user clears this, so it comes last.
    set_parent_process_death_signal(Some(Signal::KILL)).at("tie to its keeper", "the sandbox")?;
    Ok(())
}

fn change_root(root: &Path) -> io::Result<()> {
    setsid()?;
    // The keeper keeps the host's view in its own namespace. What it mounts later still appears here.
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWCGROUP)?;
    mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?;
    env::set_current_dir(root)?;
    // Only a process in the new namespace can mount its `/proc`, and only while the host's is still there.
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("proc", "proc", "proc", flags, None)?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    env::set_current_dir("/")
}

fn drop_privileges(user: Option<User>) -> io::Result<()> {
    for number in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << number);
        match thread::remove_capability_from_bounding_set(capability) {
            // This kernel has no more of them.
            Err(rustix::io::Errno::INVAL) => break,
            outcome => outcome?,
        }
    }
    if let Some(User(user, group)) = user {
        let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(group, group, group)?;
        thread::set_thread_res_uid(user, user, user)?;
    }
    let none = CapabilitySets {
        effective: CapabilitySet::empty(),
        permitted: CapabilitySet::empty(),
        inheritable: CapabilitySet::empty(),
    };
    thread::set_capabilities(None, none)?;
    Ok(thread::set_no_new_privs(true)?)
}
