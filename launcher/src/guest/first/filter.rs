//! The seccomp filter of a native sandbox. It denies the calls that reach past the namespaces, and large parts of the
//! kernel that no everyday tool needs. A program for another architecture, such as a 32-bit one, is killed.

use std::collections::BTreeMap;
use std::{env, io};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// These have one number on every architecture, and the `libc` crate lacks them for some.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;

const DENIED: &[i64] = &[
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];

/// The calls that set a file's mode, each with the position of that argument.
const SETS_MODE: &[(i64, u8)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (FCHMODAT2, 2),
    (libc::SYS_mknodat, 2),
    (libc::SYS_openat, 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
];

/// For each call, the cases in which it is denied. With none listed, it always is.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// Filters the calls of this thread and of all that it starts. Under root, the agent's files may be root's on the host,
/// so it can then give none a set-id bit or a capability.
pub(super) fn install(is_under_root: bool) -> io::Result<()> {
    for program in programs(is_under_root).map_err(io::Error::other)? {
        seccompiler::apply_filter(&program).map_err(io::Error::other)?;
    }
    Ok(())
}

fn programs(is_under_root: bool) -> Result<Vec<BpfProgram>, BackendError> {
    let mut denied = always(DENIED);
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        let rule = SeccompRule::new(vec![argument(1, SeccompCmpOp::Eq, request as _)?])?;
        denied.entry(libc::SYS_ioctl).or_default().push(rule);
    }
    // No network namespace stands between a vsock and the hypervisor.
    let vsock = argument(0, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?;
    denied.insert(libc::SYS_socket, vec![SeccompRule::new(vec![vsock])?]);
    if !is_under_root {
        return Ok(vec![compile(denied, libc::EPERM)?]);
    }
    for (call, position) in SETS_MODE {
        for bit in [libc::S_ISUID, libc::S_ISGID].map(u64::from) {
            let rule =
                SeccompRule::new(vec![argument(*position, SeccompCmpOp::MaskedEq(bit), bit)?])?;
            denied.entry(*call).or_default().push(rule);
        }
    }
    let attributes = [
        libc::SYS_setxattr,
        libc::SYS_lsetxattr,
        libc::SYS_fsetxattr,
        SETXATTRAT,
    ];
    Ok(vec![
        compile(denied, libc::EPERM)?,
        // A filter cannot read these calls' arguments. With these errors, programs go another way.
        compile(always(&attributes), libc::ENOTSUP)?,
        compile(always(&[libc::SYS_openat2]), libc::ENOSYS)?,
    ])
}

fn always(calls: &[i64]) -> Rules {
    Rules::from_iter(calls.iter().map(|call| (*call, Vec::new())))
}

/// A test of an argument's lower 32 bits, which are all that the kernel reads of these.
fn argument(
    position: u8,
    test: SeccompCmpOp,
    value: u64,
) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(position, SeccompCmpArgLen::Dword, test, value)
}

fn compile(mut rules: Rules, error: i32) -> Result<BpfProgram, BackendError> {
    // On x86-64, each call has a second number for the x32 interface.
    if cfg!(target_arch = "x86_64") {
        const X32: i64 = 0x4000_0000;
        const X32_IOCTL: i64 = 514;
        for (call, cases) in rules.clone() {
            let own = if call == libc::SYS_ioctl {
                X32_IOCTL
            } else {
                call
            };
            rules.insert(X32 | own, cases);
        }
    }
    let (denial, architecture) = (
        SeccompAction::Errno(error as u32),
        env::consts::ARCH.try_into()?,
    );
    SeccompFilter::new(rules, SeccompAction::Allow, denial, architecture)?.try_into()
}
