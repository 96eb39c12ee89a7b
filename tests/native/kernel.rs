//! What the kernel lets an agent do.

use crate::project::Project;

#[test]
fn the_agent_has_no_privileges_and_is_filtered() {
    let status = Project::new().inside(
        "grep -E '^(CapEff|CapBnd|CapAmb|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2",
    );
    let none = "0000000000000000";
    assert_eq!(Vec::from_iter(status.lines()), [none, none, none, "1", "2"]);
}

#[test]
fn nested_user_namespaces_work() {
    let nested = "unshare --map-root-user --net --pid --fork --mount-proc sh -c 'echo $$ $(id -u)'";
    assert_eq!(Project::new().inside(nested), "1 0\n");
}

/// No call can have an effect: each has arguments that the kernel rejects with another error than the filter's.
#[test]
#[ignore = "needs perl"]
fn the_filter_denies_calls_that_reach_past_the_namespaces() {
    let project = Project::new();
    let calls = [
        (
            "TIOCSTI",
            libc::SYS_ioctl,
            format!("-1, {}, 0", libc::TIOCSTI),
        ),
        (
            "TIOCSTI with high bits",
            libc::SYS_ioctl,
            format!("-1, {} + (1 << 32), 0", libc::TIOCSTI),
        ),
        (
            "TIOCLINUX",
            libc::SYS_ioctl,
            format!("-1, {}, 0", libc::TIOCLINUX),
        ),
        ("bpf", libc::SYS_bpf, "-1, 0, 0".into()),
        ("keyctl", libc::SYS_keyctl, "-1".into()),
        ("io_uring_setup", libc::SYS_io_uring_setup, "0, 0".into()),
        (
            "io_uring_enter",
            libc::SYS_io_uring_enter,
            "-1, 0, 0, 0, 0, 0".into(),
        ),
        ("userfaultfd", libc::SYS_userfaultfd, "-1".into()),
        (
            "perf_event_open",
            libc::SYS_perf_event_open,
            "0, 0, 0, 0, -1".into(),
        ),
        (
            "vsock",
            libc::SYS_socket,
            format!("{}, -1, 0", libc::AF_VSOCK),
        ),
    ];
    for (name, number, arguments) in calls {
        let call = format!("perl -e 'syscall({number}, {arguments}); print $! + 0'");
        assert_ne!(
            project.host(&call),
            libc::EPERM.to_string(),
            "{name} on the host"
        );
        assert_eq!(
            project.inside(&call),
            libc::EPERM.to_string(),
            "{name} inside"
        );
    }
}
