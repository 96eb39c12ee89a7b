//! Whether a command would get past a hook that could veto it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::config::is_true;
use super::query::QueryError;
use super::repo::{Repo, Result, normalise};
use super::{alias, parse};
use crate::host::is_executable;
use crate::invocation::Invocation;
use crate::judge::{Answer, Harm};
use crate::text::word;

/// `--no-verify` leaves this one alone, so only config can turn it off.
const PREPARE: &str = "prepare-commit-msg";

#[derive(PartialEq, Eq)]
enum Hook {
    File(PathBuf),
    /// Defined in the config, as newer versions of git allow.
    Command(String),
}

pub(super) fn skipped(repo: &Repo, invocation: &Invocation) -> Answer {
    for event in events(invocation).iter().filter(|event| **event != PREPARE) {
        if !hooks(repo, event)?.is_empty() && runs_hooks(repo, invocation)? {
            return Ok(Some(Harm::would(format!("skip the {event} hook"))));
        }
    }
    Ok(None)
}

pub(super) fn overridden(repo: &Repo, invocation: &Invocation) -> Answer {
    if invocation.command == "merge" {
        for configured in with_merge_options(repo, invocation)?
            .iter()
            .filter(|merge| merge.off("verify") && !invocation.off("verify"))
        {
            if let Some(harm) = skipped(repo, configured)? {
                return Ok(Some(harm));
            }
        }
    }
    let Some(plain) = repo.without_overrides() else {
        return Ok(None);
    };
    for event in events(invocation) {
        let usual = hooks(&plain, event)?;
        if !usual.is_empty() {
            let present = hooks(repo, event)?;
            if usual.iter().any(|hook| !present.contains(hook)) && runs_hooks(repo, invocation)? {
                return Ok(Some(Harm::would(format!(
                    "skip the {event} hook, through the config that it is given"
                ))));
            }
        }
    }
    Ok(None)
}

/// Judges a write to the config.
pub(super) fn turned_off(repo: &Repo, invocation: &Invocation) -> Answer {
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
    let is_other_file = invocation.value("file").is_some_and(|file| {
        !file.as_encoded_bytes().ends_with(b"config")
            && !file.as_encoded_bytes().ends_with(b"config.worktree")
    });
    match value {
        _ if is_other_file => Ok(None),
        Some(path) if lower == "core.hookspath" => moves_hooks_out(repo, invocation, path),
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

/// The folder that git takes hooks from, if there is any in it.
fn folder_with_hooks(repo: &Repo) -> Result<Option<PathBuf>> {
    let is_hook = |entry: fs::DirEntry| {
        entry.path().extension() != Some("sample".as_ref()) && is_executable(&entry.path())
    };
    let has_hooks =
        |folder: &PathBuf| fs::read_dir(folder).is_ok_and(|entries| entries.flatten().any(is_hook));
    Ok(repo.path(&["--git-path", "hooks"])?.filter(has_hooks))
}

fn moves_hooks_out(repo: &Repo, invocation: &Invocation, path: &OsStr) -> Answer {
    let Some(present) = folder_with_hooks(repo)? else {
        return Ok(None);
    };
    let is_local = |scope: &str| scope == "local" || scope == "worktree";
    if invocation.any_on(&["global", "system"])
        && repo
            .config()?
            .last("core.hookspath")
            .is_some_and(|entry| is_local(&entry.scope))
    {
        return Ok(None);
    }
    let common = repo.path(&["--git-common-dir"])?.unwrap_or_default();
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
    let new = fs::canonicalize(&new).unwrap_or_else(|_| normalise(&new));
    let stays =
        !path.is_empty() && (new.starts_with(base) || new.starts_with(&common) || new == present);
    Ok((!stays).then(|| {
        Harm::would(format!(
            "point core.hooksPath away from this repository's hooks, to {}",
            word(path)
        ))
    }))
}

/// The hooks that could veto a command.
fn events(invocation: &Invocation) -> &'static [&'static str] {
    const PAUSED: &[&str] = &["abort", "quit", "show-current-patch"];
    match invocation.command {
        _ if invocation.any_on(PAUSED) => &[],
        // Each of these implies a dry run.
        "commit" if invocation.any_on(&["short", "porcelain", "long", "null"]) => &[],
        "commit" => &["pre-commit", "commit-msg", PREPARE],
        "merge" if invocation.on("continue") => &["pre-commit", "commit-msg", PREPARE],
        "merge" | "pull" => &["pre-merge-commit", "commit-msg", PREPARE],
        "rebase" if invocation.any_on(&["continue", "skip", "edit-todo"]) => &[],
        "rebase" => &["pre-rebase"],
        "am" => &["applypatch-msg", "pre-applypatch"],
        "push" | "send-pack" | "http-push" => &["pre-push"],
        "cherry-pick" | "revert"
            if invocation
                .operands
                .iter()
                .any(|word| word == "--abort" || word == "--quit") =>
        {
            &[]
        }
        "cherry-pick" | "revert" => &[PREPARE],
        "history fixup" => &["pre-commit"],
        "history reword" | "history split" => &["commit-msg"],
        _ => &[],
    }
}

/// A merge that makes no commit runs no hook.
fn runs_hooks(repo: &Repo, invocation: &Invocation) -> Result<bool> {
    if !matches!(invocation.command, "merge" | "pull") {
        return Ok(true);
    }
    let choice = invocation
        .options
        .iter()
        .rfind(|given| given.name == "ff" || given.name == "ff-only");
    if invocation.on("squash")
        || invocation.off("commit")
        || choice.is_some_and(|given| given.name == "ff-only")
    {
        return Ok(false);
    }
    if invocation.command == "pull" {
        // What it will fetch is not known yet. Unless it insists on a commit, its child `git merge` is judged.
        return Ok(invocation.off("ff") && !invocation.on("rebase"));
    }
    let is_ancestor = |older: &OsStr, newer: &OsStr| {
        Ok::<_, QueryError>(
            repo.git("merge-base --is-ancestor --end-of-options")?
                .args([older, newer])
                .answer()?
                .is_some(),
        )
    };
    let other = match &invocation.operands[..] {
        [] if !invocation.on("continue") => OsStr::new("@{upstream}"),
        [only] if only != "-" => only,
        _ => return Ok(true),
    };
    let may_fast_forward = match choice {
        Some(given) => given.on,
        None => repo.config()?.flag("merge.ff") != Some(false),
    };
    let head = OsStr::new("HEAD");
    Ok(!(is_ancestor(other, head)? || (may_fast_forward && is_ancestor(head, other)?)))
}

/// The merge as it reads with `branch.NAME.mergeOptions` before its arguments.
fn with_merge_options(repo: &Repo, invocation: &Invocation) -> Result<Vec<Invocation>> {
    let config = repo.config()?;
    if config.each("branch", "mergeoptions").next().is_none() {
        return Ok(Vec::new());
    }
    let branch = repo.git("branch --show-current")?.lines()?.concat();
    let words = config
        .get(&format!("branch.{branch}.mergeoptions"))
        .and_then(alias::split)
        .unwrap_or_default();
    let words: Vec<_> = words.into_iter().map(Into::into).collect();
    let readings = parse::readings("merge", &words)
        .unwrap_or_default()
        .into_iter();
    Ok(readings
        .map(|first| Invocation {
            options: [first.options, invocation.options.clone()].concat(),
            ..invocation.clone()
        })
        .collect())
}

fn hooks(repo: &Repo, event: &str) -> Result<Vec<Hook>> {
    let file = repo
        .path(&["--git-path", &format!("hooks/{event}")])?
        .filter(|file| is_executable(file));
    let mut hooks = Vec::from_iter(file.map(Hook::File));
    let config = repo.config()?;
    if !config.entries().any(|entry| entry.key.starts_with("hook.")) || !has_config_hooks(repo)? {
        return Ok(hooks);
    }
    let is_enabled = |name: &str| config.flag(&format!("hook.{name}.enabled")) != Some(false);
    let mut names = Vec::new();
    for (name, value) in config.each("hook", "event") {
        match value {
            "" => names.retain(|earlier| *earlier != name),
            _ if value == event => names.push(name),
            _ => {}
        }
    }
    let enabled = names
        .into_iter()
        .filter(|name| is_enabled(name) && is_enabled(event));
    hooks.extend(
        enabled
            .filter_map(|name| config.get(&format!("hook.{name}.command")))
            .map(|command| Hook::Command(command.to_owned())),
    );
    Ok(hooks)
}

/// They came with `git hook list`, which is a usage error to an older git.
fn has_config_hooks(repo: &Repo) -> Result<bool> {
    match repo.git("hook list pre-commit")?.output() {
        Err(QueryError::Failed { code, .. }) => Ok(code != Some(129)),
        listed => listed.map(|_| true),
    }
}
