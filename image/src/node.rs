//! Gates package managers that are Node scripts, which tools also start as `node SCRIPT`.
//!
//! In each form the shim only gives its verdict. The tool then runs in the same node, with its options and signals.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_shims::gate::{BINARY, SCRIPT_ENDING, SHIM_TARGET, spare_slot};
use ai_sandbox_support::host::folder;
use ai_sandbox_support::{At, files};
use serde_json::json;

use crate::error::Error;

pub(crate) const OPTIONS: &str = "NODE_OPTIONS";
const LIBRARY: &str = "node.cjs";
const PRELOAD: &str = "preload.cjs";
const STUB_START: &str = "#!/usr/bin/env node\n// Put here by `ai-sandbox install`.";
/// The longest `#!` line that older kernels read, in bytes.
const MAX_FIRST_LINE: usize = 127;

pub(crate) fn is_script(file: &Path) -> bool {
    file.extension()
        .is_some_and(|ending| ["js", "cjs", "mjs"].iter().any(|known| ending == *known))
}

pub(crate) fn leads_to_script(path: &Path) -> bool {
    fs::canonicalize(path).is_ok_and(|file| is_script(&file))
}

/// The program that a canonical path is the entry script of, going by its name as the preload does.
pub(crate) fn program_of(file: &Path) -> Option<Program> {
    let folder = file.parent()?;
    if !is_script(file) || !(folder.ends_with("bin") || folder.ends_with("dist")) {
        return None;
    }
    let name = file.file_stem()?.to_str()?.trim_end_matches("-cli");
    let tools = [Tool::Npm, Tool::Pnpm, Tool::Yarn, Tool::Corepack];
    Program::named(name.as_ref()).filter(|program| tools.contains(&program.tool()))
}

/// Adds to a gate the scripts that the others load, and the spare shims.
pub(crate) fn add_to(gate: &Path) -> Result<(), Error> {
    files::replace(&gate.join(LIBRARY), include_str!("../node/node.cjs"), 0o444)?;
    let preload = include_str!("../node/preload.cjs");
    files::replace(&gate.join(PRELOAD), preload, 0o444)?;
    let slot = spare_slot(gate);
    fs::create_dir_all(&slot).at("create", &slot)?;
    for program in Program::ALL {
        let shim = slot.join(program.name());
        if program.tool().manages_packages() && !shim.is_symlink() {
            symlink(SHIM_TARGET, &shim).at("create", &shim)?;
        }
    }
    Ok(())
}

pub(crate) fn is_in(gate: &Path) -> bool {
    gate.join(LIBRARY).is_file() && gate.join(PRELOAD).is_file()
}

/// Adds a form of `shim` that `node $(which npm)` can run, if `real` is a Node script. Run by itself, it starts the binary
/// of `gate` and no node. Returns the name of the file that links should lead to.
pub(crate) fn add_shim_script(shim: &Path, real: &Path, gate: &Path) -> Result<OsString, Error> {
    let mut file = shim.to_owned();
    if let Some(binary) = gate.join(BINARY).to_str()
        && "#!".len() + binary.len() <= MAX_FIRST_LINE
        && !binary.contains(char::is_whitespace)
        && (is_script(real) || leads_to_script(real))
    {
        file.set_extension(SCRIPT_ENDING);
        let ask = format!(
            r#"require("../../{LIBRARY}").ask(__filename.slice(0, -".{SCRIPT_ENDING}".length))"#
        );
        let text = format!("#!{binary}\nrequire(\"module\").runMain({ask});\n");
        files::replace(&file, text, 0o555)?;
    }
    Ok(file.file_name().unwrap_or_default().to_owned())
}

/// What `install` puts in place of a tool's own entry script, which it keeps at `real`.
pub(crate) fn stub(gate: &Path, shim: &Path, real: &Path) -> String {
    let is_module = real.extension() == Some("mjs".as_ref());
    let [library, shim, real] =
        [&gate.join(LIBRARY), shim, real].map(|path| json!(path.to_string_lossy()));
    if is_module {
        return format!(
            "{STUB_START}\n(await import({library})).ask({shim});\nawait import({real});\n"
        );
    }
    // One entry script may load another, as pnpx does pnpm, and has then been judged already.
    format!(
        "{STUB_START}\nif (!module.parent?.filename?.includes(\"/.ai-sandbox.\")) require({library}).ask({shim});\nrequire({real});\n"
    )
}

pub(crate) fn is_stub(file: &Path) -> bool {
    is_script(file) && fs::read_to_string(file).is_ok_and(|text| text.starts_with(STUB_START))
}

/// `NODE_OPTIONS` with the preload added, if a version manager could put another npm ahead of the gate.
pub(crate) fn options_with_preload(gate: &Path, present: Option<OsString>) -> Option<OsString> {
    let in_home = |below: &&str| folder("HOME").is_some_and(|home| home.join(below).is_dir());
    let variables = ["NVM_DIR", "FNM_DIR", "VOLTA_HOME"];
    let folders = [".nvm", ".config/nvm", ".fnm", ".local/share/fnm", ".volta"];
    let is_set = |name: &&str| env::var_os(name).is_some();
    let has_manager = variables.iter().any(is_set) || folders.iter().any(in_home);
    let (option, present) = (preload_option(gate), present.unwrap_or_default());
    if !has_manager || !is_in(gate) || present.to_string_lossy().contains(&option) {
        return None;
    }
    let mut options = OsString::from(format!("{option} "));
    options.push(present);
    Some(options)
}

/// Whether the preload of `gate` would judge this canonical path.
pub(crate) fn is_preloaded(gate: &Path, file: &Path) -> bool {
    program_of(file).is_some()
        && env::var(OPTIONS).is_ok_and(|options| options.contains(&preload_option(gate)))
}

fn preload_option(gate: &Path) -> String {
    format!("--require={}", json!(gate.join(PRELOAD).to_string_lossy()))
}
