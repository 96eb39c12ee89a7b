//! Keeps the gate of `exec` first on the PATH of bash and zsh, whose start-up files may put something else there.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_shims::gate::{BIN, BINARY};
use ai_sandbox_support::{At, PathError};

/// In a gate: the script that bash reads, and the folder in which zsh looks for its start-up files.
const BASH_ENV: &str = "bash_env";
const ZDOTDIR: &str = "zsh";
const ZSH_FILES: [&str; 5] = [".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"];
/// The variable with the start of the PATH that the scripts restore: the `bin` of each gate in force, the newest first.
const GATES_PATH: &str = "AI_SANDBOX_PATH";

/// Writes the scripts into a new gate.
pub(crate) fn add_to(gate: &Path) -> Result<(), PathError> {
    let zsh = gate.join(ZDOTDIR);
    fs::create_dir(&zsh).at("create", &zsh)?;
    for (file, text) in scripts(gate) {
        fs::write(&file, text).at("write", &file)?;
    }
    Ok(())
}

pub(crate) fn are_in(gate: &Path) -> bool {
    scripts(gate).all(|(file, _)| file.is_file())
}

/// The variables that make the shells read the scripts. `path` is the new PATH, which starts with the gate.
pub(crate) fn variables(gate: &Path, path: &[PathBuf]) -> Vec<(&'static str, OsString)> {
    let gates = path
        .iter()
        .filter(|folder| folder.ends_with(BIN) && is_in_a_gate(folder));
    let mut variables = vec![(GATES_PATH, env::join_paths(gates).unwrap_or_default())];
    for (variable, ours, kept_as) in [
        ("BASH_ENV", BASH_ENV, "AI_SANDBOX_BASH_ENV"),
        ("ZDOTDIR", ZDOTDIR, "AI_SANDBOX_ZDOTDIR"),
    ] {
        // Our scripts read the user's first. Behind another gate, the user's is noted already.
        if let Some(theirs) = env::var_os(variable)
            && !is_in_a_gate(theirs.as_ref())
        {
            variables.push((kept_as, theirs));
        }
        variables.push((variable, gate.join(ours).into()));
    }
    variables
}

/// Whether a file or folder is one of those at the top of a gate of `exec`.
fn is_in_a_gate(path: &Path) -> bool {
    [BINARY, BASH_ENV]
        .iter()
        .all(|name| path.with_file_name(name).is_file())
}

fn scripts(gate: &Path) -> impl Iterator<Item = (PathBuf, &'static str)> {
    let bash = (gate.join(BASH_ENV), include_str!("../bash_env"));
    let zsh = ZSH_FILES.map(|name| {
        (
            gate.join(ZDOTDIR).join(name),
            include_str!("../startup.zsh"),
        )
    });
    [bash].into_iter().chain(zsh)
}
