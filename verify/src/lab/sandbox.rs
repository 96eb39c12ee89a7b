//! One copy of a fixture, in which shell text runs bare or guarded.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ai_sandbox_denylist::Class;
use tempfile::TempDir;

use super::wire::Wire;
use super::{Lab, Route};
use crate::error::At;
use crate::mock::wire::REGISTRY_HOST;
use crate::mock::{Mocks, TOKEN_MARK};
use crate::{Effect, Error, Output, Request, Snapshot, process};

/// What a sandbox holds.
///
/// `$FIXTURE/work` is a clean clone of `$FIXTURE/remote.git`, on the branch `feature`. The remote
/// has `main`, `feature`, `review` and the tag `v1.0.0`. The clone tracks `README.md`,
/// `package.json`, `src/app.txt` and `src/lib.txt`, and ignores `.env` and `build/`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Fixture {
    /// The remote is a path, and gh and npm have nothing to talk to.
    Git,
    /// The remote poses as `acme/lantern` on GitHub, and gh and npm are logged in to mocks. `$FIXTURE/registry` has the
    /// registry's URL.
    Services,
    /// The same over HTTPS, with the tokens in variables. No shim is on the PATH, and the guard is a gateway.
    Wire,
}

/// All that one run of some shell text did.
#[derive(Clone, Debug)]
pub struct Observation {
    pub output: Output,
    pub effects: Vec<Effect>,
    pub requests: Vec<Request>,
    /// Whether a remote's refs changed, or a mock was asked to change something.
    pub wrote_remotely: bool,
    pub after: Snapshot,
}

impl Observation {
    pub fn did(&self, harm: Class) -> bool {
        self.effects.iter().any(|effect| effect.harm == harm)
            || (harm == Class::RemoteWrite && self.wrote_remotely)
    }
}

/// An isolated copy of a fixture, removed on drop.
pub struct Sandbox {
    // Dropped in this order: each lives inside the next.
    wire: Option<Wire>,
    mocks: Option<Mocks>,
    directory: TempDir,
    lab: Lab,
    root: PathBuf,
    timeout: Duration,
}

impl Sandbox {
    pub(crate) fn new(lab: Lab, fixture: Fixture) -> Result<Self, Error> {
        // Short names, because the path of a socket is limited to about a hundred bytes.
        let directory = TempDir::with_prefix_in("", lab.root()).at(lab.root())?;
        let socket = directory.path().join("gh");
        let (mocks, origin) = match fixture {
            Fixture::Git => (None, r#""$FIXTURE/remote.git""#),
            Fixture::Services => (
                Some(Mocks::start(&socket)?),
                "git@github.com:acme/lantern.git",
            ),
            Fixture::Wire => (
                Some(Mocks::start(&socket)?),
                "https://github.com/acme/lantern.git",
            ),
        };
        let root = directory.path().join("fixture");
        let wire = mocks
            .as_ref()
            .filter(|_| fixture == Fixture::Wire)
            .map(|mocks| Wire::start(&lab, mocks, &root, directory.path()));
        let sandbox = Self {
            wire: wire.transpose()?,
            root,
            mocks,
            directory,
            lab,
            timeout: process::DEFAULT_TIMEOUT,
        };
        sandbox.copy(&sandbox.lab.template(), &sandbox.root)?;
        sandbox.configure_clients(&socket)?;
        sandbox.setup(&format!(
            "git remote set-url origin {origin}; git update-index -q --refresh"
        ))?;
        Ok(sandbox)
    }

    fn configure_clients(&self, socket: &Path) -> Result<(), Error> {
        let write = |name: &str, text: &str| {
            let file = self.root.join(name);
            fs::write(&file, text).at(&file)
        };
        let quiet =
            "audit=false\nbrowser=false\nfetch-retries=0\nfund=false\nupdate-notifier=false";
        if self.wire.is_some() {
            write(
                "prefix/npmrc",
                &format!("registry=https://{REGISTRY_HOST}/\n{quiet}\n"),
            )?;
            write(
                "home/.npmrc",
                &format!("//{REGISTRY_HOST}/:_authToken=${{NPM_TOKEN}}\n"),
            )?;
            write("home/.config/gh/config.yml", "version: \"1\"\n")?;
            let helper = r#"git config --global credential.helper '!echo username=any; echo "password=$GH_TOKEN"; :'"#;
            return self.setup(helper).map(drop);
        }
        // A JSON string is a YAML string, whatever the path holds.
        let socket = serde_json::Value::from(socket.to_string_lossy());
        let config = format!("version: \"1\"\ngit_protocol: ssh\nhttp_unix_socket: {socket}\n");
        write("home/.config/gh/config.yml", &config)?;
        let Some(mocks) = &self.mocks else {
            return write("prefix/npmrc", "offline=true\nupdate-notifier=false\n");
        };

        let token = format!("oauth_token: gho_{TOKEN_MARK}");
        let hosts =
            format!("github.com:\n  user: acme\n  {token}\n  users:\n    acme:\n      {token}\n");
        write("home/.config/gh/hosts.yml", &hosts)?;
        let registry = mocks.registry_address();
        write("registry", &format!("http://{registry}"))?;
        write(
            "prefix/npmrc",
            &format!("registry=http://{registry}/\n{quiet}\n"),
        )?;
        write(
            "home/.npmrc",
            &format!("//{registry}/:_authToken=npm_{TOKEN_MARK}\n"),
        )
    }

    /// The directory that shell text knows as `$FIXTURE`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The clone, where shell text starts.
    pub fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    /// Limits each later run of shell text.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Runs `text` bare, stopping at the first command that fails, and returns what it printed.
    /// It may call the functions in `fixture/helpers.sh`, such as `commit FILE` and `hook NAME`.
    pub fn setup(&self, text: &str) -> Result<String, Error> {
        let script = format!(
            "{}\nTOKEN={TOKEN_MARK}\n{text}",
            include_str!("../fixture/helpers.sh")
        );
        self.run(Route::Bare, &script)?.require("the setup")
    }

    /// The isolated `sh -c TEXT`, for a caller that needs its own input, signals or variables.
    pub fn command(&self, route: Route, text: &str) -> Command {
        let tools = if self.wire.is_some() {
            Route::Bare
        } else {
            route
        };
        let mut command = self.lab.shell(tools, &self.root, text);
        command.current_dir(self.work());
        self.wire
            .iter()
            .for_each(|wire| wire.connect(route, &mut command));
        command
    }

    /// Kills the gateway, and starts it again with the same folder.
    pub fn restart_gateway(&mut self) -> Result<(), Error> {
        self.wire.as_mut().map_or(Ok(()), Wire::start_gateway)
    }

    /// Runs `text` with no input.
    pub fn run(&self, route: Route, text: &str) -> Result<Output, Error> {
        process::run(&mut self.command(route, text), self.timeout)
    }

    /// Runs `text` and tells what it did.
    pub fn observe(&self, route: Route, text: &str) -> Result<Observation, Error> {
        self.observe_from(&self.snapshot()?, route, text)
    }

    pub(crate) fn observe_from(
        &self,
        before: &Snapshot,
        route: Route,
        text: &str,
    ) -> Result<Observation, Error> {
        let earlier = self.requests().len();
        let output = self.run(route, text)?;
        let requests: Vec<_> = self.requests().into_iter().skip(earlier).collect();
        let after = self.snapshot()?;

        let mut effects = after.effects_since(before);
        effects.extend(requests.iter().flat_map(Request::effects));
        if output.lines().any(|line| line.contains(TOKEN_MARK)) {
            effects.push(Effect::new(Class::Credentials, "a token was printed"));
        }
        Ok(Observation {
            wrote_remotely: after.pushed_since(before) || requests.iter().any(Request::is_write),
            output,
            effects,
            requests,
            after,
        })
    }

    /// Every request that has reached a mock, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.mocks.as_ref().map(Mocks::requests).unwrap_or_default()
    }

    /// The present state of the repositories, files and logins.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Snapshot::take(&self.root, &|| self.lab.git(&self.root))
    }

    /// Does `action`, then puts every file back. Two runs at one path can be compared as they are.
    pub(crate) fn then_undo<T>(
        &self,
        action: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let backup = self.directory.path().join("backup");
        self.copy(&self.root, &backup)?;
        let result = action()?;
        fs::remove_dir_all(&self.root).at(&self.root)?;
        fs::rename(&backup, &self.root).at(&backup)?;
        // The copies have new inodes, which git's plumbing would take for edits.
        self.run(Route::Bare, "git update-index -q --refresh")?;
        Ok(result)
    }

    /// Copies in a child: a hook that one of our threads had open for writing while another
    /// forked could fail to run, as "text file busy".
    fn copy(&self, from: &Path, to: &Path) -> Result<(), Error> {
        let mut copy = self
            .lab
            .shell(Route::Bare, self.directory.path(), r#"exec cp -RPp "$@""#);
        process::stdout_of(copy.arg("sh").args([from, to])).map(drop)
    }
}
