//! A gate in a private directory, put first on the PATH of one command. It needs no root.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io, iter};

use ai_sandbox_denylist::policy::{self, Policy};
use ai_sandbox_denylist::{Agent, Program};
use ai_sandbox_shims::gate::{BIN, BINARY, GateError, POLICY, SLOTS, Shim};
use ai_sandbox_support::host::{folder, is_executable};
use ai_sandbox_support::{At, files};

use crate::error::Error;
use crate::layout::{GATE, add_mirror, add_shim, link};
use crate::tools::{RealTool, is_wrapper, on_path, search_path, shim_on_path};
use crate::{node, own_binary, unused};

const BASH_ENV: &str = "bash_env";
/// Where the user's own `BASH_ENV` is kept, for ours to read first.
const CHAINED_BASH_ENV: &str = "AI_SANDBOX_BASH_ENV";

/// A gate that is ready for use.
#[derive(Debug)]
pub struct Gate {
    root: PathBuf,
}

/// All that a gate is made from.
#[derive(Hash)]
struct Recipe {
    binary: PathBuf,
    /// The binary's inode, size and time, which tell one build from the next.
    binary_stamp: (u64, u64, i64, i64),
    policy: String,
    tools: Vec<RealTool>,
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
        if let Some(gate) = Self::in_force() {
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
        let recipe = Recipe::new(policy.map(|(_, text)| text).unwrap_or_default(), programs)?;
        let mut tried = Vec::new();
        for place in places {
            match recipe.provide(&place) {
                Ok(gate) => return Ok(gate),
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
        let (bin, script) = (self.root.join(BIN), self.root.join(BASH_ENV));
        if !bin.exists() {
            // An installed gate stands in the tools' own places.
            return Ok(Vec::new());
        }
        let mut others = env::split_paths(&search_path())
            .filter(|directory| *directory != bin)
            .collect::<Vec<_>>();
        // Copilot would put this folder ahead of the gate if the PATH lacked it.
        let local = PathBuf::from("/usr/local/bin");
        let copilot = Agent::Copilot.name();
        let may_run_copilot =
            || Path::new(command).ends_with(copilot) || !on_path(copilot).is_empty();
        if !others.contains(&local) && may_run_copilot() {
            others.push(local);
        }
        let path = env::join_paths(iter::once(&bin).chain(&others));
        let path = path.map_err(|_| Error::Unfit {
            path: bin.clone(),
            why: "cannot be put on the PATH",
        })?;
        let theirs = env::var_os("BASH_ENV").filter(|theirs| theirs != script.as_os_str());
        let mut environment = vec![("PATH", path), ("BASH_ENV", script.into())];
        environment.extend(theirs.map(|theirs| (CHAINED_BASH_ENV, theirs)));
        Ok(environment)
    }
}

/// A policy that has passed every check, and its text. The file is read once, so it may be a pipe.
pub fn load_policy(file: &Path) -> Result<(Policy, String), Error> {
    let text = policy::read(file).map_err(GateError::Policy)?;
    let policy = Policy::parse(file, &text).map_err(GateError::Policy)?;
    ai_sandbox_shims::validate(&policy).map_err(GateError::Policy)?;
    Ok((policy, text))
}

/// Directories that could hold gates, best first.
fn places() -> Vec<PathBuf> {
    let in_home = |below| Some(folder("HOME").filter(|home| home.is_dir())?.join(below));
    // Agents clear caches to free space, and a command whose gate is deleted would find the real tools.
    let state = folder("XDG_STATE_HOME").or_else(|| in_home(".local/state"));
    let cache = folder("XDG_CACHE_HOME").or_else(|| in_home(".cache"));
    let own = [folder("XDG_RUNTIME_DIR"), state, cache]
        .into_iter()
        .flatten()
        .map(|base| base.join("ai-sandbox"));
    let shared = folder("TMPDIR")
        .into_iter()
        .chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let user = rustix::process::geteuid().as_raw();
    own.chain(shared.map(|base| base.join(format!("ai-sandbox-{user}"))))
        .collect()
}

impl Recipe {
    fn new(policy: String, programs: Vec<Program>) -> Result<Self, Error> {
        let binary = own_binary()?;
        let file = fs::metadata(&binary).at("read", &binary)?;
        let tools = programs
            .into_iter()
            .filter_map(|program| RealTool::find(program).transpose());
        let binary_stamp = (file.ino(), file.len(), file.mtime(), file.mtime_nsec());
        Ok(Self {
            binary,
            binary_stamp,
            policy,
            tools: tools.collect::<Result<_, _>>()?,
        })
    }

    /// Finds or builds the gate. It is named by a hash of its inputs, so a new tool, policy or binary gets a new one,
    /// and commands that run behind the old one keep it.
    fn provide(&self, place: &Path) -> Result<Gate, Error> {
        claim(place)?;
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let root = place.join(format!("gate-{:016x}", hasher.finish()));
        if !self.is_intact(&root) {
            let draft = tempfile::Builder::new()
                .prefix("draft-")
                .tempdir_in(place)
                .at("write in", place)?;
            self.build(draft.path(), &root)?;
            // If a concurrent first run came first, its gate is as good. A damaged one is swapped out.
            if fs::rename(draft.path(), &root).is_err() && !self.is_intact(&root) {
                let (cwd, flags) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
                rustix::fs::renameat_with(cwd, draft.path(), cwd, &root, flags)
                    .at("replace", &root)?;
            }
            let _ = unused::remove_in(place);
        }
        unused::note_use(&root);
        Ok(Gate { root })
    }

    /// Checks that the shims can run. A shell skips a shim that it cannot run, and would go on to the real tool.
    fn is_intact(&self, root: &Path) -> bool {
        let works = |path: PathBuf| {
            is_executable(&path) && Shim::at(&path).is_some_and(|shim| shim.real_programs().is_ok())
        };
        let is_gated = |(slot, tool): (usize, &RealTool)| {
            let mirror = root.join(SLOTS).join(slot.to_string());
            let mut entries = tool
                .exec_path
                .iter()
                .flat_map(|exec_path| &exec_path.entries);
            works(root.join(BIN).join(tool.name))
                && entries.all(|entry| mirror.join(entry).is_symlink())
        };
        fs::read(root.join(POLICY)).is_ok_and(|policy| policy == self.policy.as_bytes())
            && root.join(BASH_ENV).is_file()
            && node::is_in(root)
            && self.tools.iter().enumerate().all(is_gated)
    }

    /// Fills `draft`, which is to become `root`.
    fn build(&self, draft: &Path, root: &Path) -> Result<(), Error> {
        let binary = draft.join(BINARY);
        fs::hard_link(&self.binary, &binary)
            .or_else(|_| fs::copy(&self.binary, &binary).map(drop))
            .at("create", &binary)?;
        if !is_executable(&binary) {
            return Err(Error::Unfit {
                path: root.parent().unwrap_or(root).to_owned(),
                why: "is on a noexec mount",
            });
        }
        files::replace(&draft.join(POLICY), &self.policy, 0o444)?;
        files::replace(&draft.join(BASH_ENV), include_str!("../bash_env"), 0o444)?;
        node::add_to(draft)?;
        fs::create_dir(draft.join(BIN)).at("write in", draft)?;
        // The messages name commands of ours, such as `ai-sandbox saved restore`.
        link(root.join(BINARY), &draft.join(BIN).join(BINARY))?;
        for (number, tool) in self.tools.iter().enumerate() {
            let slot = Path::new(SLOTS).join(number.to_string());
            add_shim(&draft.join(&slot), tool.name.as_ref(), &tool.programs)?;
            if let Some(exec_path) = &tool.exec_path {
                add_mirror(&draft.join(&slot), &tool.programs[0], exec_path, |name| {
                    exec_path.directory.join(name)
                })?;
            }
            let shim =
                node::add_shim_script(&draft.join(&slot).join(tool.name), &tool.programs[0], root)?;
            link(root.join(slot).join(shim), &draft.join(BIN).join(tool.name))?;
        }
        Ok(())
    }
}

/// Makes sure that `place` is a directory that no other user can change.
fn claim(place: &Path) -> Result<(), Error> {
    let unfit = |why| {
        Err(Error::Unfit {
            path: place.to_owned(),
            why,
        })
    };
    // PATH has no way to quote a colon, and bash expands BASH_ENV.
    if place
        .as_os_str()
        .as_bytes()
        .iter()
        .any(|byte| b":$`\\".contains(byte))
    {
        return unfit("has a character that PATH or BASH_ENV cannot hold");
    }
    match files::create_private_folder(place) {
        Err(error) if error.source.kind() != io::ErrorKind::AlreadyExists => {
            return Err(error.into());
        }
        _ => {}
    }
    let found = fs::symlink_metadata(place).at("read", place)?;
    if !found.is_dir()
        || found.uid() != rustix::process::geteuid().as_raw()
        || found.mode() & 0o022 != 0
    {
        return unfit("is not a directory that you alone can write");
    }
    Ok(())
}
