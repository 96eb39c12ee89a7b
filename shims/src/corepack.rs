//! `corepack enable` and `disable` under `exec`.
//!
//! corepack puts its links beside the first `corepack` on the PATH, which would replace the gate's shims.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use ai_sandbox_denylist::Program;
use ai_sandbox_support::At;

use crate::gate::{BIN, GateError, Shim, spare_slot};
use crate::output::EXIT_BROKEN;

const OPTION: &str = "--install-directory";

pub(crate) fn changes_links(shim: &Shim, args: &[OsString]) -> bool {
    shim.program == Program::Corepack
        && matches!(args, [command, ..] if command == "enable" || command == "disable")
        && shim.gate().join(BIN).exists()
}

/// Runs it on the folder of the `real` corepack, and then gives each package manager that has appeared a shim.
pub(crate) fn run(shim: &Shim, real: &Path, args: &[OsString]) -> Result<u8, GateError> {
    let mut corepack = Command::new(real);
    corepack.args(args);
    let names_folder = |arg: &OsString| arg.as_encoded_bytes().starts_with(OPTION.as_bytes());
    if !args.iter().any(names_folder) {
        corepack.arg(OPTION).args(real.parent());
    }
    let status = corepack.status().at("run", real);
    let status = status.map_err(GateError::ToolGone)?;
    for name in Program::ALL.map(Program::name) {
        let link = shim.gate().join(BIN).join(name);
        let spare = spare_slot(shim.gate()).join(name);
        let is_installed = Shim::at(&spare).is_some_and(|spare| spare.real_programs().is_ok());
        let changed = match fs::read_link(&link) {
            Err(_) if is_installed => symlink(&spare, &link),
            Ok(target) if target == spare && !is_installed => fs::remove_file(&link),
            _ => Ok(()),
        };
        changed.at("change", link)?;
    }
    Ok(status.code().map_or(EXIT_BROKEN, |code| code as u8))
}
