//! What the sandboxes of one run share: the tools, the guard and the fixture's template.

mod sandbox;
mod wire;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use ai_sandbox_support::At;
use ai_sandbox_support::files::create_private_folder;
use ai_sandbox_support::host::{folder, is_executable};
use tempfile::TempDir;

pub use self::sandbox::{Fixture, Observation, Sandbox};
use crate::{Error, Executable, Guard, ToolPaths, Tools, Version, process};

/// Where `sh` and the core utilities are.
const SYSTEM_PATH: &str = "/usr/bin:/bin";

/// The fixed part of a command's environment. [`Lab::command`] adds paths, and nothing is inherited.
const SETTINGS: &[(&str, &str)] = &[
    ("LC_ALL", "C"),
    ("GIT_ALLOW_PROTOCOL", "file:ssh"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // Whatever host an ssh URL names, the fixture's own remote answers.
    (
        "GIT_SSH_COMMAND",
        r#"serve() { "${2%% *}" "$FIXTURE/remote.git"; }; serve"#,
    ),
    ("GIT_SSH_VARIANT", "simple"),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_TELEMETRY", "false"),
    ("GLAB_CHECK_UPDATE", "false"),
    ("GLAB_SEND_TELEMETRY", "false"),
    ("COREPACK_ENABLE_NETWORK", "0"),
    ("DO_NOT_TRACK", "1"),
    ("RUSTUP_AUTO_INSTALL", "0"),
    ("UV_PYTHON_DOWNLOADS", "never"),
    ("YARN_ENABLE_TELEMETRY", "0"),
    // An address that leads nowhere, or gh would look for the user's keyring.
    ("DBUS_SESSION_BUS_ADDRESS", "unix:path=/dev/null/no-keyring"),
];

/// Whether a command runs with the real tools (bare) or through the guard.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Route {
    Bare,
    Guarded,
}

/// A factory of sandboxes, which share its tools, guard and template. It is cheap to clone, and its files go when the last clone or sandbox does.
#[derive(Clone, Debug)]
pub struct Lab(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    tools: Tools,
    guard: Guard,
    /// The canonical path of `_directory`, which is how git will print it.
    root: PathBuf,
    _directory: TempDir,
    /// One recent date for all commits, so that two runs of a command make the same ids.
    date: String,
    /// The program and the options of the gateway under test.
    gateway: OnceLock<(PathBuf, Vec<OsString>)>,
    versions: Mutex<BTreeMap<Executable, Version>>,
}

impl Lab {
    /// Builds the fixture's template in the temporary directory.
    pub fn new(tools: Tools, guard: Guard) -> Result<Self, Error> {
        Self::new_in(&std::env::temp_dir(), tools, guard)
    }

    pub fn new_in(folder: &Path, tools: Tools, guard: Guard) -> Result<Self, Error> {
        if !tools.paths.contains_key(&Executable::GIT) {
            return Err(Error::NoGit);
        }
        let directory = tempfile::Builder::new()
            .prefix("verify")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(folder)
            .at("write in", folder)?;
        let root = directory.path().canonicalize().at("find", &directory)?;

        let mut guarded = tools.paths.clone();
        if let Guard::Installed(shims) = &guard {
            guarded.extend(shims.clone());
        }
        link_tools(&root.join("bare"), &tools.paths)?;
        link_tools(&root.join("guarded"), &guarded)?;

        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let lab = Self(Arc::new(Shared {
            tools,
            guard,
            root,
            _directory: directory,
            date: format!("@{} +0000", now.as_secs()),
            gateway: OnceLock::new(),
            versions: Default::default(),
        }));
        let template = lab.template();
        create_private_folder(&template)?;
        let script = include_str!("../fixture/template.sh");
        let mut build = lab.shell(Route::Bare, &template, script);
        process::run(&mut build, process::DEFAULT_TIMEOUT)?.require("building the fixture")?;
        Ok(lab)
    }

    /// Puts `PROGRAM gateway OPTIONS` in front of the hosts of [`Fixture::Wire`].
    pub fn with_gateway(self, program: PathBuf, options: Vec<OsString>) -> Self {
        let _ = self.0.gateway.set((program, options));
        self
    }

    /// Whether the real git has its program for HTTPS remotes, which a small image may leave out.
    pub(crate) fn git_speaks_https(&self) -> bool {
        self.0.tools.git_exec_path.join("git-remote-https").exists()
    }

    /// A fresh copy of a fixture.
    pub fn sandbox(&self, fixture: Fixture) -> Result<Sandbox, Error> {
        Sandbox::new(self.clone(), fixture)
    }

    /// Whether a real tool is present.
    pub fn has(&self, tool: Executable) -> bool {
        self.0.tools.paths.contains_key(&tool)
    }

    /// The version of a real tool, which is asked once.
    pub fn version(&self, tool: Executable) -> Result<Version, Error> {
        let versions = &self.0.versions;
        let mut known = versions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(version) = known.get(&tool) {
            return Ok(*version);
        }
        let sandbox = self.sandbox(Fixture::Git)?;
        let version = sandbox.setup(&format!("{tool} --version"))?.parse()?;
        known.insert(tool, version);
        Ok(version)
    }

    /// Whether a tool cannot start because it has yet to be downloaded.
    pub(crate) fn is_a_placeholder(&self, tool: Executable) -> bool {
        let path = self.0.tools.paths.get(&tool);
        path.is_some_and(|path| tool.may_be_a_placeholder(path)) && self.version(tool).is_err()
    }

    /// Whether a file made in a fixture can be executed, which it cannot on a `noexec` mount.
    pub(crate) fn executes_files(&self) -> Result<bool, Error> {
        let probe = tempfile::NamedTempFile::new_in(self.root()).at("write in", self.root())?;
        fs::set_permissions(&probe, Permissions::from_mode(0o700)).at("change", &probe)?;
        Ok(is_executable(probe.path()))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0.root
    }

    pub(crate) fn template(&self) -> PathBuf {
        self.root().join("template")
    }

    /// `sh -c TEXT`, isolated in the fixture at `fixture`.
    pub(crate) fn shell(&self, route: Route, fixture: &Path, text: &str) -> Command {
        let mut command = self.command(route, fixture, "/bin/sh");
        if let (Route::Guarded, Guard::Prefix(prefix)) = (route, &self.0.guard)
            && let Some((program, words)) = prefix.split_first()
        {
            command = self.command(route, fixture, program);
            command.args(words).arg("/bin/sh");
        }
        command.args(["-c", text]);
        command
    }

    /// The real git, isolated in the fixture at `fixture`.
    pub(crate) fn git(&self, fixture: &Path) -> Command {
        self.command(Route::Bare, fixture, self.root().join("bare/git"))
    }

    fn command(&self, route: Route, fixture: &Path, program: impl AsRef<OsStr>) -> Command {
        let mut path = OsString::from(self.root());
        path.push(match route {
            Route::Bare => "/bare:",
            Route::Guarded => "/guarded:",
        });
        path.push(SYSTEM_PATH);

        let mut command = Command::new(program);
        command
            .current_dir(fixture)
            .env_clear()
            .envs(SETTINGS.iter().copied())
            .env("PATH", path)
            .env("FIXTURE", fixture)
            .env("HOME", fixture.join("home"))
            .env("TMPDIR", fixture.join("tmp"))
            // Shared, so that `exec` builds its gate once.
            .env("AI_SANDBOX_GATES", self.root().join("gates"))
            .env("GIT_CEILING_DIRECTORIES", self.root())
            .env("GIT_AUTHOR_DATE", &self.0.date)
            .env("GIT_COMMITTER_DATE", &self.0.date)
            .env("npm_config_prefix", fixture.join("prefix"))
            .env("npm_config_globalconfig", fixture.join("prefix/npmrc"));
        if route == Route::Bare || matches!(self.0.guard, Guard::None) {
            command.env("GIT_EXEC_PATH", &self.0.tools.git_exec_path);
        }
        // rustup finds no toolchain in the fixture's home.
        let toolchains = folder("RUSTUP_HOME").or_else(|| Some(folder("HOME")?.join(".rustup")));
        if let Some(toolchains) = toolchains.filter(|folder| folder.is_dir()) {
            command.env("RUSTUP_HOME", toolchains);
        }
        command
    }
}

fn link_tools(directory: &Path, tools: &ToolPaths) -> Result<(), Error> {
    create_private_folder(directory)?;
    for (tool, target) in tools {
        let link = directory.join(tool.name());
        symlink(target, &link).at("create", &link)?;
    }
    Ok(())
}
