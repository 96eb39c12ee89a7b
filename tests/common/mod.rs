//! What the integration tests share: the binary under test, the real tools, and sandboxes.

#![allow(dead_code, reason = "each test program uses a part of this")]
#![allow(clippy::unwrap_used)]

pub mod containers;
pub mod manual;
pub mod model;
pub mod release;
pub mod server;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};
use std::{fs, thread};

use ai_sandbox_verify::{Fixture, Guard, Lab, Route, Sandbox, Tools, isolate_network};

pub const BINARY: &str = env!("CARGO_BIN_EXE_ai-sandbox");
pub const REFUSED: i32 = 126;
pub const BROKEN: i32 = 125;

/// Where `.ci/install-tools` puts what it provides.
pub fn tools_folder() -> PathBuf {
    let named = std::env::var_os("AI_SANDBOX_TEST_TOOLS");
    named.unwrap_or("/var/tmp/ai-sandbox-tools".into()).into()
}

/// The `bin` directory of something that `.ci/install-tools` provides, such as `git-2.56`.
pub fn installed(name: &str) -> PathBuf {
    let bin = tools_folder().join(name).join("bin");
    assert!(bin.is_dir(), "{name} is missing: run .ci/install-tools");
    bin
}

/// A lab with these installations ahead of the PATH, whose guard is `ai-sandbox exec OPTIONS --`.
pub fn lab_with(installations: &[&str], options: &[&str]) -> Lab {
    let directories: Vec<_> = installations.iter().map(|name| installed(name)).collect();
    let words = [&[BINARY, "exec"], options, &["--"]].concat();
    Lab::new(
        Tools::find(&directories).unwrap(),
        Guard::Prefix(words.into_iter().map(Into::into).collect()),
    )
    .unwrap()
    .with_gateway(BINARY.into(), options.iter().map(Into::into).collect())
}

/// A clone and its remote, with the git on the PATH.
pub fn repository() -> Sandbox {
    lab_with(&[], &[]).sandbox(Fixture::Git).unwrap()
}

/// The same with gh, npm and their mocks. The calling thread leaves the machine's network.
pub fn services(installations: &[&str]) -> Sandbox {
    isolate_network().unwrap();
    lab_with(installations, &[])
        .sandbox(Fixture::Services)
        .unwrap()
}

/// What a command printed, and how it ended.
#[derive(Debug, PartialEq, Eq)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// Its stdout.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Its stderr.
    #[track_caller]
    pub fn was_refused(self, rule: &str) -> String {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (Some(REFUSED), ""),
            "{self:#?}"
        );
        assert!(self.stderr.contains("ai-sandbox: blocked: "), "{self:#?}");
        assert!(
            self.stderr.contains(&format!("[{rule}]\n  instead: ")),
            "{self:#?}"
        );
        self.stderr
    }

    /// The id in the first offer of an approval that it printed.
    #[track_caller]
    pub fn request(&self) -> String {
        let text = format!("{}{}", self.stderr, self.stdout);
        text.split_once("ai-sandbox approve ")
            .unwrap_or_else(|| panic!("{self:#?}"))
            .1[..8]
            .to_owned()
    }

    #[track_caller]
    pub fn was_an_error(self, cause: &str) {
        assert_eq!(self.code, Some(BROKEN), "{self:#?}");
        assert!(
            self.stderr.starts_with("ai-sandbox: error: ") && self.stderr.contains(cause),
            "{self:#?}"
        );
    }
}

/// Runs shell text in a sandbox, where `$AI_SANDBOX` is the binary under test.
pub trait Shell {
    fn guarded(&self, text: &str) -> Ran;
    fn bare(&self, text: &str) -> Ran;
}

impl Shell for Sandbox {
    fn guarded(&self, text: &str) -> Ran {
        Ran::of(self.command(Route::Guarded, text).env("AI_SANDBOX", BINARY))
    }

    fn bare(&self, text: &str) -> Ran {
        Ran::of(self.command(Route::Bare, text).env("AI_SANDBOX", BINARY))
    }
}

/// Writes an executable shell script. It is copied into place by a child, because a file that
/// this process has open for writing while another test forks cannot be run.
pub fn script(path: &Path, body: &str) {
    let draft = tempfile::NamedTempFile::new().unwrap();
    fs::write(&draft, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    Ran::of(Command::new("cp").arg(draft.path()).arg(path)).succeeded();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Waits for a condition, and fails the test if it does not come within two minutes.
#[track_caller]
pub fn wait_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed().as_secs() < 120, "it never happened");
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Checks that a guarded command succeeds, says that it has saved something, and loses nothing.
#[track_caller]
pub fn assert_runs_after_a_save(sandbox: &Sandbox, text: &str) {
    let seen = sandbox.observe(Route::Guarded, text).unwrap();
    assert!(
        seen.output.status.success()
            && seen.effects.is_empty()
            && seen.output.stderr.contains("ai-sandbox: saved:"),
        "{:#?}",
        seen.output
    );
}

/// Shell text that gives a repository uncommitted work, an ignored file, a stash and a branch that is on no remote.
pub const WORK_AT_RISK: &str = "echo .env >.gitignore; echo one >code; git add .; git commit -qm Code; git branch unpushed
    echo stashed >code; git stash -q; echo uncommitted >code; echo notes >notes; (umask 077; echo KEY=made-up >.env)";
