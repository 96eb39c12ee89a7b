//! A gate in a private directory, put first on the PATH of one command. It needs no root.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs, iter};

use ai_sandbox_denylist::policy::{self, Policy};
use ai_sandbox_denylist::{Agent, Program};
use ai_sandbox_shims::gate::{BIN, GateError, POLICY, Shim};
use ai_sandbox_shims::persons_switches;
use ai_sandbox_support::At;

use crate::error::Error;
use crate::layout::GATE;
use crate::recipe::{Recipe, places};
use crate::tools::{is_wrapper, on_path, search_path, shim_on_path};
use crate::{node, shells};

/// A gate that is ready for use.
#[derive(Debug)]
pub struct Gate {
    root: PathBuf,
}

/// Replaces this process with `command`, behind the gate, and with these variables set too.
pub fn exec(
    gate: &Gate,
    command: &OsStr,
    args: &[OsString],
    mut environment: Vec<(&str, OsString)>,
) -> Result<Infallible, Error> {
    environment.extend(gate.environment(command)?);
    let given = environment
        .extract_if(.., |(name, _)| *name == node::OPTIONS)
        .last()
        .map(|(_, options)| options);
    let present = given.clone().or_else(|| env::var_os(node::OPTIONS));
    let options = node::options_with_preload(&gate.root, present).or(given);
    environment.extend(options.map(|options| (node::OPTIONS, options)));
    let program = Program::ALL
        .into_iter()
        .find(|program| command == program.name());
    let shim = program.and_then(|program| gate.shim(program));
    let path = shim.as_ref().map_or(Path::new(command), |shim| &shim.entry);
    let started = ai_sandbox_shims::execute(path, command, args, &environment);
    started.at("run", command).map_err(Error::Command)
}

impl Gate {
    /// The gate that is already in force, or else a private one for the tools on the PATH.
    pub fn open(policy_file: Option<&Path>) -> Result<Self, Error> {
        Self::open_in(policy_file, places())
    }

    /// Like [`Gate::open`], but a new gate is created in `folder`.
    pub fn temporary(policy_file: Option<&Path>, folder: &Path) -> Result<Self, Error> {
        Self::open_in(policy_file, vec![folder.join("gates")])
    }

    fn open_in(policy_file: Option<&Path>, places: Vec<PathBuf>) -> Result<Self, Error> {
        let mut policy = policy_file.map(load_policy).transpose()?;
        let mut programs = Program::ALL.to_vec();
        let outer = Self::in_force();
        let switches = persons_switches(outer.as_ref().map(Self::root));
        if let Some(gate) = outer {
            let in_force = gate.load_policy()?;
            if let (Some(file), Some((given, _))) = (policy_file, &policy)
                && *given != in_force.0
            {
                return Err(Error::AnotherPolicy(file.to_owned()));
            }
            // A tool that was installed since gets a gate of its own, under the same policy.
            programs.retain(|program| !gate.covers(*program));
            if programs.is_empty() {
                return Ok(gate);
            }
            policy = Some(in_force);
        }
        let recipe = Recipe::new(
            policy.map(|(_, text)| text).unwrap_or_default(),
            switches,
            programs,
        )?;
        let mut tried = Vec::new();
        for place in places {
            match recipe.provide(&place) {
                Ok(root) => return Ok(Self { root }),
                Err(why) => tried.push(why),
            }
        }
        Err(Error::NoPlace { tried })
    }

    pub fn in_force() -> Option<Self> {
        let root = match shim_on_path() {
            Some(shim) => shim.gate().to_owned(),
            None if Path::new(GATE).join(POLICY).is_symlink() => GATE.into(),
            None => return None,
        };
        Some(Self { root })
    }

    /// Whether a command behind this gate would meet a shim, or find no such tool. An install has
    /// also taken over whatever a wrapper script leads to.
    fn covers(&self, program: Program) -> bool {
        self.root.join(BIN).join(program.name()).is_symlink()
            || on_path(program.name())
                .first()
                .is_none_or(|first| self.guards(first))
    }

    /// Whether running this file meets a shim.
    pub fn guards(&self, program: &Path) -> bool {
        let asks = |file: PathBuf| node::is_stub(&file) || node::is_preloaded(&self.root, &file);
        Shim::at(program).is_some()
            || (self.is_installed() && is_wrapper(program))
            || fs::canonicalize(program).is_ok_and(asks)
    }

    pub fn is_installed(&self) -> bool {
        self.root == Path::new(GATE)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn policy(&self) -> Result<Policy, Error> {
        Ok(self.load_policy()?.0)
    }

    fn load_policy(&self) -> Result<(Policy, String), Error> {
        let file = self.root.join(POLICY);
        load_policy(&fs::read_link(&file).unwrap_or(file))
    }

    /// The program's shim, or `None` if it is not installed.
    pub fn shim(&self, program: Program) -> Option<Shim> {
        let own = self.root.join(BIN).join(program.name());
        iter::once(own)
            .chain(on_path(program.name()))
            .find_map(|path| Shim::at(&path))
    }

    /// The variables that put a command behind this gate.
    fn environment(&self, command: &OsStr) -> Result<Vec<(&'static str, OsString)>, Error> {
        let bin = self.root.join(BIN);
        if !bin.exists() {
            // An installed gate stands in the tools' own places.
            return Ok(Vec::new());
        }
        let mut folders = env::split_paths(&search_path())
            .filter(|directory| *directory != bin)
            .collect::<Vec<_>>();
        // Copilot would put this folder ahead of the gate if the PATH lacked it.
        let local = PathBuf::from("/usr/local/bin");
        let copilot = Agent::Copilot.name();
        let may_run_copilot =
            || Path::new(command).ends_with(copilot) || !on_path(copilot).is_empty();
        if !folders.contains(&local) && may_run_copilot() {
            folders.push(local);
        }
        folders.insert(0, bin.clone());
        let path = env::join_paths(&folders).map_err(|_| Error::Unfit {
            path: bin,
            why: "cannot be put on the PATH",
        })?;
        let mut environment = shells::variables(&self.root, &folders);
        environment.push(("PATH", path));
        Ok(environment)
    }
}

/// A policy that has passed every check, and its text. The file is read once, so it may be a pipe.
pub fn load_policy(file: &Path) -> Result<(Policy, String), Error> {
    let text = policy::read(file).map_err(GateError::Policy)?;
    Ok((parse_policy(file, &text)?, text))
}

/// A policy's text, under the machine's required policy. `file` is only named.
pub fn parse_policy(file: &Path, text: &str) -> Result<Policy, Error> {
    let policy = Policy::parse(file, text).and_then(Policy::with_required);
    let policy = policy.map_err(GateError::Policy)?;
    ai_sandbox_shims::validate(&policy).map_err(GateError::Policy)?;
    Ok(policy)
}

/// The policy that holds where none is given.
pub fn standard_policy() -> Result<Policy, Error> {
    parse_policy(Path::new(""), "")
}
