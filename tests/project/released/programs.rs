//! Installs, volumes and kept sandboxes, which a release's own binary makes for each test.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ai_sandbox_verify::RunningGateway;
use tempfile::TempDir;

use super::assert_holds;
use crate::common::containers::Podman;
use crate::common::{BINARY, Ran, installed, wait_until};

const OWNER: u32 = 1234;

fn release(commit: &str) -> PathBuf {
    installed(&format!("release-{commit}")).join("ai-sandbox")
}

/// A user's home and a repository beside it. Its containers and volumes are removed on drop.
struct Machine {
    podman: Podman,
    root: TempDir,
    /// The name of the repository's folder and of its kept sandbox, which no other test has.
    name: String,
}

impl Machine {
    fn new(owner: u32) -> Self {
        let machine = Self {
            podman: Podman::new(),
            root: TempDir::new().unwrap(),
            name: format!("old{:08x}", fastrand::u32(..)),
        };
        fs::create_dir(machine.root.path().join("home")).unwrap();
        fs::create_dir(machine.project()).unwrap();
        machine
            .sh(&format!(
                "git config --global user.name Owner; git config --global user.email owner@example.invalid
                git config --global safe.directory '*'
                git init -qb main; echo code >code; git add .; git commit -qm Start
                chown -R {owner}:{owner} . ~"
            ))
            .succeeded();
        chown(machine.root.path(), Some(owner), Some(owner)).unwrap();
        machine
    }

    fn project(&self) -> PathBuf {
        self.root.path().join(&self.name)
    }

    /// Shell text in the repository, in which `old` and `new` are the two binaries and `$IMAGE` has no gate.
    fn command(&self, text: &str) -> Command {
        let functions = r#"old() { "$OLD" "$@"; }; new() { "$NEW" "$@"; }"#;
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-ec", &format!("{functions}\n{text}")])
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .env("HOME", self.root.path().join("home"))
            .env("OLD", release("a374d40"))
            .env("NEW", BINARY)
            .env("IMAGE", self.podman.debian())
            .env("NAME", &self.name)
            .envs(self.podman.environment())
            .current_dir(self.project())
            .stdin(Stdio::null());
        shell
    }

    fn sh(&self, text: &str) -> Ran {
        Ran::of(&mut self.command(text))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.sh(
            r#"podman ps -aq --filter "name=$NAME" | xargs -r podman rm --force --time=0
            podman volume ls -q | grep -F "$NAME" | xargs -r podman volume rm --force"#,
        );
    }
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_an_install_can_be_checked_updated_and_undone() {
    const FILES: &str = "find /etc /usr /var/lib/dpkg -printf '%p %y %m %U:%G %l\n' | sort
        find /etc /usr/bin /usr/lib/git-core /var/lib/dpkg -type f -exec cksum {} + | sort";
    let podman = Podman::new();
    let mount = |file: &Path, name| format!("--volume={}:/mnt/{name}:ro", file.display());
    for commit in ["27355de", "a374d40"] {
        let mounts = [
            mount(&release(commit), "old"),
            mount(BINARY.as_ref(), "new"),
        ];
        let container = podman.start(&podman.debian(), &[&mounts[0], &mounts[1]]);
        let as_root = |text| container.sh("0:0", text).succeeded();
        as_root("mkdir /etc/codex; echo '# theirs' >/etc/codex/requirements.toml");
        let original = as_root(FILES);

        as_root("/mnt/old install; /mnt/new uninstall");
        assert!(as_root(FILES) == original, "{commit} was not undone");

        as_root("/mnt/old install; /mnt/new install");
        let verify = "ai-sandbox verify --only '^push-force$'";
        let report = container.sh("1000:1000", verify).succeeded();
        assert_holds(&report, "Tested the installed gate");
        as_root("ai-sandbox uninstall");
        assert!(as_root(FILES) == original, "{commit} was not undone");
    }
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_the_home_and_clone_volumes_are_found_again() {
    let machine = Machine::new(OWNER);
    let run = |binary: &str, options: &str, text: &str| {
        let command =
            format!("{binary} run --image $IMAGE --network=none {options} -- sh -ec '{text}'");
        machine.sh(&command).succeeded()
    };
    run("old", "--clone", "echo draft >draft");
    run("old", "", "echo login >~/login");
    let by_old = machine.sh("old checkpoint save --home").succeeded();
    // Only the note that the old binary left says which volume this is.
    machine.sh("new checkpoint save --home").succeeded();

    assert_eq!(run("new", "--clone", "cat draft"), "draft\n");
    assert_eq!(run("new", "", "cat ~/login; rm ~/login"), "login\n");
    machine
        .sh(&format!("new checkpoint restore {by_old}"))
        .succeeded();
    assert_eq!(run("new", "", "cat ~/login"), "login\n");
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_a_kept_sandbox_keeps_its_home_options_and_hosts() {
    let machine = Machine::new(OWNER);
    let make = "old run --image $IMAGE --name $NAME --memory=1g --allow-host=a.test --allow-host=b.test -- touch /home/sandbox/kept
        old network allow c.test; old network deny b.test";
    machine.sh(make).succeeded();

    assert_holds(&machine.sh("new run --list").succeeded(), &machine.name);
    let hosts = "allow  a.test\nallow  c.test\ndeny   b.test\n";
    assert_eq!(machine.sh("new network list").succeeded(), hosts);
    let enter = |option| {
        machine.sh(&format!(
            "new run --name $NAME {option} -- ls /home/sandbox"
        ))
    };
    assert_eq!(enter("--memory=1g").succeeded(), "kept\n");
    enter("--memory=2g").was_an_error("was made with --memory=1g");
    assert_eq!(machine.sh("new network list").succeeded(), hosts);

    machine.sh("new run --stop $NAME").succeeded();
    machine.sh("new run --name $NAME -- true").succeeded();
    machine.sh("new run --remove $NAME").succeeded();
    let left = machine.sh("new run --list; podman ps --all").succeeded();
    assert!(!left.contains(&machine.name), "{left}");
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_a_killed_runs_baseline_and_loan_are_settled() {
    let machine = Machine::new(0);
    let (project, hook) = (machine.project(), ".git/hooks/pre-commit");
    let owner = || fs::metadata(project.join("code")).unwrap().uid();
    let agent =
        format!("touch started; until [ -e go ]; do sleep 0.1; done; echo planted >{hook}; rm go");
    let run =
        format!(r#"exec "$OLD" run --image $IMAGE --name $NAME --network=none -- sh -c '{agent}'"#);
    let mut run = machine.command(&run).spawn().unwrap();
    wait_until(|| project.join("started").exists());
    run.kill().and_then(|()| run.wait()).unwrap();
    fs::write(project.join("go"), "").unwrap();
    wait_until(|| !project.join("go").exists());
    assert!(project.join(hook).exists());
    assert_ne!(owner(), 0);

    machine.sh("new run --remove $NAME").succeeded();
    assert!(!project.join(hook).exists());
    assert_eq!(owner(), 0);
}

#[test]
#[ignore = "needs .ci/engines"]
fn slow_a_gateway_keeps_its_authoritys_key() {
    let folder = TempDir::new().unwrap();
    let state = folder.path().join("state");
    let key_after = |binary: &Path| {
        let mut command = Command::new(binary);
        command.env_clear().env("KEY", "made-up-secret-value");
        command.args(["gateway", "--listen=127.0.0.1:0", "--secret=KEY=a.test"]);
        RunningGateway::start(&mut command, &state).unwrap();
        let mut first_certificate = Command::new("openssl");
        first_certificate.args(["x509", "-noout", "-subject", "-pubkey", "-in"]);
        Ran::of(first_certificate.arg(state.join("client/ca.pem"))).succeeded()
    };
    let old = key_after(&release("a374d40"));
    assert_holds(&old, "ai-sandbox");
    assert_eq!(key_after(BINARY.as_ref()), old);
}
