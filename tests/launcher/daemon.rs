//! A real Docker daemon, in the calling thread's network and mount namespaces.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use rustix::thread::UnshareFlags;

use crate::common::{Ran, installed, tools_folder};
use crate::project::wait_until;

/// Gives this thread and its children their own `/etc`, `/run` and `/opt`. Changes to them go into `scratch`.
pub fn isolate_mounts(scratch: &Path) {
    #[expect(deprecated, reason = "only unsharing the descriptor table is unsound")]
    rustix::thread::unshare(UnshareFlags::NEWNS).unwrap();
    let text = "mount --make-rprivate /; mkdir upper work; cat /etc/resolv.conf >upper/resolv.conf
        mount -t overlay overlay -o lowerdir=/etc,upperdir=$PWD/upper,workdir=$PWD/work /etc
        mount -t tmpfs -o mode=755 tmpfs /run; mount -t tmpfs tmpfs /opt; mount --make-rshared /";
    Ran::of(Command::new("sh").args(["-ec", text]).current_dir(scratch)).succeeded();
}

/// Its images are kept from test to test, so only one daemon of a version can run at a time.
pub fn start(version: &str, socket: &Path) -> Child {
    let scratch = socket.parent().unwrap();
    isolate_mounts(scratch);
    std::fs::write(
        "/etc/resolv.conf",
        format!("nameserver {}\n", crate::hosts::ADDRESS),
    )
    .unwrap();
    let path = [version, "containerd"]
        .map(|name| installed(name).display().to_string())
        .join(":");
    let mut daemon = Command::new(installed(version).join("dockerd"));
    daemon
        .env_clear()
        .env("PATH", format!("{path}:/usr/sbin:/usr/bin:/sbin:/bin"));
    daemon
        .arg("--data-root")
        .arg(tools_folder().join(version).join("data"));
    daemon
        .arg("--init-path")
        .arg(installed("containerd").join("tini-static"));
    daemon.args([
        "--cgroup-parent=/ai-sandbox-tests",
        "--default-ulimit=nofile=1024:1024",
    ]);
    daemon.arg(format!("--host=unix://{}", socket.display()));
    let log = File::create(scratch.join("dockerd.log")).unwrap();
    let child = daemon
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap();
    wait_until(|| UnixStream::connect(socket).is_ok());
    child
}
