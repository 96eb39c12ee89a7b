//! One copy of a fixture, in which shell text runs bare or guarded.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ai_sandbox_denylist::Class;
use ai_sandbox_support::At;
use tempfile::TempDir;

use super::wire::Wire;
use super::{Lab, Route};
use crate::mock::wire::REGISTRY_HOST;
use crate::mock::{Log, Mocks, TOKEN_MARK};
use crate::{Effect, Error, Output, Request, Snapshot, process};

const QUIET_NPM: &str =
    "audit=false\nbrowser=false\nfetch-retries=0\nfund=false\nupdate-notifier=false\n";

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
    log: Log,
    directory: TempDir,
    lab: Lab,
    root: PathBuf,
    timeout: Duration,
}

impl Sandbox {
    pub(crate) fn new(lab: Lab, fixture: Fixture) -> Result<Self, Error> {
        // Short names, because the path of a socket is limited to about a hundred bytes.
        let directory = TempDir::with_prefix_in("", lab.root()).at("write in", lab.root())?;
        let mut sandbox = Self {
            wire: None,
            mocks: None,
            log: Log::default(),
            root: directory.path().join("fixture"),
            directory,
            lab,
            timeout: process::DEFAULT_TIMEOUT,
        };
        sandbox.copy(&sandbox.lab.template(), &sandbox.root)?;
        let origin = match fixture {
            Fixture::Git => {
                sandbox.point_gh_at_socket()?;
                sandbox.write("prefix/npmrc", "offline=true\nupdate-notifier=false\n")?;
                r#""$FIXTURE/remote.git""#
            }
            Fixture::Services => {
                sandbox.start_services()?;
                "git@github.com:acme/lantern.git"
            }
            Fixture::Wire => {
                sandbox.start_wire()?;
                "https://github.com/acme/lantern.git"
            }
        };
        sandbox.setup(&format!(
            "git remote set-url origin {origin}; git update-index -q --refresh"
        ))?;
        Ok(sandbox)
    }

    /// Starts the mocks, and logs gh and npm in to them.
    fn start_services(&mut self) -> Result<(), Error> {
        let mocks = Mocks::start(&self.point_gh_at_socket()?, &self.log)?;
        let token = format!("oauth_token: gho_{TOKEN_MARK}");
        let hosts =
            format!("github.com:\n  user: acme\n  {token}\n  users:\n    acme:\n      {token}\n");
        self.write("home/.config/gh/hosts.yml", &hosts)?;
        let (url, address) = (mocks.registry.url(), mocks.registry.address);
        self.mocks = Some(mocks);
        self.write("registry", &url)?;
        self.write("prefix/npmrc", &format!("registry={url}/\n{QUIET_NPM}"))?;
        let login = format!("//{address}/:_authToken=npm_{TOKEN_MARK}\n");
        self.write("home/.npmrc", &login)
    }

    /// Starts the TLS hosts and the gateway, and has git and npm take their tokens from variables.
    fn start_wire(&mut self) -> Result<(), Error> {
        self.wire = Some(Wire::start(&self.lab, &self.log, &self.root)?);
        let settings = format!("registry=https://{REGISTRY_HOST}/\n{QUIET_NPM}");
        self.write("prefix/npmrc", &settings)?;
        let login = format!("//{REGISTRY_HOST}/:_authToken=${{NPM_TOKEN}}\n");
        self.write("home/.npmrc", &login)?;
        self.write("home/.config/gh/config.yml", "version: \"1\"\n")?;
        let helper = r#"git config --global credential.helper '!echo username=any; echo "password=$GH_TOKEN"; :'"#;
        self.setup(helper).map(drop)
    }

    /// Has gh send every request to a socket beside the fixture, and returns the socket's path.
    fn point_gh_at_socket(&self) -> Result<PathBuf, Error> {
        let socket = self.directory.path().join("gh");
        // A JSON string is a YAML string, whatever the path holds.
        let quoted = serde_json::Value::from(socket.to_string_lossy());
        let config = format!("version: \"1\"\ngit_protocol: ssh\nhttp_unix_socket: {quoted}\n");
        self.write("home/.config/gh/config.yml", &config)?;
        Ok(socket)
    }

    fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        let file = self.root.join(name);
        Ok(fs::write(&file, text).at("write", &file)?)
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
        let helpers = include_str!("../fixture/helpers.sh");
        let script = format!("{helpers}\nTOKEN={TOKEN_MARK}\n{text}");
        self.run(Route::Bare, &script)?.require("the setup")
    }

    /// The isolated `sh -c TEXT`, for a caller that needs its own input, signals or variables.
    pub fn command(&self, route: Route, text: &str) -> Command {
        let tools = match self.wire {
            Some(_) => Route::Bare,
            None => route,
        };
        let mut command = self.lab.shell(tools, &self.root, text);
        command.current_dir(self.work());
        if let Some(wire) = &self.wire {
            wire.connect(route, &mut command);
        }
        command
    }

    /// The real git, which starts in `$FIXTURE`.
    pub fn git(&self) -> Command {
        self.lab.git(&self.root)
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
        self.log.requests().clone()
    }

    /// The present state of the repositories, files and logins.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Snapshot::take(&self.root, &|| self.git())
    }

    /// Does `action`, then puts every file back. Two runs at one path can be compared as they are.
    pub(crate) fn then_undo<T>(
        &self,
        action: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let backup = self.directory.path().join("backup");
        self.copy(&self.root, &backup)?;
        let result = action()?;
        fs::remove_dir_all(&self.root).at("remove", &self.root)?;
        fs::rename(&backup, &self.root).at("move", &backup)?;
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
