//! Whether a `git config` command would turn hooks off.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use ai_sandbox_evaluate::{Answer, Harm, Invocation};
use ai_sandbox_support::host::{self, is_executable};
use ai_sandbox_support::message::word;

use super::has_config_hooks;
use crate::git::config::is_true;
use crate::git::repo::{Repo, Result, real_path};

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
    let Some(key) = invocation
        .operand(0)
        .map(OsStr::to_string_lossy)
        .filter(|_| !invocation.any_on(READS))
    else {
        return Ok(None);
    };
    let removes = invocation.command == "config unset"
        || invocation.any_on(&["unset", "unset-all", "remove-section", "rename-section"]);
    let value = invocation.operand(1).filter(|_| !removes);
    let lower = key.to_ascii_lowercase();
    let is_other_file = named_file(repo, invocation).is_some_and(|file| !is_read_by_git(&file));
    match value {
        _ if is_other_file => Ok(None),
        // The repositories that read such a file cannot be listed, so none of them is known to lack hooks.
        Some(_) if lower == "core.hookspath" && shared_config(repo, invocation).is_some() => {
            Ok(Some(
                Harm::would(
                    "set core.hooksPath for other repositories, in place of their own hooks"
                        .to_owned(),
                )
                .advising(
                    "set it with git config --local in the one repository, to a folder inside it",
                ),
            ))
        }
        Some(path) if lower == "core.hookspath" => moves_hooks_out(repo, path),
        _ if lower.starts_with("hook.") && (removes || value.is_some()) => {
            let (name, setting) = key[5..]
                .rsplit_once('.')
                .filter(|_| !invocation.any_on(&["remove-section", "rename-section"]))
                .unwrap_or((&key[5..], ""));
            let value = value.map(OsStr::to_string_lossy);
            let config = repo.config()?;
            let disables = match setting.to_ascii_lowercase().as_str() {
                "enabled" => value.is_some_and(|value| !is_true(&value)),
                "event" => value.is_none_or(|value| value.is_empty()),
                "command" => config
                    .get(&format!("hook.{name}.command"))
                    .is_some_and(|old| Some(old) != value.as_deref()),
                other => other.is_empty() && removes,
            };
            let exists = config
                .each("hook", "event")
                .any(|(hook, event)| hook == name || event == name);
            Harm::when(disables && exists && has_config_hooks(repo)?)
        }
        _ => Ok(None),
    }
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
        return Some(
            host::path("GIT_CONFIG_GLOBAL")
                .unwrap_or_else(|| host::path("HOME").unwrap_or_default().join(".gitconfig")),
        );
    }
    named_file(repo, invocation).filter(|file| {
        !repo
            .common_dir()
            .is_ok_and(|own| file.parent() == Some(&own) || file.starts_with(own.join("worktrees")))
    })
}

fn named_file(repo: &Repo, invocation: &Invocation) -> Option<PathBuf> {
    let file = invocation
        .value("file")
        .map(PathBuf::from)
        .or_else(|| host::path("GIT_CONFIG"))?;
    Some(real_path(&repo.directory().join(file)))
}

fn is_read_by_git(file: &Path) -> bool {
    ["config", "config.worktree"].iter().any(|end| {
        file.as_os_str()
            .as_encoded_bytes()
            .ends_with(end.as_bytes())
    })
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
    let new = match Path::new(path)
        .strip_prefix("~")
        .ok()
        .zip(env::var_os("HOME"))
    {
        Some((below, home)) => Path::new(&home).join(below),
        None => base.join(path),
    };
    // The folder need not exist yet: husky sets the path first.
    let new = real_path(&new);
    let stays =
        !path.is_empty() && (new.starts_with(base) || new.starts_with(&common) || new == present);
    Ok((!stays).then(|| {
        Harm::would(format!(
            "point core.hooksPath away from this repository's hooks, to {}",
            word(path)
        ))
    }))
}
