//! Fits a command's variables to the tools that the sandbox has.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_image::{on_path, stamp};
use ai_sandbox_support::host::{self, is_executable};

use crate::inside::INSTALLS;

/// The folders in which a system describes the terminals that it knows.
const TERMINFO: &[&str] = &[
    "/etc/terminfo",
    "/lib/terminfo",
    "/usr/lib/terminfo",
    "/usr/share/terminfo",
];
/// A terminal that every system knows, and that nearly every emulator can stand in for.
const KNOWN_TERMINAL: &str = "xterm-256color";
/// In the home: the version of the node that was last asked, since asking takes longer than all the rest of the start.
const NODE_VERSION: &str = ".cache/ai-sandbox/node-version";

/// The user's shell if the sandbox has it, and otherwise one that it has.
pub(super) fn shell() -> OsString {
    let mut shells = host::path("SHELL").into_iter().chain(["/bin/bash".into()]);
    let found = shells.find(|shell| is_executable(shell));
    found.unwrap_or("/bin/sh".into()).into()
}

pub(super) fn adapt(variables: &mut Variables) {
    if env::var("TERM").is_ok_and(|terminal| !is_known(&terminal)) {
        variables.insert("TERM".to_owned(), KNOWN_TERMINAL.to_owned());
    }
    if let (Ok(path), Some(home)) = (env::var("PATH"), host::folder("HOME"))
        && let installed = home.join(INSTALLS).join("bin")
        && env::var_os("GOBIN").is_some_and(|folder| folder == installed)
        && !env::split_paths(&path).any(|folder| folder == installed)
    {
        // Only in here is an image's PATH known.
        variables.insert("PATH".to_owned(), format!("{path}:{}", installed.display()));
    }
    // `codex exec` reads only its own variable.
    if let (Ok(key), None) = (env::var("OPENAI_API_KEY"), env::var_os("CODEX_API_KEY")) {
        variables.entry("CODEX_API_KEY".to_owned()).or_insert(key);
    }
    // These versions warn that the proxy setting is experimental, and older ones reject the option that stops that.
    let setting = "NODE_USE_ENV_PROXY";
    if (variables.contains_key(setting) || env::var_os(setting).is_some())
        && node_version().is_some_and(|it| it.starts_with("v22.") || it.starts_with("v23."))
    {
        let own = env::var("NODE_OPTIONS").unwrap_or_default();
        let options = format!("{own} --disable-warning=UNDICI-EHPA");
        variables.insert("NODE_OPTIONS".to_owned(), options.trim_start().to_owned());
    }
}

fn is_known(terminal: &str) -> bool {
    let Some(initial) = terminal.get(..1) else {
        return false;
    };
    let describes = |folder: &&str| Path::new(folder).join(initial).join(terminal).is_file();
    terminal == "dumb" || TERMINFO.iter().any(describes)
}

fn node_version() -> Option<String> {
    let node = on_path("node").into_iter().next()?;
    let (_, size, time, _) = stamp(&node)?;
    let key = format!("{} {size} {time} ", node.display());
    let note: PathBuf = host::folder("HOME")?.join(NODE_VERSION);
    if note.is_file()
        && let Some(version) = fs::read_to_string(&note).ok()?.strip_prefix(&key)
    {
        return Some(version.to_owned());
    }
    let version = Command::new(node).arg("--version").output().ok()?.stdout;
    let version = String::from_utf8(version).ok()?;
    let _ = fs::create_dir_all(note.with_file_name(""));
    let _ = ai_sandbox_support::files::replace(&note, key + &version, 0o644);
    Some(version)
}
