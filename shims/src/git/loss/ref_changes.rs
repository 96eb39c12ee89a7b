//! Reads each command that can move or delete a ref as the list of changes that it may make.

use std::ffi::OsStr;
use std::path::Path;

use crate::git::porcelain;
use crate::git::repo::Repo;
use crate::invocation::Invocation;
use crate::judge::Doubt;
use crate::{input, saved};

type Result<T> = std::result::Result<T, Doubt>;

#[derive(Debug)]
pub(super) struct RefChange {
    pub name: String,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Target {
    /// By any name that git can resolve.
    Commit(String),
    Deleted,
    /// It depends on a remote, or on input that has not come yet.
    Unknown,
}

pub(super) fn of(repo: &Repo, invocation: &Invocation) -> Result<Vec<RefChange>> {
    let text = |at| {
        invocation
            .operand(at)
            .map(|word| word.to_string_lossy().into_owned())
    };
    let reset = |name: Option<&OsStr>, start: usize| {
        let start = text(start).map(|start| {
            if start == "-" {
                "@{-1}".to_owned()
            } else {
                start
            }
        });
        let target = Target::Commit(start.unwrap_or_else(|| "HEAD".to_owned()));
        name.map(|name| {
            Ok(RefChange {
                name: branch(repo, name)?,
                target,
            })
        })
        .into_iter()
        .collect()
    };
    let one = |target: Option<Target>, follows_links: bool| match text(0).zip(target) {
        Some((name, target)) => Ok(vec![RefChange {
            name: if follows_links {
                dereference(repo, name)?
            } else {
                name
            },
            target,
        }]),
        None => Ok(Vec::new()),
    };
    let follows_links = !invocation.off("deref");
    match invocation.command {
        "branch"
            if invocation.any_on(&[
                "remotes",
                "move",
                "M",
                "copy",
                "C",
                "list",
                "set-upstream-to",
                "unset-upstream",
            ]) =>
        {
            Ok(Vec::new())
        }
        "branch" if invocation.any_on(&["D", "delete"]) => invocation
            .operands
            .iter()
            .map(|name| {
                Ok(RefChange {
                    name: branch(repo, name)?,
                    target: Target::Deleted,
                })
            })
            .collect(),
        "branch" => reset(invocation.operand(0), 1),
        "checkout" => reset(invocation.value("B"), 0),
        "switch" => reset(invocation.value("force-create"), 0),
        "worktree add" => reset(invocation.value("B"), 1),
        "update-ref" if invocation.on("stdin") => from_stdin(repo, invocation),
        "update-ref" if invocation.on("d") => one(Some(Target::Deleted), follows_links),
        "refs delete" => one(Some(Target::Deleted), follows_links),
        "update-ref" | "refs update" => one(text(1).map(|value| target(&value)), follows_links),
        "symbolic-ref" => one(text(1).map(Target::Commit), false),
        "refs rename" => one(
            text(0)
                .filter(|name| !name.starts_with("refs/heads/"))
                .map(|_| Target::Deleted),
            false,
        ),
        // Every destination is moved below refs/prefetch/.
        "fetch" if invocation.on("prefetch") => Ok(Vec::new()),
        "fetch" => fetch(repo, invocation),
        "history drop" if invocation.value("update-refs") != Some("head".as_ref()) => {
            let query = repo
                .git("for-each-ref --format=%(refname) refs/heads --contains")?
                .args(invocation.operand(0));
            let names = String::from_utf8_lossy(&query.answer()?.unwrap_or_default()).into_owned();
            Ok(names
                .lines()
                .map(|name| RefChange {
                    name: name.to_owned(),
                    target: Target::Unknown,
                })
                .collect())
        }
        "fast-import"
            if invocation.on("force")
                || invocation.operands.iter().any(|word| word == "--force") =>
        {
            every_branch(repo)
        }
        _ => Ok(Vec::new()),
    }
}

/// The full name of a branch that may be given as `@{-1}`.
pub(super) fn branch(repo: &Repo, name: &OsStr) -> Result<String> {
    let text = name.to_string_lossy();
    if text.contains("@{")
        && let Some(full) = repo
            .git("rev-parse --symbolic-full-name --verify --end-of-options")?
            .arg(name)
            .answer()?
    {
        return Ok(String::from_utf8_lossy(&full).trim().to_owned());
    }
    Ok(format!("refs/heads/{text}"))
}

fn dereference(repo: &Repo, name: String) -> Result<String> {
    let target = match name.as_str() {
        "HEAD" => repo
            .refs()?
            .iter()
            .find(|found| found.is_checked_out)
            .map(|found| &found.name),
        name => repo
            .find_ref(name)?
            .map(|found| &found.target)
            .filter(|target| !target.is_empty()),
    };
    Ok(target.cloned().unwrap_or(name))
}

fn target(value: &str) -> Target {
    let is_null =
        value.is_empty() || (value.len() >= 40 && value.bytes().all(|digit| digit == b'0'));
    if is_null {
        Target::Deleted
    } else {
        Target::Commit(value.to_owned())
    }
}

fn every_branch(repo: &Repo) -> Result<Vec<RefChange>> {
    let branches = repo
        .refs()?
        .iter()
        .filter(|found| found.name.starts_with("refs/heads/"));
    Ok(branches
        .map(|found| RefChange {
            name: found.name.clone(),
            target: Target::Unknown,
        })
        .collect())
}

fn from_stdin(repo: &Repo, invocation: &Invocation) -> Result<Vec<RefChange>> {
    // A caller that waits for git's answers would wait for ever if we read to the end.
    if input::is_a_dialogue(b"start") {
        return every_branch(repo);
    }
    let bytes = input::named(Path::new("-"))?;
    let ends_with_nul = invocation.on("z");
    let mut records = bytes
        .split(|&byte| byte == if ends_with_nul { 0 } else { b'\n' })
        .map(String::from_utf8_lossy)
        .peekable();
    let (mut changes, mut follows_links) = (Vec::new(), !invocation.off("deref"));
    while let Some(record) = records.next() {
        let unquoted = |word: &str| {
            porcelain::unquote(word.as_bytes()).map(|word| word.to_string_lossy().into_owned())
        };
        let mut words = record.split(' ').filter_map(unquoted);
        let (Some(verb), Some(name)) = (words.next(), words.next()) else {
            continue;
        };
        let value = if ends_with_nul {
            records.peek().map(|value| value.to_string())
        } else {
            words.next()
        };
        let target = match verb.as_str() {
            "option" => {
                follows_links = false;
                continue;
            }
            "update" | "symref-update" => target(&value.unwrap_or_default()),
            "delete" => Target::Deleted,
            _ => continue,
        };
        changes.push(RefChange {
            name: if follows_links {
                dereference(repo, name)?
            } else {
                name
            },
            target,
        });
        follows_links = !invocation.off("deref");
    }
    Ok(changes)
}

/// The local refs that a fetch could force or prune.
fn fetch(repo: &Repo, invocation: &Invocation) -> Result<Vec<RefChange>> {
    let config = repo.config()?;
    let remote = invocation
        .operand(0)
        .map(OsStr::to_string_lossy)
        .filter(|_| !invocation.on("multiple"));
    let typed = invocation
        .operands
        .iter()
        .skip(1)
        .map(|word| word.as_os_str())
        .chain(invocation.values("refmap"));
    let mut refspecs: Vec<String> = typed
        .map(|refspec| refspec.to_string_lossy().into_owned())
        .collect();
    if invocation.on("stdin") {
        refspecs.extend(
            String::from_utf8_lossy(&input::named(Path::new("-"))?)
                .lines()
                .map(str::to_owned),
        );
    }
    // The branches of a bare mirror are there to be overwritten.
    if config.flag("core.bare") != Some(true) {
        let configured = config
            .each("remote", "fetch")
            .filter(|(name, _)| remote.as_ref().is_none_or(|remote| remote == name));
        refspecs.extend(configured.map(|(_, refspec)| refspec.to_owned()));
    }
    let by_config = || {
        config.flag("fetch.prune") == Some(true) || config.each("remote", "prune").next().is_some()
    };
    let prunes = invocation
        .last("prune")
        .map_or_else(by_config, |given| given.on);

    let mut changes = Vec::new();
    for refspec in refspecs {
        let Some((_, local)) = refspec
            .rsplit_once(':')
            .filter(|(_, local)| !local.is_empty())
        else {
            continue;
        };
        let local = match local {
            _ if local.starts_with("refs/") => local.to_owned(),
            _ if ["heads/", "tags/", "remotes/"]
                .iter()
                .any(|folder| local.starts_with(folder)) =>
            {
                format!("refs/{local}")
            }
            _ => format!("refs/heads/{local}"),
        };
        let is_forced = refspec.starts_with('+') || invocation.on("force");
        match local.split_once('*') {
            // Outside these folders, git overwrites a ref without being forced.
            None if is_forced || !local.starts_with("refs/heads/") => changes.push(local),
            Some((start, _))
                if start.starts_with("refs/remotes/") || start.starts_with("refs/tags/") => {}
            Some((start, end)) if is_forced || prunes => {
                let names = repo
                    .refs()?
                    .iter()
                    .map(|found| found.name.as_str())
                    .chain([saved::NAMESPACE]);
                let covered = names.filter(|name| name.starts_with(start) && name.ends_with(end));
                changes.extend(
                    covered
                        .filter(|name| prunes || !name.starts_with(saved::NAMESPACE))
                        .map(str::to_owned),
                );
            }
            _ => {}
        }
    }
    Ok(changes
        .into_iter()
        .map(|name| RefChange {
            name,
            target: Target::Unknown,
        })
        .collect())
}
