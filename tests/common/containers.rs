//! Real containers, under a podman that shares no storage or network with the machine's own.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ai_sandbox_verify::isolate_network;
use tempfile::TempDir;

use super::{BINARY, Ran, tools_folder};

/// The calling thread has a network namespace of its own, so podman's bridges lead nowhere.
/// Images are stored for all tests, and networks for this value alone.
pub struct Podman {
    settings: TempDir,
}

/// A built image, removed on drop together with its containers.
pub struct Image<'a> {
    podman: &'a Podman,
    pub name: String,
}

/// A container that waits for commands, removed on drop.
pub struct Container<'a> {
    podman: &'a Podman,
    id: String,
}

impl Podman {
    pub fn new() -> Self {
        isolate_network().unwrap();
        let (settings, store) = (TempDir::new().unwrap(), store());
        fs::create_dir_all(&store).unwrap();
        let networks = settings.path().join("networks");
        // crun and podman's default limits ask more of a machine than a nested one gives.
        let engine = format!(
            r#"
            [containers]
            default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
            [network]
            network_backend = "netavark"
            network_config_dir = {networks:?}
            [engine]
            runtime = "runc"
            cgroup_manager = "cgroupfs"
            events_logger = "file"
            lock_type = "file"
            tmp_dir = {:?}
            "#,
            store.join("tmp")
        );
        let storage = format!(
            "[storage]\ndriver = \"overlay\"\ngraphroot = {:?}\nrunroot = {:?}\n",
            store.join("images"),
            store.join("run")
        );
        fs::write(settings.path().join("containers.conf"), engine).unwrap();
        fs::write(settings.path().join("storage.conf"), storage).unwrap();
        Self { settings }
    }

    /// For any program that starts podman itself.
    pub fn environment(&self) -> [(&'static str, PathBuf); 2] {
        let file = |name| self.settings.path().join(name);
        [
            ("CONTAINERS_CONF", file("containers.conf")),
            ("CONTAINERS_STORAGE_CONF", file("storage.conf")),
        ]
    }

    /// `podman`, with none of the caller's environment.
    pub fn command(&self) -> Command {
        let mut command = Command::new("podman");
        command
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .env("HOME", self.settings.path())
            .envs(self.environment())
            .stdin(Stdio::null());
        command
    }

    /// The name of a Debian image with git, git-lfs, gh, node, npm, squid, curl, ip and strace, and no gate.
    /// git's package is at `/var/cache/git.deb`.
    pub fn debian(&self) -> String {
        let archive = tools_folder().join("debian-base/rootfs.tar");
        let made = fs::metadata(&archive).expect("run .ci/install-tools");
        let name = format!("localhost/debian:{}", made.mtime());
        let turn = File::create(store().join("import.lock")).unwrap();
        turn.lock().unwrap();
        if Ran::of(self.command().args(["image", "exists", &name])).code != Some(0) {
            let path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
            let mut import = self.command();
            import.args(["import", "--quiet", "--change", path]);
            Ran::of(import.arg(&archive).arg(&name)).succeeded();
        }
        name
    }

    /// Builds with no network. Each argument is `NAME=value`.
    #[track_caller]
    pub fn build(&self, containerfile: &Path, context: &Path, arguments: &[&str]) -> Image<'_> {
        let name = format!("localhost/test:{:x}", fastrand::u64(..));
        let mut build = self.command();
        build.args(["build", "--layers=false", "--pull=never", "--network=none"]);
        build.args(arguments.iter().flat_map(|pair| ["--build-arg", pair]));
        build.args(["--tag", &name, "--file"]);
        Ran::of(build.arg(containerfile).arg(context)).succeeded();
        Image { podman: self, name }
    }

    /// Builds one of the files in `image/`, around the binary under test.
    #[track_caller]
    pub fn build_shipped(&self, file: &str, arguments: &[&str]) -> Image<'_> {
        let context = TempDir::new().unwrap();
        fs::copy(BINARY, context.path().join("ai-sandbox")).unwrap();
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("image");
        self.build(&folder.join(file), context.path(), arguments)
    }

    /// The reference agent image on the Debian base, with no agent in it.
    pub fn agent_image(&self) -> Image<'_> {
        let base = format!("BASE={}", self.debian());
        self.build_shipped("agent.Containerfile", &[&base, "AGENT=none"])
    }

    /// Runs a command in a new container that has no network.
    pub fn run(&self, image: &str, options: &[&str], command: &[&str]) -> Ran {
        let mut run = self.command();
        run.args(["run", "--rm", "--pull=never", "--network=none"]);
        Ran::of(run.args(options).arg(image).args(command))
    }

    /// Starts a container that has no network.
    #[track_caller]
    pub fn start(&self, image: &str, options: &[&str]) -> Container<'_> {
        let options = [&["--detach", "--stop-timeout=0"], options].concat();
        let id = self.run(image, &options, &["sleep", "3600"]).succeeded();
        Container {
            podman: self,
            id: id.trim().to_owned(),
        }
    }
}

impl Image<'_> {
    pub fn run(&self, options: &[&str], command: &[&str]) -> Ran {
        self.podman.run(&self.name, options, command)
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        let mut remove = self.podman.command();
        let _ = remove.args(["rmi", "--force", &self.name]).output();
    }
}

impl Container<'_> {
    /// Runs shell text as `user`, stopping at the first command that fails.
    pub fn sh(&self, user: &str, text: &str) -> Ran {
        let mut exec = self.podman.command();
        Ran::of(exec.args(["exec", "--user", user, &self.id, "sh", "-ec", text]))
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        let mut remove = self.podman.command();
        let _ = remove.args(["rm", "--force", &self.id]).output();
    }
}

fn store() -> PathBuf {
    tools_folder().join("podman")
}
