//! `keep`: the process that makes a native sandbox. Its stdin is the link, which it hands to the first process, and its
//! stdout is a socket to the supervisor. It is not in the sandbox's process namespace, so no agent can see it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use ai_sandbox_support::host::{is_real_root, mount_points};
use ai_sandbox_support::message::word;
use ai_sandbox_support::namespaces::{map_own_ids, raise_loopback, unshare};
use ai_sandbox_support::{At, Lock, PathError, Wait};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::Mode;
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{Pid, PidfdFlags, getegid, geteuid, pidfd_open, umask};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::{self, CapabilitySet, UnshareFlags};

use super::mounts;
use super::root::Root;
use super::steps::{Plan, Request};
use crate::Result;
use crate::config::values::{User, Value};
use crate::inside::ENTRYPOINT;
use crate::link::frames;
use crate::link::messages::Reply;

/// The kernel's settings that deny user namespaces, each with the value that does and the remedy.
const DENIALS: &[(&str, &str, &str)] = &[
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts them; load the profile with `ai-sandbox manual apparmor | sudo tee /etc/apparmor.d/ai-sandbox && sudo apparmor_parser -r /etc/apparmor.d/ai-sandbox`",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "allow them with `sudo sysctl kernel.unprivileged_userns_clone=1`",
    ),
    (
        "user/max_user_namespaces",
        "0",
        "allow them with `sudo sysctl user.max_user_namespaces=16384`",
    ),
];
const USUAL_REMEDY: &str = "they need Linux 5.12 or later, and a container may forbid them. On Ubuntu, load the AppArmor profile that `ai-sandbox manual apparmor` prints";

#[derive(Debug, clap::Args)]
pub struct Keep {
    /// The folder on which to build the root
    #[arg(long)]
    stage: Option<PathBuf>,
    /// The ids that the agent is to have, if not the user's own
    #[arg(long, value_parser = User::parse)]
    user: Option<User>,
    #[arg(long)]
    hosts_network: bool,
    /// Only print why the namespaces cannot be made, if they cannot
    #[arg(long)]
    only_try: bool,
    #[arg(long)]
    only_hold_user_namespace: bool,
}

pub fn keep(args: &Keep) -> Result<()> {
    if args.only_hold_user_namespace {
        return Ok(hold_user_namespace().at("make", "a user namespace")?);
    }
    let is_real_root = is_real_root();
    let made = make_namespaces(args).map_err(|error| format!("{error}; {}", remedy()));
    let (Some(stage), false) = (&args.stage, args.only_try) else {
        let _ = io::stdout().write_all(made.err().unwrap_or_default().as_bytes());
        return Ok(());
    };
    let stage = stage.canonicalize().at("read", stage)?;
    let _until_the_end = Lock::exclusive(&stage, Wait::Forever)?;
    let served = serve(&stage, made, is_real_root);
    // The supervisor waits for this. It need not wait for the kernel to take the mounts down.
    if served.is_ok() {
        let _ = File::open("/dev/null").map(dup2_stderr);
    }
    Ok(served.at("keep", "the sandbox")?)
}

fn hold_user_namespace() -> io::Result<()> {
    unshare(UnshareFlags::NEWUSER)?;
    dup2_stdout(File::open("/dev/null")?)?;
    io::stdin().read(&mut [0]).map(drop)
}

/// Root needs no user namespace, and its first process becomes a real user without privileges.
fn make_namespaces(args: &Keep) -> io::Result<()> {
    let own = (geteuid().as_raw(), getegid().as_raw());
    if !is_real_root() {
        check_proc()?;
        let usual = if own.0 == 0 {
            User::SPARE
        } else {
            User(own.0, own.1)
        };
        let User(user, group) = args.user.unwrap_or(usual);
        unshare(UnshareFlags::NEWUSER)?;
        map_own_ids(own, (user, group))?;
    }
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)?;
    mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?;
    // An old kernel fails here, and not halfway through the root.
    mounts::copy_of(mounts::open("/dev/null")?, mounts::READ_ONLY, None)?;
    if !args.hosts_network {
        unshare(UnshareFlags::NEWNET)?;
        raise_loopback()?;
        let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    }
    Ok(())
}

/// The kernel gives a user namespace no `/proc` of its own if a part of the present one is hidden, as it is in a container.
fn check_proc() -> io::Result<()> {
    /// The folders that the kernel keeps empty for other file systems.
    const FOR_MOUNTS: [&str; 5] = [
        "/proc",
        "/proc/fs/nfsd",
        "/proc/openprom",
        "/proc/sys/fs/binfmt_misc",
        "/proc/xen",
    ];
    let hides = |point: &PathBuf| {
        point.starts_with("/proc") && !FOR_MOUNTS.iter().any(|own| point == Path::new(own))
    };
    match mount_points()?.into_iter().find(hides) {
        Some(point) => Err(io::Error::other(format!("a mount hides {}", word(point)))),
        None => Ok(()),
    }
}

fn remedy() -> &'static str {
    let is_set = |file, value| {
        fs::read_to_string(Path::new("/proc/sys").join(file)).is_ok_and(|own| own.trim() == value)
    };
    let denial = DENIALS
        .iter()
        .find(|(file, value, _)| is_set(*file, *value));
    denial.map_or(USUAL_REMEDY, |(_, _, remedy)| remedy)
}

/// Answers the supervisor until the first process ends, or the supervisor does.
fn serve(stage: &Path, made: Result<(), String>, is_real_root: bool) -> io::Result<()> {
    let control = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let reply = |outcome: Result<Vec<String>, String>| frames::write(&control, &Reply(outcome));
    reply(made.map(|()| Vec::new()))?;
    let Ok(Request::Start(plan)) = frames::read(&control) else {
        return Ok(());
    };
    let (mut root, mut first, warnings) = match start(stage, &plan, is_real_root) {
        Ok(started) => started,
        Err(error) => return reply(Err(error.to_string())),
    };
    let answer = || -> io::Result<()> {
        reply(Ok(warnings))?;
        let ended = pidfd_open(Pid::from_child(&first), PidfdFlags::empty())?;
        while is_first_ready(&control, &ended)?
            && let Request::Cover(steps) = frames::read(&control)?
        {
            // One that fails must not keep the others from being tried.
            let failures = Vec::from_iter(steps.iter().filter_map(|step| root.cover(step).err()));
            reply(
                failures
                    .first()
                    .map_or(Ok(Vec::new()), |error| Err(error.to_string())),
            )?;
        }
        Ok(())
    };
    let _ = { answer }();
    let _ = first.kill();
    first.wait().map(drop)
}

/// Waits until one of two descriptors can be read, and says whether only the first can.
fn is_first_ready(first: &UnixStream, second: &OwnedFd) -> io::Result<bool> {
    let mut both = [
        PollFd::new(first, PollFlags::IN),
        PollFd::new(second, PollFlags::IN),
    ];
    rustix::io::retry_on_intr(|| poll(&mut both, None))?;
    Ok(both[1].revents().is_empty())
}

fn start(
    stage: &Path,
    plan: &Plan,
    is_real_root: bool,
) -> Result<(Root, Child, Vec<String>), PathError> {
    umask(Mode::from_raw_mode(0o022));
    let (root, warnings) = Root::build(stage, plan, is_real_root)?;
    // It starts from the read-only mount of the binary, so that `/proc` gives no way to the host's.
    let mut first = Command::new(root.path().join(ENTRYPOINT.trim_start_matches('/')));
    first
        .arg0(ENTRYPOINT)
        .args(["first-process", "--root"])
        .arg(root.path());
    if is_real_root {
        first.arg(format!("--user={}", plan.user.text()));
    }
    let first = spawn_with_link(&mut first).at("start", "the first process")?;
    Ok((root, first, warnings))
}

/// Starts a process as the first of a new namespace, with the link and with the privileges that it needs to confine itself.
fn spawn_with_link(first: &mut Command) -> io::Result<Child> {
    let mut sets = thread::capabilities(None)?;
    sets.inheritable = CapabilitySet::SYS_ADMIN | CapabilitySet::SETPCAP;
    thread::set_capabilities(None, sets)?;
    for capability in [CapabilitySet::SYS_ADMIN, CapabilitySet::SETPCAP] {
        thread::configure_capability_in_ambient_set(capability, true)?;
    }
    unshare(UnshareFlags::NEWPID)?;
    let child = first
        .stdout(io::stdin().as_fd().try_clone_to_owned()?)
        .spawn()?;
    // The link has to close when the first process ends.
    first.stdout(std::process::Stdio::null());
    dup2_stdin(File::open("/dev/null")?)?;
    Ok(child)
}
