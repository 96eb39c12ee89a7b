//! Builds the gate of `exec` in a private folder, or finds the one that an earlier command has built.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ai_sandbox_denylist::Program;
use ai_sandbox_shims::gate::{BIN, BINARY, POLICY, SLOTS, SWITCHES, Shim};
use ai_sandbox_support::host::{folder, is_executable};
use ai_sandbox_support::{At, files};

use crate::error::Error;
use crate::layout::{add_mirror, add_shim, link};
use crate::tools::RealTool;
use crate::{Stamp, node, own_binary, shells, stamp, unused};

/// All that a gate is made from.
#[derive(Hash)]
pub(crate) struct Recipe {
    binary: PathBuf,
    binary_stamp: Option<Stamp>,
    policy: String,
    switches: Vec<u8>,
    tools: Vec<RealTool>,
}

/// The folders that could hold gates, best first. A command whose gate is deleted would find the real tools.
pub(crate) fn places() -> Vec<PathBuf> {
    let in_home = |below| Some(folder("HOME").filter(|home| home.is_dir())?.join(below));
    // Agents clear caches to free space.
    let state = folder("XDG_STATE_HOME").or_else(|| in_home(".local/state"));
    let cache = folder("XDG_CACHE_HOME").or_else(|| in_home(".cache"));
    let bases = [state, cache].into_iter().flatten();
    let mut places = Vec::from_iter(bases.map(|base| base.join("ai-sandbox")));
    let shared = folder("TMPDIR")
        .into_iter()
        .chain(["/tmp", "/var/tmp"].map(PathBuf::from));
    let user = rustix::process::geteuid().as_raw();
    places.extend(shared.map(|base| base.join(format!("ai-sandbox-{user}"))));
    // A gate may hold a copy of the binary, which should not take the room that checkpoints need.
    let binary = own_binary().ok().and_then(|path| path.metadata().ok());
    let size = binary.map_or(0, |binary| binary.len());
    places.sort_by_cached_key(|place| files::free_room(place).is_some_and(|free| free < 2 * size));
    places.splice(..0, folder("AI_SANDBOX_GATES"));
    // A logout empties these, while a command under tmux or nohup goes on.
    for emptied in folder("XDG_RUNTIME_DIR")
        .into_iter()
        .chain(["/run/user", "/dev/shm"].map(PathBuf::from))
    {
        places.retain(|place| !place.starts_with(&emptied));
    }
    places
}

impl Recipe {
    pub fn new(policy: String, switches: Vec<u8>, programs: Vec<Program>) -> Result<Self, Error> {
        let binary = own_binary()?;
        let tools = programs
            .into_iter()
            .filter_map(|program| RealTool::find(program).transpose());
        let binary_stamp = stamp(&binary);
        Ok(Self {
            binary,
            binary_stamp,
            policy,
            switches,
            tools: tools.collect::<Result<_, _>>()?,
        })
    }

    /// Finds or builds the gate. It is named by a hash of its inputs, so a new tool, policy or binary gets a new one,
    /// and commands that run behind the old one keep it.
    pub fn provide(&self, place: &Path) -> Result<PathBuf, Error> {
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
        Ok(root)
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
            && root.join(SWITCHES).is_file()
            && shells::are_in(root)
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
        files::replace(&draft.join(SWITCHES), &self.switches, 0o444)?;
        shells::add_to(draft)?;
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
