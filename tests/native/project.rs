//! A user with a scratch home and a repository, who runs the binary under test.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use ai_sandbox_verify::isolate_network;
use rustix::process::geteuid;
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{BINARY, Ran, wait_until};

/// The user as whom root runs a test. No system is likely to have a name for them.
const ORDINARY: u32 = 4242;
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const SET_UP: &str = "git config --global user.name Owner
    git config --global user.email owner@example.invalid
    git init -qb main
    echo base >file
    git add file
    git commit -qm Base";

static PROBE: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("native-probe");
    let draft = program.with_added_extension(std::process::id().to_string());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/native/probe.rs");
    let mut rustc = Command::new("rustc");
    Ran::of(rustc.args(["--edition=2024", source, "-o"]).arg(&draft)).succeeded();
    fs::rename(draft, &program).unwrap();
    program
});

pub struct Project {
    root: TempDir,
    pub home: PathBuf,
    /// Where commands start. At first it is the repository `~/app`, whose `file` says `base`.
    pub folder: PathBuf,
    /// The id to change to, if the test's own is not the one.
    user: Option<u32>,
    variables: BTreeMap<String, String>,
}

impl Project {
    /// An ordinary user's project. Under root, the calling thread leaves the machine's network.
    pub fn new() -> Self {
        Self::of(geteuid().is_root().then_some(ORDINARY))
    }

    /// Likewise, with the program of `probe.rs` on the PATH.
    pub fn with_probe() -> Self {
        let project = Self::new();
        project.add_program(&PROBE, "probe");
        project
    }

    /// Likewise, with a commit to push to the remote `~/forge/app.git`.
    pub fn with_remote() -> Self {
        let project = Self::new();
        project.host(
            "git clone -q --bare . ~/forge/app.git; git remote add origin ~/forge/app.git; git fetch -q
            git commit -qm Ready --allow-empty",
        );
        project
    }

    pub fn of_root() -> Self {
        assert!(geteuid().is_root(), "this test needs root");
        Self::of(None)
    }

    fn of(user: Option<u32>) -> Self {
        if geteuid().is_root() {
            isolate_network().unwrap();
        }
        let root = TempDir::new().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        let mut project = Self {
            root,
            folder: home.join("app"),
            home,
            user,
            variables: BTreeMap::new(),
        };
        let (programs, home) = (project.programs(), project.home.clone());
        for folder in [project.root.path(), &programs, &home, &project.folder] {
            fs::create_dir_all(folder).unwrap();
            fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
            chown(folder, user, user).unwrap();
        }
        project.add_program(BINARY.as_ref(), "ai-sandbox");
        project.set("HOME", home.to_str().unwrap());
        project.set("PATH", &format!("{}:{SYSTEM_PATH}", programs.display()));
        project.host(SET_UP);
        project
    }

    /// The folder on the PATH with the binary under test, whose own folder the user may be unable to reach.
    fn programs(&self) -> PathBuf {
        self.home.with_file_name("programs")
    }

    fn add_program(&self, program: &Path, name: &str) {
        let place = self.programs().join(name);
        if fs::hard_link(program, &place).is_err() {
            Ran::of(Command::new("cp").arg(program).arg(place)).succeeded();
        }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.to_owned(), value.to_owned());
    }

    /// Puts a folder first on the PATH. One that is not absolute is in the home.
    pub fn put_on_path(&mut self, folder: impl AsRef<Path>) {
        let folder = self.home.join(folder);
        self.set(
            "PATH",
            &format!("{}:{}", folder.display(), self.variables["PATH"]),
        );
    }

    /// Replaces the system's folders on the PATH by one with links to all their programs but the engines.
    pub fn hide_engines(&mut self) {
        let links = self.home.with_file_name("system");
        fs::create_dir(&links).unwrap();
        for entry in SYSTEM_PATH
            .split(':')
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
        {
            let link = links.join(entry.file_name());
            if entry.file_name() != "docker" && entry.file_name() != "podman" && !link.is_symlink()
            {
                symlink(entry.path(), link).unwrap();
            }
        }
        let path = self.variables["PATH"].replace(SYSTEM_PATH, links.to_str().unwrap());
        self.set("PATH", &path);
    }

    /// The user's shell on the host, which stops at the first command that fails.
    pub fn shell(&self, text: &str) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", text]).current_dir(&self.folder);
        shell.env_clear().envs(&self.variables).stdin(Stdio::null());
        if let Some(user) = self.user {
            shell.uid(user).gid(user);
        }
        shell
    }

    /// What shell text prints on the host. It has to succeed.
    #[track_caller]
    pub fn host(&self, text: &str) -> String {
        self.try_on_host(text).succeeded()
    }

    pub fn try_on_host(&self, text: &str) -> Ran {
        Ran::of(&mut self.shell(text))
    }

    /// Writes a file as the user, with its folders. The shell expands the path.
    pub fn write(&self, path: &str, text: &str) {
        let write = format!(r#"mkdir -p "$(dirname {path})"; printf %s "$0" >{path}"#);
        Ran::of(self.shell(&write).arg(text)).succeeded();
    }

    /// Likewise, for an executable shell script.
    pub fn write_script(&self, path: &str, body: &str) {
        self.write(path, &format!("#!/bin/sh\n{body}\n"));
        self.host(&format!("chmod +x {path}"));
    }

    /// `run` with these options, which the shell expands, for shell text.
    pub fn run(&self, options: &str, text: &str) -> Command {
        let mut run = self.shell(&format!(
            r#"exec ai-sandbox run --engine native {options} -- sh -ec "$0""#
        ));
        run.arg(text);
        run
    }

    /// What shell text prints in a sandbox. It has to succeed.
    #[track_caller]
    pub fn inside(&self, text: &str) -> String {
        self.try_inside("", text).succeeded()
    }

    pub fn try_inside(&self, options: &str, text: &str) -> Ran {
        Ran::of(&mut self.run(options, text))
    }

    /// What `run` says about shell text, which has to succeed.
    #[track_caller]
    pub fn said_about(&self, text: &str) -> String {
        let ran = self.try_inside("", text);
        assert_eq!(ran.code, Some(0), "{ran:#?}");
        ran.stderr
    }

    /// Starts shell text in a detached sandbox, and returns the run's name.
    #[track_caller]
    pub fn detach(&self, options: &str, text: &str) -> String {
        let name = self.try_inside(&format!("--detach {options}"), text);
        name.succeeded().trim().to_owned()
    }

    /// Waits for the end of a detached run, and of its sandbox unless that is kept.
    pub fn attach(&self, name: &str) -> Ran {
        let ran = self.try_on_host(&format!("ai-sandbox run --attach {name}"));
        let is_kept = || self.record(name)["id"] != name;
        wait_until(|| !self.sandboxes().contains(&name.to_owned()) || is_kept());
        ran
    }

    /// A run as `review --json` shows it. With no name, it is the last one.
    #[track_caller]
    pub fn record(&self, name: &str) -> Value {
        let selection = if name.is_empty() { "--since 1d" } else { name };
        let review = self.host(&format!("ai-sandbox review --json {selection}"));
        let review: Value = serde_json::from_str(&review).unwrap();
        review["runs"].as_array().unwrap().last().unwrap().clone()
    }

    /// The id of the last run.
    pub fn last_run(&self) -> String {
        self.record("")["id"].as_str().unwrap().to_owned()
    }

    /// Starts shell text in a sandbox, and waits until it prints `ready`.
    #[track_caller]
    pub fn start(&self, options: &str, text: &str) -> Running {
        let mut run = self.run(options, text);
        run.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = run.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut running = Running { child, stdout };
        assert_eq!(running.line(), "ready", "{:#?}", running.finish());
        running
    }

    /// The names of the sandboxes that have a folder.
    pub fn sandboxes(&self) -> Vec<String> {
        let entries = fs::read_dir(self.home.join(".local/state/ai-sandbox/sandboxes"));
        let entries = entries.into_iter().flatten().flatten();
        entries
            .map(|entry| entry.file_name().display().to_string())
            .collect()
    }

    pub fn has(&self, path: &str) -> bool {
        self.folder.join(path).symlink_metadata().is_ok()
    }

    /// A file's text, which is empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.folder.join(path)).unwrap_or_default()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        for name in self.sandboxes() {
            self.try_on_host(&format!("ai-sandbox run --remove {name}"));
        }
    }
}

/// A `run` whose command the test talks to, line by line. It is killed on drop.
pub struct Running {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// Has a command that runs [`OBEY`] carry out one line, and returns the one line that this prints.
    pub fn ask(&mut self, text: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{text}").unwrap();
        self.line()
    }

    /// Asks again and again, until the answer is the one that is expected.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str, expected: &str) {
        let running = RefCell::new(self);
        wait_until(|| running.borrow_mut().ask(text) == expected);
    }

    /// Closes the command's input, and waits for its end.
    pub fn finish(&mut self) -> Ran {
        drop(self.child.stdin.take());
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.stdout.read_to_string(&mut stdout).unwrap();
        self.child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut stderr)
            .unwrap();
        let code = self.child.wait().unwrap().code();
        Ran {
            code,
            stdout,
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Shell text that carries out each line of its input, and prints the outcome as one line.
pub const OBEY: &str =
    r#"set +e; echo ready; while read -r line; do echo $(eval "$line" 2>&1); done"#;

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}
