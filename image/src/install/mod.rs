//! Installs the gate in an image, by replacing each tool's files with shims.

mod dpkg;
mod layer;
pub(crate) mod plan;
pub(crate) mod record;

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_codegen::agents::ConfigFile;
use ai_sandbox_shims::gate::{BINARY, POLICY, SCRIPT_ENDING, SLOTS};
use ai_sandbox_support::files::{self, Access};
use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, PathError};
use rustix::fs::Mode;

pub use self::layer::Layer;
pub use self::plan::Plan;
use self::plan::is_ungated;
use self::record::{GatedTool, Kept, Place, Record, Role, WrittenFile, slot};
use crate::error::Error;
use crate::layout::{GATE, add_mirror, add_shim};
use crate::tools::ExecPath;
use crate::{node, own_binary};
pub const POLICY_FILE: &str = "/etc/ai-sandbox/policy.toml";
const COMMAND: &str = "/usr/local/bin/ai-sandbox";

impl Plan {
    /// Carries out the plan. Each tool works at every moment: its real program gets a second name, then its shim is made
    /// ready, and only then is its place swapped.
    pub fn apply(self) -> Result<(), Error> {
        require_root()?;
        rustix::process::umask(Mode::from_raw_mode(0o022));
        let (gate, record) = (Path::new(GATE), &self.record);
        fs::create_dir_all(gate).at("create", gate)?;
        // This comes first, while the stored record still knows what these files were.
        for file in &self.dropped {
            revert(file)?;
        }
        Record::file().store(record)?;
        remove_leftovers(record)?;
        fs::create_dir_all(gate.join(SLOTS)).at("create", gate)?;

        let binary = own_binary()?;
        let contents = fs::read(&binary).at("read", &binary)?;
        update(&gate.join(BINARY), contents, Access::root(0o755))?;
        node::add_to(gate)?;
        if !exists(COMMAND.as_ref()) {
            make_parent(COMMAND.as_ref())?;
            point(COMMAND.as_ref(), &gate.join(BINARY))?;
        }
        for file in &record.files {
            if needs_writing(file) || file.role() == Role::Policy {
                write(file, record)?;
            }
        }
        point(&gate.join(POLICY), POLICY_FILE.as_ref())?;

        for (place, _) in record.places() {
            if let Kept::At(kept) = &place.kept
                && is_ungated(&place.path)
            {
                make_parent(kept)?;
                files::replace_with_hard_link(kept, &place.path)?;
            }
        }
        for (number, tool) in record.tools.iter().enumerate() {
            build_slot(&slot(number), tool)?;
        }
        for (place, shim) in record.places() {
            swap_in(place, &shim)?;
        }
        Ok(())
    }
}

/// Makes a place lead to its shim.
fn swap_in(place: &Place, shim: &Path) -> Result<(), Error> {
    let (path, kept) = (&place.path, place.kept.path());
    if place.diverted {
        dpkg::add(path, kept)?;
    }
    let script = shim.with_extension(SCRIPT_ENDING);
    match Access::of(kept) {
        // The tool has been removed. A shim in its place would only pretend that it is there.
        None if !is_ungated(path) => files::remove(path)?,
        None => {}
        Some(access) if node::is_script(path) => {
            update(path, node::stub(GATE.as_ref(), shim, kept), access)?;
        }
        Some(_) if script.is_file() => point(path, &script)?,
        Some(_) => point(path, shim)?,
    }
    Ok(())
}

/// Puts everything back, and returns a line for each file that is kept because someone has changed it.
pub fn uninstall() -> Result<Vec<String>, Error> {
    require_root()?;
    let Some(record) = Record::file().load()? else {
        // An install that was cut short before it had a record has made only this folder.
        files::remove_drafts(GATE.as_ref())?;
        fs::remove_dir(GATE).map_err(|_| Error::NotInstalled)?;
        return Ok(Vec::new());
    };
    remove_leftovers(&record)?;
    for (place, _) in record.places() {
        let kept = place.kept.path();
        if place.diverted {
            dpkg::remove(&place.path, kept)?;
        }
        match (is_ungated(&place.path), exists(kept)) {
            (false, true) => files::replace_with_hard_link(&place.path, kept)?,
            (false, false) => files::remove(&place.path)?,
            (true, _) => {}
        }
    }
    for (place, _) in record.places() {
        files::remove(place.kept.path())?;
    }
    dpkg::restore(&record.dpkg)?;
    let mut notes = Vec::new();
    for file in &record.files {
        notes.extend(revert(file)?);
    }
    fs::remove_dir_all(GATE).at("remove", GATE)?;
    for path in record.created.iter().rev() {
        // A folder that someone has put files in stays.
        let _ = if path.is_symlink() {
            fs::remove_file(path)
        } else {
            fs::remove_dir(path)
        };
    }
    Ok(notes)
}

/// Removes the drafts that an interrupted install or uninstall has left in any folder that it writes in.
fn remove_leftovers(record: &Record) -> Result<(), PathError> {
    let mut written = vec![PathBuf::from(COMMAND)];
    written.extend(record.files.iter().map(|file| target(&file.path)));
    for (place, _) in record.places() {
        written.extend([place.path.clone(), place.kept.path().to_owned()]);
    }
    let mut folders = BTreeSet::from([GATE, dpkg::FOLDER].map(Path::new));
    folders.extend(written.iter().filter_map(|path| path.parent()));
    folders.into_iter().try_for_each(files::remove_drafts)
}

fn require_root() -> Result<(), Error> {
    if !rustix::process::geteuid().is_root() {
        return Err(Error::NotRoot);
    }
    Ok(())
}

fn make_parent(path: &Path) -> Result<(), PathError> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).at("create", folder)
}

/// Whether anything is at `path`, even a link that leads nowhere.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn holds(path: &Path, contents: impl AsRef<[u8]>) -> bool {
    fs::read(path).is_ok_and(|present| present == contents.as_ref())
}

/// Replaces a file unless it is right already, since it may be mounted read-only, or be in an image's lower layer.
fn update(path: &Path, contents: impl AsRef<[u8]>, access: Access) -> Result<(), PathError> {
    if !path.is_symlink() && Access::of(path) == Some(access) && holds(path, &contents) {
        return Ok(());
    }
    files::replace_as(path, contents, access)
}

/// Like [`update`], for a symbolic link.
fn point(path: &Path, target: &Path) -> Result<(), PathError> {
    if fs::read_link(path).is_ok_and(|present| present == target) {
        return Ok(());
    }
    files::replace_with_symlink(path, target)
}

fn needs_writing(file: &WrittenFile) -> bool {
    match file.role() {
        // The log is only ever created.
        Role::Log => !exists(&file.path),
        Role::Policy | Role::AgentConfig => !holds(&file.path, &file.text),
    }
}

fn write(file: &WrittenFile, record: &Record) -> Result<(), PathError> {
    make_parent(&file.path)?;
    let access = match file.role() {
        Role::Policy => Access::root(0o644),
        Role::AgentConfig => Access::of(&file.path).unwrap_or(Access::root(0o644)),
        // Whoever runs a shim writes the log, and moves it aside when it is full.
        Role::Log => {
            if let Some(folder) = file.path.parent()
                && record.created.iter().any(|created| created == folder)
            {
                fs::set_permissions(folder, Permissions::from_mode(0o1777))
                    .at("open up", folder)?;
            }
            Access::root(0o666)
        }
    };
    update(&target(&file.path), &file.text, access)
}

/// Undoes the write of a file. Returns a line for the user if the file has to stay.
fn revert(file: &WrittenFile) -> Result<Option<String>, Error> {
    let path = target(&file.path);
    files::remove_drafts(path.parent().unwrap_or(&path))?;
    let original = file.original.as_ref();
    let is_undone = original.is_some_and(|original| holds(&path, &original.text));
    let is_as_written = holds(&path, &file.text);
    if !path.exists() || (is_undone && !is_as_written) {
        return Ok(None);
    }
    if !is_as_written {
        let Some(config) = ConfigFile::at(&file.path) else {
            let note = format!("kept {}, which has changed since the install", word(&path));
            return Ok(Some(note));
        };
        if let Some(theirs) = config.without_ours(&files::read_text(&path)?.unwrap_or_default())? {
            let access = Access::of(&path).unwrap_or(Access::root(0o644));
            update(&path, theirs, access)?;
            return Ok(None);
        }
    }
    match original {
        Some(original) => update(&path, &original.text, original.access)?,
        None => files::remove(&path)?,
    }
    Ok(None)
}

/// The file to write for `path`. Links are followed, so that a config that is a link stays one.
fn target(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// Builds a tool's slot from scratch, which also brings its exec-path mirror up to date after an upgrade.
fn build_slot(slot: &Path, tool: &GatedTool) -> Result<(), Error> {
    let draft = slot.with_file_name(".draft");
    let _ = fs::remove_dir_all(&draft);
    let real = tool.real(&tool.main);
    add_shim(&draft, tool.name.as_ref(), std::slice::from_ref(&real))?;
    node::add_shim_script(&draft.join(&tool.name), &real, GATE.as_ref())?;
    if let Some(directory) = &tool.exec_path {
        add_mirror(&draft, &real, &ExecPath::list(directory.clone())?, |name| {
            let entry = directory.join(name);
            // Fedora's and Arch's is a link to the main git, which leads to the shim now.
            let is_taken_over = tool.places.iter().any(|place| place.path == entry);
            match name == "git" && entry.is_symlink() && !is_taken_over {
                true => real.clone(),
                false => tool.real(&entry),
            }
        })?;
    }
    // An overlay cannot swap a folder of a lower layer, so the entries are moved in one by one.
    merge(&draft, slot).at("update", slot)?;
    Ok(fs::remove_dir_all(&draft).at("remove", &draft)?)
}

fn merge(from: &Path, into: &Path) -> std::io::Result<()> {
    fs::create_dir_all(into)?;
    for old in fs::read_dir(into)? {
        let old = old?;
        if !exists(&from.join(old.file_name())) {
            fs::remove_file(old.path())?;
        }
    }
    for entry in fs::read_dir(from)?.collect::<Result<Vec<_>, _>>()? {
        let target = into.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            merge(&entry.path(), &target)?
        } else {
            fs::rename(entry.path(), target)?
        }
    }
    Ok(())
}
