//! What an install would change on this machine, as a folder that a native sandbox lays over the machine's own.

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_codegen::agents::ConfigFile;
use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_shims::gate::{BINARY, POLICY, SCRIPT_ENDING};
use ai_sandbox_support::{At, Lock, Sharing, StateFile, Versioned, Wait, files};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::plan::{Plan, is_ungated};
use super::record::{Kept, Record, slot};
use super::{COMMAND, POLICY_FILE, build_slot, make_parent};
use crate::error::Error;
use crate::layout::{GATE, link};
use crate::{discover, node, own_binary, stamp, unused};

/// The folders beside a `bin` in which a git may have its exec-path.
const EXEC_PATHS: [&str; 2] = ["lib/git-core", "libexec/git-core"];

/// A layer that is in use. It is not removed until this is dropped.
pub struct Layer {
    /// The folder that stands for `/`.
    pub root: PathBuf,
    /// Each program that the layer lacks, with the path at which it has to be mounted. These are the real tools.
    pub programs: Vec<(PathBuf, PathBuf)>,
    _lock: Option<Lock>,
}

#[derive(Deserialize, Serialize)]
struct Manifest {
    programs: Vec<(PathBuf, PathBuf)>,
}

impl Versioned for Manifest {
    const VERSION: u32 = 1;
}

impl Layer {
    /// Finds or builds, in `place`, the layer that gates the `tools` and has the agents' configs for a policy.
    /// It is named by a hash of its inputs, so a new tool, policy or binary gets a new one.
    pub fn provide(
        place: &Path,
        tools: &[PathBuf],
        policy: &Policy,
        policy_text: &str,
    ) -> Result<Self, Error> {
        let binary = own_binary()?;
        let mut inputs = vec![
            binary.clone(),
            Record::file().path().to_owned(),
            ai_sandbox_denylist::policy::REQUIRED_FILE.into(),
        ];
        inputs.extend(ConfigFile::all().map(|config| config.path.into()));
        inputs.extend(tools.iter().flat_map(|tool| exec_paths(tool)));
        let mut hasher = DefaultHasher::new();
        policy_text.hash(&mut hasher);
        for path in inputs.iter().chain(tools) {
            if let Some(stamp) = stamp(path) {
                (path, stamp).hash(&mut hasher);
            }
        }
        let folder = place.join(format!("gate-{:016x}", hasher.finish()));
        let manifest = |folder: &Path| StateFile::<Manifest>::new(folder.join("layer.json"));
        if !folder.exists() {
            files::create_private_folder(place)?;
            let mut draft = tempfile::Builder::new();
            let draft = draft
                .prefix("draft-")
                .tempdir_in(place)
                .at("write in", place)?;
            let found = discover::among(tools.iter().flat_map(|tool| with_relatives(tool)));
            let plan = Plan::of(found, policy, Some(&Agent::ALL))?;
            let programs = build(&draft.path().join("root"), plan.record)?;
            manifest(draft.path()).store(&Manifest { programs })?;
            // If a concurrent first run came first, its layer is as good.
            let _ = fs::rename(draft.path(), &folder);
            let _ = unused::remove_in(place);
        }
        let lock = Lock::acquire(&folder, Sharing::Shared, Wait::Forever)?;
        unused::note_use(&folder);
        let Some(Manifest { mut programs }) = manifest(&folder).load()? else {
            let why = "is damaged; delete it, and it is made again";
            return Err(Error::Unfit { path: folder, why });
        };
        programs.push((binary, Path::new(GATE).join(BINARY)));
        Ok(Self {
            root: folder.join("root"),
            programs,
            _lock: lock,
        })
    }
}

/// The folders that may be a tool's exec-path, if it is a git.
fn exec_paths(tool: &Path) -> Vec<PathBuf> {
    match tool.ancestors().nth(2) {
        Some(prefix) if tool.ends_with("git") => EXEC_PATHS.map(|below| prefix.join(below)).into(),
        _ => Vec::new(),
    }
}

/// A tool, and the other ways to start one that it comes with: git's second copy, or a Node package's other scripts.
fn with_relatives(tool: &Path) -> Vec<PathBuf> {
    let (real, mut paths) = (
        fs::canonicalize(tool).unwrap_or_default(),
        vec![tool.to_owned()],
    );
    paths.extend(exec_paths(&real).iter().map(|folder| folder.join("git")));
    if node::is_script(&real) {
        let siblings = fs::read_dir(real.with_file_name("")).into_iter().flatten();
        paths.extend(siblings.flatten().map(|entry| entry.path()));
    }
    paths
}

/// Writes below `root` what the record describes, and returns the programs that are left to mount.
fn build(root: &Path, mut record: Record) -> Result<Vec<(PathBuf, PathBuf)>, Error> {
    let at = |path: &Path| -> Result<PathBuf, Error> {
        let own = root.join(path.strip_prefix("/").unwrap_or(path));
        make_parent(&own)?;
        Ok(own)
    };
    let write =
        |path: &Path, text: &str, mode| Ok::<_, Error>(files::replace(&at(path)?, text, mode)?);
    let (gate, mut programs) = (Path::new(GATE), Vec::new());
    link(POLICY_FILE, &at(&gate.join(POLICY))?)?;
    link(gate.join(BINARY), &at(COMMAND.as_ref())?)?;
    node::add_to(&at(gate)?)?;
    for file in &mut record.files {
        // Nothing is uninstalled here, and the original may be for root alone.
        file.original = None;
        write(&file.path, &file.text, 0o644)?;
    }
    for (number, tool) in record.tools.iter().enumerate() {
        build_slot(&at(&slot(number))?, tool)?;
    }
    for (place, shim) in record.places().filter(|(place, _)| is_ungated(&place.path)) {
        let script = shim.with_extension(SCRIPT_ENDING);
        if node::is_script(&place.path) {
            write(
                &place.path,
                &node::stub(gate, &shim, place.kept.path()),
                0o755,
            )?;
        } else if at(&script)?.is_file() {
            link(script, &at(&place.path)?)?;
        } else {
            link(shim, &at(&place.path)?)?;
        }
        match (&place.kept, fs::read_link(&place.path)) {
            (Kept::SameAs(_), _) => {}
            (Kept::At(kept), Ok(target)) => link(target, &at(kept)?)?,
            (Kept::At(kept), Err(_)) => programs.push((place.path.clone(), kept.clone())),
        }
    }
    StateFile::new(at(Record::file().path())?).store(&record)?;
    open_to_all(root)?;
    Ok(programs)
}

/// Lets any user read all below `root`, whatever the umask was. Under root, the agent is another user.
fn open_to_all(root: &Path) -> Result<(), Error> {
    for entry in WalkDir::new(root) {
        let entry = entry.at("read", root)?;
        let mode = entry
            .metadata()
            .at("read", entry.path())?
            .permissions()
            .mode();
        let added = if entry.file_type().is_dir() {
            0o555
        } else {
            0o444
        };
        if mode & added != added {
            fs::set_permissions(entry.path(), Permissions::from_mode(mode | added))
                .at("open up", entry.path())?;
        }
    }
    Ok(())
}
