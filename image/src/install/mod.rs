//! Installs the gate in an image, by replacing each tool's files with shims.

mod dpkg;
mod files;
pub(crate) mod plan;
pub(crate) mod record;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ai_sandbox_codegen::agents::ConfigFile;
use ai_sandbox_shims::gate::{BINARY, POLICY, SCRIPT_ENDING, SLOTS};
use ai_sandbox_support::message::word;
use rustix::fs::Mode;

use self::files::Access;
use self::plan::is_ungated;
use self::record::{GatedTool, Kept, Record, Role, WrittenFile, slot};
use ai_sandbox_support::At;

use crate::error::Error;
use crate::layout::{GATE, add_mirror, add_shim};
use crate::tools::ExecPath;
use crate::{node, own_binary};

pub use self::plan::Plan;
pub const POLICY_FILE: &str = "/etc/ai-sandbox/policy.toml";
const COMMAND: &str = "/usr/local/bin/ai-sandbox";

impl Plan {
    /// Carries out the plan. Each tool works at every moment: its real program gets a second name, then its shim is made
    /// ready, and only then is its place swapped.
    pub fn apply(mut self) -> Result<(), Error> {
        require_root()?;
        rustix::process::umask(Mode::from_raw_mode(0o022));
        let gate = Path::new(GATE);
        fs::create_dir_all(gate).at("create", gate)?;
        // First, while the stored record still knows what these files were.
        self.dropped
            .iter()
            .try_for_each(|file| revert(file).map(drop))?;
        self.record.store()?;
        fs::create_dir_all(gate.join(SLOTS)).at("create", gate)?;
        let record = &self.record;

        let binary = own_binary()?;
        files::write(
            &gate.join(BINARY),
            &fs::read(&binary).at("read", &binary)?,
            Access::root(0o755),
        )?;
        node::add_to(gate)?;
        if !files::exists(COMMAND.as_ref()) {
            make_parent(COMMAND.as_ref())?;
            files::point(COMMAND.as_ref(), &gate.join(BINARY))?;
        }
        record
            .files
            .iter()
            .filter(|file| needs_writing(file) || file.role() == Role::Policy)
            .try_for_each(|file| write(file, record))?;
        files::point(&gate.join(POLICY), POLICY_FILE.as_ref())?;

        for (place, _) in record.places() {
            if let Kept::At(kept) = &place.kept
                && is_ungated(&place.path)
            {
                make_parent(kept)?;
                files::hard_link(&place.path, kept)?;
            }
        }
        record
            .tools
            .iter()
            .enumerate()
            .try_for_each(|(number, tool)| build_slot(&slot(number), tool))?;
        for (place, shim) in record.places() {
            let kept = place.kept.path();
            if place.diverted {
                dpkg::add(&place.path, kept)?;
            }
            match Access::of(kept) {
                // The tool has been removed. A shim in its place would only pretend that it is there.
                None if !is_ungated(&place.path) => files::remove(&place.path)?,
                None => {}
                Some(access) if node::is_script(&place.path) => {
                    files::write(
                        &place.path,
                        node::stub(gate, &shim, kept).as_bytes(),
                        access,
                    )?;
                }
                Some(_) => {
                    let script =
                        Some(shim.with_extension(SCRIPT_ENDING)).filter(|script| script.is_file());
                    files::point(&place.path, &script.unwrap_or(shim))?;
                }
            }
        }
        Ok(())
    }
}

/// Puts everything back, and returns a line for each file that is kept because someone has changed it.
pub fn uninstall() -> Result<Vec<String>, Error> {
    require_root()?;
    let Some(record) = Record::load()? else {
        // An install that was cut short before it had a record has made only this folder.
        files::remove(&files::draft(&Record::path()))?;
        return fs::remove_dir(GATE)
            .map(|()| Vec::new())
            .map_err(|_| Error::NotInstalled);
    };
    for (place, _) in record.places() {
        let kept = place.kept.path();
        if place.diverted {
            dpkg::remove(&place.path, kept)?;
        }
        match (is_ungated(&place.path), files::exists(kept)) {
            (false, true) => files::hard_link(kept, &place.path)?,
            (false, false) => files::remove(&place.path)?,
            (true, _) => {}
        }
    }
    for (place, _) in record.places() {
        files::remove(place.kept.path())?;
        files::remove(&files::draft(place.kept.path()))?;
    }
    dpkg::restore(&record.dpkg)?;
    let notes = record
        .files
        .iter()
        .filter_map(|file| revert(file).transpose())
        .collect::<Result<_, _>>()?;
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

fn require_root() -> Result<(), Error> {
    if rustix::process::geteuid().is_root() {
        Ok(())
    } else {
        Err(Error::NotRoot)
    }
}

fn make_parent(path: &Path) -> Result<(), Error> {
    path.parent().map_or(Ok(()), |folder| {
        Ok(fs::create_dir_all(folder).at("create", folder)?)
    })
}

fn needs_writing(file: &WrittenFile) -> bool {
    match file.role() {
        // It is only ever created.
        Role::Log => !files::exists(&file.path),
        Role::Policy | Role::AgentConfig => !files::holds(&file.path, file.text.as_bytes()),
    }
}

fn write(file: &WrittenFile, record: &Record) -> Result<(), Error> {
    make_parent(&file.path)?;
    if file.role() == Role::Log {
        // Whoever runs a shim writes the log, and moves it aside when it is full.
        if let Some(folder) = file
            .path
            .parent()
            .filter(|folder| record.created.iter().any(|created| created == folder))
        {
            fs::set_permissions(folder, Permissions::from_mode(0o1777)).at("open up", folder)?;
        }
        return files::write(&file.path, b"", Access::root(0o666));
    }
    let theirs = Access::of(&file.path).filter(|_| file.role() != Role::Policy);
    files::write(
        &target(&file.path),
        file.text.as_bytes(),
        theirs.unwrap_or(Access::root(0o644)),
    )
}

/// Undoes the write of a file. Returns a line for the user if the file has to stay.
fn revert(file: &WrittenFile) -> Result<Option<String>, Error> {
    let path = target(&file.path);
    files::remove(&files::draft(&path))?;
    let original = file.original.as_ref();
    let is_undone = original.is_some_and(|original| files::holds(&path, original.text.as_bytes()));
    let is_as_written = files::holds(&path, file.text.as_bytes());
    if !path.exists() || (is_undone && !is_as_written) {
        return Ok(None);
    }
    if !is_as_written {
        let Some(config) = ConfigFile::at(&file.path) else {
            return Ok(Some(format!(
                "kept {}, which has changed since the install",
                word(&path)
            )));
        };
        if let Some(theirs) = config.without_ours(&files::read(&path)?.unwrap_or_default())? {
            let access = Access::of(&path).unwrap_or(Access::root(0o644));
            return files::write(&path, theirs.as_bytes(), access).map(|()| None);
        }
    }
    match original {
        Some(original) => files::write(&path, original.text.as_bytes(), original.access)?,
        None => files::remove(&path)?,
    }
    Ok(None)
}

/// The file to write for `path`. Links are followed, so that a config that is a link stays one.
fn target(path: &Path) -> std::path::PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// Builds a tool's slot from scratch, which also brings its exec-path mirror up to date after an upgrade.
fn build_slot(slot: &Path, tool: &GatedTool) -> Result<(), Error> {
    let draft = files::draft(slot);
    let _ = fs::remove_dir_all(&draft);
    let real = tool.real(&tool.main);
    add_shim(&draft, tool.name.as_ref(), std::slice::from_ref(&real))?;
    node::add_shim_script(&draft.join(&tool.name), &real, GATE.as_ref())?;
    if let Some(directory) = &tool.exec_path {
        add_mirror(&draft, &real, &ExecPath::list(directory.clone())?, |name| {
            tool.real(&directory.join(name))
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
        if !files::exists(&from.join(old.file_name())) {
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
