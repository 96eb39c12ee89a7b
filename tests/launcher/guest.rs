//! An emulated Debian 13 machine with systemd and cgroups v2. It reaches only the calling thread's network namespace.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::common::{Ran, tools_folder};

const QEMU: &str = "-accel tcg -cpu max -smp 2 -m 3072 -nodefaults -display none -snapshot -kernel kernel -initrd initrd \
    -device virtio-rng-pci -drive file=disk.img,format=raw,if=virtio -nic user,model=virtio-net-pci,hostfwd=tcp:127.0.0.1:2222-:22";
const SSH: &str = "-q -F /dev/null -o Port=2222 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes -o ConnectTimeout=20 -i key";

/// It is switched off on drop, and its disk keeps no change.
pub struct Guest(Child);

impl Guest {
    /// Its console goes to a file in `scratch`.
    pub fn boot(scratch: &Path) -> Self {
        let console = scratch.join("console");
        let mut qemu = command("qemu-system-x86_64", QEMU);
        qemu.args([
            "-append",
            "root=/dev/vda rw console=ttyS0 mitigations=off quiet",
            "-serial",
        ]);
        let guest = Self(
            qemu.arg(format!("file:{}", console.display()))
                .spawn()
                .unwrap(),
        );
        for _ in 0..100 {
            if guest.sh("systemctl --user is-system-running --wait").code == Some(0) {
                return guest;
            }
            sleep(Duration::from_secs(3));
        }
        panic!("it did not boot: {:?}", std::fs::read_to_string(console));
    }

    pub fn copy(&self, files: &[PathBuf], folder: &str) {
        Ran::of(
            command("scp", SSH)
                .args(files)
                .arg(format!("root@127.0.0.1:{folder}")),
        )
        .succeeded();
    }

    /// Runs shell text in a login of an ordinary user's.
    pub fn sh(&self, text: &str) -> Ran {
        Ran::of(command("ssh", SSH).args(["owner@127.0.0.1", &format!("set -e; {text}")]))
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn command(program: &str, options: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", "/usr/bin")
        .stdin(Stdio::null());
    command
        .args(options.split(' '))
        .current_dir(tools_folder().join("guest"));
    command
}
