//! A user's machine: a project's folder, a home folder, and an engine whose calls are recorded.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::chown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

use crate::common::containers::Podman;
use crate::common::{BINARY, Ran, installed, script};
use crate::hosts;

pub const OWNER: u32 = 1234;

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Podman,
    /// The docker client, against `podman system service`.
    Docker,
}

impl Engine {
    /// Has what compose fills in, and all the separators of a mount that the engine can take.
    pub fn awkward_name(self) -> &'static str {
        match self {
            Self::Podman => "my \"project\", v1:$x",
            Self::Docker => "my project v1:$x",
        }
    }
}

pub struct Project {
    pub podman: Podman,
    pub folder: PathBuf,
    /// An image with no gate.
    pub image: String,
    root: TempDir,
    service: Option<Child>,
}

impl Project {
    pub fn new(engine: Engine) -> Self {
        static FIRST: Once = Once::new();
        let (podman, root) = (Podman::new(), TempDir::new().unwrap());
        let folder = root.path().join(engine.awkward_name());
        for made in [&folder, &root.path().join("home")] {
            fs::create_dir(made).unwrap();
        }
        chown(&folder, Some(OWNER), Some(OWNER)).unwrap();
        let [(_, settings), _] = podman.environment();
        let name_server = format!("[containers]\ndns_servers = [\"{}\"]", hosts::ADDRESS);
        let text = fs::read_to_string(&settings).unwrap();
        fs::write(settings, text.replace("[containers]", &name_server)).unwrap();

        let image = podman.debian();
        let mut project = Self {
            podman,
            folder,
            image,
            root,
            service: None,
        };
        project.install(engine, "");
        if engine == Engine::Docker {
            project.serve();
        }
        // Or else each test would build the same image at the same time.
        FIRST.call_once(|| {
            project.remove_old_images();
            Ran::of(project.run(&["--network=none"]).arg("true")).succeeded();
        });
        project
    }

    /// Puts the engine's client on the PATH, behind a script that records the call and runs `prelude`.
    pub fn install(&self, engine: Engine, prelude: &str) {
        let (name, real) = match engine {
            Engine::Podman => ("podman", PathBuf::from("/usr/bin/podman")),
            Engine::Docker => ("docker", installed("docker-cli").join("docker")),
        };
        let calls = self.path("calls");
        let body = format!(
            "PATH=/usr/sbin:/usr/bin:/sbin:/bin\nprintf '%s\\n' \"$*\" >>{calls:?}\n{prelude}\nexec {real:?} \"$@\""
        );
        script(&self.path("bin").join(name), &body);
    }

    fn serve(&mut self) {
        let mut service = self.podman.command();
        service.args(["system", "service", "--time=0", &self.socket()]);
        self.service = Some(service.stderr(Stdio::null()).spawn().unwrap());
        wait_until(|| UnixStream::connect(self.path("socket")).is_ok());
    }

    fn socket(&self) -> String {
        format!("unix://{}", self.path("socket").display())
    }

    /// Each build of the binary leaves images of its own.
    fn remove_old_images(&self) {
        let filters = [
            "--filter=reference=localhost/ai-sandbox*",
            "--filter=until=1h",
        ];
        let old = self.podman(&["images", "--quiet", filters[0], filters[1]]);
        old.stdout
            .lines()
            .for_each(|id| drop(self.podman(&["rmi", id])));
    }

    /// A path outside the project's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Writes a file of the owner's in the project's folder.
    pub fn write(&self, name: &str, contents: &str) {
        let file = self.folder.join(name);
        fs::write(&file, contents).unwrap();
        chown(file, Some(OWNER), Some(OWNER)).unwrap();
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("PATH", self.path("bin"))
            .env("HOME", self.path("home"))
            .env("DOCKER_HOST", self.socket())
            .envs(self.podman.environment())
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        command
    }

    pub fn ai_sandbox(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(BINARY).args(args))
    }

    /// `ai-sandbox run --image IMAGE OPTIONS --`
    pub fn run(&self, options: &[&str]) -> Command {
        let mut command = self.command(BINARY);
        command
            .args(["run", "--image", &self.image])
            .args(options)
            .arg("--");
        command
    }

    pub fn sh(&self, options: &[&str], text: &str) -> Ran {
        Ran::of(self.run(options).args(["sh", "-c", text]))
    }

    pub fn podman(&self, args: &[&str]) -> Ran {
        Ran::of(self.podman.command().args(args))
    }

    /// The arguments of each call to the engine, a line each.
    pub fn calls(&self) -> String {
        fs::read_to_string(self.path("calls")).unwrap_or_default()
    }

    /// Those that are still there, of all that this project asked for. Other tests share the store.
    pub fn containers(&self) -> Vec<String> {
        let (calls, all) = (
            self.calls(),
            self.podman(&["ps", "--all", "--format={{.Names}}"])
                .succeeded(),
        );
        let is_ours = |name: &&str| calls.contains(&format!("create --name {name} "));
        all.lines().filter(is_ours).map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert_eq!(self.containers(), [""; 0]);
        let networks = self.podman(&["network", "ls", "--format={{.Name}}"]);
        assert_eq!(networks.succeeded(), "podman\n");
        let files = fs::read_dir(self.path("home/.local/state/ai-sandbox/sandboxes"));
        assert_eq!(files.map_or(0, Iterator::count), 0);
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        for container in self.containers() {
            self.podman(&["rm", "--force", "--time=0", &container]);
        }
        let calls = self.calls();
        let volumes = calls.split("type=volume,\"source=").skip(1);
        let volumes = volumes.filter_map(|rest| rest.split('"').next());
        Ran::of(
            self.podman
                .command()
                .args(["volume", "rm", "--force"])
                .args(volumes),
        );
        if let Some(service) = &mut self.service {
            let _ = service.kill().and_then(|()| service.wait());
        }
    }
}

/// A name for a kept sandbox that no other test has.
pub fn unique_name() -> String {
    format!("test{:x}", fastrand::u32(..))
}

/// Starts a command, and returns once it has printed the line `ready`.
#[track_caller]
pub fn start_until_ready(command: &mut Command) -> Child {
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert!(
        line == "ready\n",
        "{line} {:#?}",
        Ran::from(child.wait_with_output().unwrap())
    );
    child
}

#[track_caller]
pub fn wait_until(is_done: impl Fn() -> bool) {
    for _ in 0..6000 {
        if is_done() {
            return;
        }
        thread::sleep(Duration::from_millis(20));
    }
    panic!("it never happened");
}
