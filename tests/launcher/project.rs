//! A user's machine: a project's folder, a home folder, and for containers an engine whose calls are recorded.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::chown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::common::containers::Podman;
use crate::common::{BINARY, Ran, installed, script, tools_folder};
use crate::{daemon, hosts};

/// The project's owner, if the tests run as root.
pub const OWNER: u32 = 1234;
const SANDBOXES: &str = "home/.local/state/ai-sandbox/sandboxes";

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    /// No engine. It needs neither root nor a tool, and leaves the test in the machine's network.
    Native,
    Podman,
    /// The docker client, against `podman system service`.
    Docker,
    /// A real daemon with its own client, by its name in `.ci/install-tools`.
    Dockerd(&'static str),
}

impl Engine {
    /// Has what compose fills in, and all the separators of a mount that the engine can take.
    pub fn awkward_name(self) -> &'static str {
        match self {
            Self::Native | Self::Podman | Self::Dockerd(_) => "my \"project\", v1:$x",
            Self::Docker => "my project v1:$x",
        }
    }
}

pub struct Project {
    podman: Option<Podman>,
    pub folder: PathBuf,
    /// An image with no gate. A native project has none.
    pub image: String,
    engine: Engine,
    root: TempDir,
    service: Option<Child>,
}

impl Project {
    pub fn new(engine: Engine) -> Self {
        let root = TempDir::new().unwrap();
        let folder = root.path().join(engine.awkward_name());
        for made in [&folder, &root.path().join("home")] {
            fs::create_dir(made).unwrap();
        }
        give_to_owner(&folder);
        let mut project = Self {
            podman: None,
            folder,
            image: String::new(),
            engine,
            root,
            service: None,
        };
        if engine != Engine::Native {
            project.set_up_engine();
        }
        project
    }

    fn set_up_engine(&mut self) {
        static FIRST: Once = Once::new();
        let podman = Podman::new();
        let [(_, settings), _] = podman.environment();
        let name_server = format!("[containers]\ndns_servers = [\"{}\"]", hosts::ADDRESS);
        let text = fs::read_to_string(&settings).unwrap();
        fs::write(settings, text.replace("[containers]", &name_server)).unwrap();

        self.image = podman.debian();
        self.podman = Some(podman);
        self.install(self.engine, "");
        match self.engine {
            Engine::Native | Engine::Podman => {}
            Engine::Docker => self.serve(),
            Engine::Dockerd(version) => self.start_daemon(version),
        }
        // Or else each test would build the same image at the same time.
        FIRST.call_once(|| {
            self.remove_old_images();
            Ran::of(self.run(&["--network=none"]).arg("true")).succeeded();
            // The test's own run has to be the project's first.
            let projects = self.path("home/.local/state/ai-sandbox/projects");
            for project in fs::read_dir(projects).unwrap() {
                fs::remove_file(project.unwrap().path().join("grants.json")).unwrap();
            }
        });
    }

    /// Puts the engine's client on the PATH, behind a script that records the call and runs `prelude`.
    pub fn install(&self, engine: Engine, prelude: &str) {
        let (name, real) = match engine {
            Engine::Native => panic!("the native back end has no client"),
            Engine::Podman => ("podman", PathBuf::from("/usr/bin/podman")),
            Engine::Docker => ("docker", installed("docker-cli").join("docker")),
            Engine::Dockerd(version) => ("docker", installed(version).join("docker")),
        };
        let calls = self.path("calls");
        let body = format!(
            "PATH=/usr/sbin:/usr/bin:/sbin:/bin\nprintf '%s\\n' \"$*\" >>{calls:?}\n{prelude}\nexec {real:?} \"$@\""
        );
        script(&self.path("bin").join(name), &body);
    }

    fn serve(&mut self) {
        let mut service = self.podman.as_ref().unwrap().command();
        service.args(["system", "service", "--time=0", &self.socket()]);
        self.service = Some(service.stderr(Stdio::null()).spawn().unwrap());
        wait_until(|| UnixStream::connect(self.path("socket")).is_ok());
    }

    fn start_daemon(&mut self, version: &str) {
        self.service = Some(daemon::start(version, &self.path("socket")));
        if self.client(&["image", "inspect", &self.image]).code != Some(0) {
            let archive = tools_folder().join("debian-base/rootfs.tar");
            let path =
                "--change=ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
            self.client(&["import", path, archive.to_str().unwrap(), &self.image])
                .succeeded();
        }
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
        let old = self.client(&["images", "--quiet", filters[0], filters[1]]);
        old.stdout
            .lines()
            .for_each(|id| drop(self.client(&["rmi", id])));
    }

    /// A path outside the project's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Writes a file of the owner's in the project's folder.
    pub fn write(&self, name: &str, contents: &str) {
        let file = self.folder.join(name);
        fs::write(&file, contents).unwrap();
        give_to_owner(&file);
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("PATH", self.path("bin"))
            .env("HOME", self.path("home"))
            .env("DOCKER_HOST", self.socket())
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        match &self.podman {
            Some(podman) => command.envs(podman.environment()),
            None => command.env("PATH", path_with_git()),
        };
        command
    }

    pub fn ai_sandbox(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(BINARY).args(args))
    }

    /// `ai-sandbox run OPTIONS --`, on the project's back end.
    pub fn run(&self, options: &[&str]) -> Command {
        let mut command = self.command(BINARY);
        match self.engine {
            Engine::Native => command.args(["run", "--engine=native"]),
            _ => command.args(["run", "--image", &self.image]),
        };
        command.args(options).arg("--");
        command
    }

    pub fn sh(&self, options: &[&str], text: &str) -> Ran {
        Ran::of(self.run(options).args(["sh", "-c", text]))
    }

    /// Calls the engine that has the project's containers, with no record.
    pub fn client(&self, args: &[&str]) -> Ran {
        match self.engine {
            Engine::Dockerd(version) => {
                Ran::of(self.command(installed(version).join("docker")).args(args))
            }
            _ => self.podman(args),
        }
    }

    pub fn podman(&self, args: &[&str]) -> Ran {
        Ran::of(self.podman.as_ref().unwrap().command().args(args))
    }

    /// Runs shell text on the host, as the project's owner would.
    pub fn on_host(&self, text: &str) -> Ran {
        let mut shell = self.command("/bin/sh");
        shell.env("PATH", path_with_git());
        if geteuid().is_root() {
            shell.uid(OWNER).gid(OWNER);
        }
        Ran::of(shell.args(["-ec", text]))
    }

    /// Makes the folder a repository with one commit, and gives its owner a name.
    pub fn init_repository(&self) {
        give_to_owner(&self.path(""));
        Ran::of(
            Command::new("chown")
                .args(["-R", "--reference=.", "home"])
                .current_dir(self.path("")),
        )
        .succeeded();
        let text = "git config --global user.name Owner; git config --global user.email owner@example.invalid
            git init -qb main; mkdir app; echo code >app/file; echo top >top; git add .; git commit -qm Start";
        self.on_host(text).succeeded();
    }

    /// The arguments of each call to the engine, a line each.
    pub fn calls(&self) -> String {
        fs::read_to_string(self.path("calls")).unwrap_or_default()
    }

    /// Those that are still there, of all that this project asked for. Other tests share the store.
    pub fn containers(&self) -> Vec<String> {
        if self.engine == Engine::Native {
            return Vec::new();
        }
        let (calls, all) = (
            self.calls(),
            self.client(&["ps", "--all", "--format={{.Names}}"])
                .succeeded(),
        );
        let is_ours = |name: &&str| {
            calls.contains(&format!(" --name={name} "))
                || calls.contains(&format!(" --name {name} "))
        };
        all.lines().filter(is_ours).map(str::to_owned).collect()
    }

    /// The name of each sandbox that has a folder in the user's state.
    pub fn sandboxes(&self) -> Vec<String> {
        let Ok(entries) = fs::read_dir(self.path(SANDBOXES)) else {
            return Vec::new();
        };
        let names = entries.flatten().map(|entry| entry.file_name());
        names.map(|name| name.into_string().unwrap()).collect()
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert_eq!(self.containers(), [""; 0], "containers are left");
        assert_eq!(self.sandboxes(), [""; 0], "folders are left");
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        // A kept sandbox's supervisor would outlive the test.
        for name in self.sandboxes() {
            self.ai_sandbox(&["run", "--remove", &name]);
        }
        if self.engine == Engine::Native {
            return;
        }
        for container in self.containers() {
            self.client(&["kill", &container]);
            self.client(&["rm", "--force", &container]);
        }
        let calls = self.calls();
        let volumes = calls.split("type=volume,\"source=").skip(1);
        let volumes = volumes.filter_map(|rest| rest.split('"').next());
        self.client(&Vec::from_iter(
            ["volume", "rm", "--force"].into_iter().chain(volumes),
        ));
        if let Some(service) = &mut self.service {
            let signal = if self.engine == Engine::Docker {
                Signal::KILL
            } else {
                Signal::TERM
            };
            let _ = kill_process(Pid::from_child(service), signal);
            let _ = service.wait();
        }
    }
}

fn give_to_owner(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(OWNER), Some(OWNER)).unwrap();
    }
}

/// The system's folders, and then the one that has git.
fn path_with_git() -> String {
    let path = env::var_os("PATH").unwrap();
    let mut folders = env::split_paths(&path);
    let of_git = folders.find(|folder| folder.join("git").is_file()).unwrap();
    format!("/usr/bin:/bin:{}", of_git.display())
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
