//! Writes the slots of a gate directory, in the format that `ai_sandbox_shims::gate` describes.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ai_sandbox_shims::gate::{CORE_GIT, SHIM_TARGET, write_record};
use ai_sandbox_shims::{DashedForm, PUSH_HELPER, dashed_form};
use ai_sandbox_support::At;

use crate::error::Error;
use crate::tools::ExecPath;

/// The directory of the gate that `install` makes.
pub(crate) const GATE: &str = "/usr/local/lib/ai-sandbox";

pub(crate) fn link(target: impl AsRef<Path>, path: &Path) -> Result<(), Error> {
    Ok(symlink(target, path).at("create", path)?)
}

/// Adds a shim that stands for the first of `programs`.
pub(crate) fn add_shim(slot: &Path, name: &OsStr, programs: &[PathBuf]) -> Result<(), Error> {
    fs::create_dir_all(slot).at("create", slot)?;
    write_record(slot, name, programs).at("write in", slot)?;
    link(SHIM_TARGET, &slot.join(name))
}

/// Makes the slot of `git` an exec-path in which every way to start git leads to the shim.
/// `real` says where the real program of each entry is.
pub(crate) fn add_mirror(
    slot: &Path,
    git: &Path,
    exec_path: &ExecPath,
    real: impl Fn(&OsStr) -> PathBuf,
) -> Result<(), Error> {
    let has_own_git = exec_path.entries.iter().any(|entry| entry == "git");
    let core = if has_own_git {
        real("git".as_ref())
    } else {
        git.to_owned()
    };
    write_record(slot, CORE_GIT.as_ref(), &[core]).at("write in", slot)?;
    link(SHIM_TARGET, &slot.join(PUSH_HELPER))?;
    for name in exec_path.entries.iter().filter(|entry| *entry != "git") {
        match dashed_form(name) {
            DashedForm::Builtin => link("git", &slot.join(name))?,
            DashedForm::Guarded => add_shim(slot, name, &[real(name)])?,
            DashedForm::Other => link(real(name), &slot.join(name))?,
        }
    }
    Ok(())
}
