//! Whether a `git config` command would turn hooks off.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use ai_sandbox_evaluate::{Answer, Harm, Invocation};
use ai_sandbox_git::config::is_true;
use ai_sandbox_git::repo::real_path;
use ai_sandbox_git::{Repo, Result};
use ai_sandbox_support::host::{self, is_executable};
use ai_sandbox_support::message::word;

use super::has_config_hooks;

/// The options with which the key names a whole section.
const ON_SECTION: &[&str] = &["remove-section", "rename-section"];

pub(crate) fn turned_off(repo: &Repo, invocation: &Invocation) -> Answer {
    const READS: &[&str] = &[
        "get",
        "get-all",
        "get-regexp",
        "get-urlmatch",
        "get-color",
        "get-colorbool",
        "list",
    ];
    let key = match invocation.operand(0) {
        Some(key) if !invocation.any_on(READS) => key.to_string_lossy(),
        _ => return Ok(None),
    };
    if named_file(repo, invocation).is_some_and(|file| !is_read_by_git(&file)) {
        return Ok(None);
    }
    let removes = invocation.command == "config unset"
        || invocation.any_on(&["unset", "unset-all"])
        || invocation.any_on(ON_SECTION);
    let value = match invocation.operand(1) {
        _ if removes => None,
        None => return Ok(None),
        value => value,
    };
    match (key.to_ascii_lowercase().as_str(), value) {
        // The repositories that read such a file cannot be listed, so none of them is known to lack hooks.
        ("core.hookspath", Some(_)) if shared_config(repo, invocation).is_some() => {
            let effect = "set core.hooksPath for other repositories, in place of their own hooks";
            let advice =
                "set it with git config --local in the one repository, to a folder inside it";
            Ok(Some(Harm::would(effect.to_owned()).advising(advice)))
        }
        ("core.hookspath", Some(path)) => moves_hooks_out(repo, path),
        (lower, _) if lower.starts_with("hook.") => {
            disables_hook(repo, invocation, &key[5..], value)
        }
        _ => Ok(None),
    }
}

/// Judges a write of `hook.KEY`. With no `value`, the setting or the section is removed.
fn disables_hook(repo: &Repo, invocation: &Invocation, key: &str, value: Option<&OsStr>) -> Answer {
    let (name, setting) = match key.rsplit_once('.') {
        Some(parts) if !invocation.any_on(ON_SECTION) => parts,
        _ => (key, ""),
    };
    let (config, value) = (repo.config()?, value.map(OsStr::to_string_lossy));
    let command = config.get(&format!("hook.{name}.command"));
    let disables = match setting.to_ascii_lowercase().as_str() {
        "enabled" => value.is_some_and(|value| !is_true(&value)),
        "event" => value.is_none_or(|value| value.is_empty()),
        "command" => command.is_some() && command != value.as_deref(),
        other => other.is_empty() && value.is_none(),
    };
    let mut hooks = config.each("hook", "event");
    let exists = hooks.any(|(hook, event)| hook == name || event == name);
    Harm::when(disables && exists && has_config_hooks(repo)?)
}

/// The config file that the command writes, if that is not this repository's own.
pub(crate) fn shared_config(repo: &Repo, invocation: &Invocation) -> Option<PathBuf> {
    if !invocation.command.starts_with("config") {
        return None;
    }
    if invocation.on("system") {
        return Some(host::path("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into()));
    }
    if invocation.on("global") {
        let usual = host::path("HOME").unwrap_or_default().join(".gitconfig");
        return Some(host::path("GIT_CONFIG_GLOBAL").unwrap_or(usual));
    }
    let file = named_file(repo, invocation)?;
    match repo.common_dir() {
        Ok(own) if file.parent() == Some(&own) || file.starts_with(own.join("worktrees")) => None,
        _ => Some(file),
    }
}

fn named_file(repo: &Repo, invocation: &Invocation) -> Option<PathBuf> {
    let file = invocation
        .value("file")
        .map(PathBuf::from)
        .or_else(|| host::path("GIT_CONFIG"))?;
    Some(real_path(&repo.directory().join(file)))
}

fn is_read_by_git(file: &Path) -> bool {
    let name = file.as_os_str().as_encoded_bytes();
    name.ends_with(b"config") || name.ends_with(b"config.worktree")
}

/// The folder that git takes hooks from, unless it is known to have none.
fn folder_with_hooks(repo: &Repo) -> Result<Option<PathBuf>> {
    let is_hook = |entry: fs::DirEntry| {
        entry.path().extension() != Some("sample".as_ref()) && is_executable(&entry.path())
    };
    let has_hooks = |folder: &PathBuf| match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().any(is_hook),
        Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
    };
    Ok(Some(repo.git_path("hooks")?).filter(has_hooks))
}

fn moves_hooks_out(repo: &Repo, path: &OsStr) -> Answer {
    let Some(present) = folder_with_hooks(repo)? else {
        return Ok(None);
    };
    let common = repo.common_dir()?;
    let base = repo.top()?.unwrap_or(&common);
    let new = match (Path::new(path).strip_prefix("~"), env::var_os("HOME")) {
        (Ok(below), Some(home)) => Path::new(&home).join(below),
        _ => base.join(path),
    };
    // The folder need not exist yet: husky sets the path first.
    let new = real_path(&new);
    if !path.is_empty() && (new.starts_with(base) || new.starts_with(&common) || new == present) {
        return Ok(None);
    }
    let effect = "point core.hooksPath away from this repository's hooks";
    Ok(Some(Harm::would(format!("{effect}, to {}", word(path)))))
}
