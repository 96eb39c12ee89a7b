//! Reads each command that can move or delete a ref as the list of changes that it may make.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_evaluate::{Invocation, Unknown};
use ai_sandbox_git::config::Config;
use ai_sandbox_git::repo::{HEADS, REMOTES, TAGS};
use ai_sandbox_git::{Repo, porcelain};
use bstr::{BString, ByteSlice};

use crate::input;

type Result<T> = std::result::Result<T, Unknown>;

pub(super) const STASH: &str = "refs/stash";
/// The orders of `update-ref --stdin` that git answers, so that its caller may wait for that.
const ANSWERED: &[&str] = &["start", "prepare", "commit", "abort"];
/// The options with which `git branch` neither resets nor deletes a local branch.
const OTHER_BRANCH_MODES: &[&str] = &[
    "remotes",
    "move",
    "M",
    "copy",
    "C",
    "list",
    "set-upstream-to",
    "unset-upstream",
];

/// One ref, and what it may become.
#[derive(Debug)]
pub(super) struct RefChange {
    pub name: BString,
    pub target: NewValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum NewValue {
    /// A commit, by any name that git can resolve.
    Commit(BString),
    Deleted,
    /// It depends on a remote, or on input that has not come yet.
    Unknown,
}

pub(super) fn of(repo: &Repo, invocation: &Invocation) -> Result<Vec<RefChange>> {
    let is_forced = invocation.on("force") || invocation.operands.contains(&"--force".into());
    let (names, start) = match invocation.command {
        "branch" if invocation.any_on(OTHER_BRANCH_MODES) => return Ok(Vec::new()),
        "branch" | "tag" if invocation.any_on(&["D", "delete"]) => {
            let names = invocation.operands.iter().map(AsRef::as_ref);
            return by_short_name(repo, invocation, names, NewValue::Deleted);
        }
        "branch" | "tag" => (invocation.operand(0), invocation.operand(1)),
        "checkout" => (invocation.value("B"), invocation.operand(0)),
        "switch" => (invocation.value("force-create"), invocation.operand(0)),
        "worktree add" => (invocation.value("B"), invocation.operand(1)),
        "update-ref" if invocation.on("stdin") => return from_stdin(repo, invocation),
        // Every destination is moved below refs/prefetch/.
        "fetch" if invocation.on("prefetch") => return Ok(Vec::new()),
        "fetch" => return fetch(repo, invocation),
        "history drop" if invocation.value("update-refs") != Some("head".as_ref()) => {
            let query = repo.git("for-each-ref --format=%(refname) refs/heads --contains");
            let names = query.args(invocation.operand(0)).output()?;
            return Ok(names.lines().map(|name| unknown(name.into())).collect());
        }
        "fast-import" if is_forced => return every_ref(repo),
        _ => return Ok(Vec::from_iter(by_full_name(repo, invocation)?)),
    };
    let start = match start.map(OsStr::as_bytes) {
        None => "HEAD".into(),
        Some(b"-") => "@{-1}".into(),
        Some(start) => start.into(),
    };
    by_short_name(repo, invocation, names, NewValue::Commit(start))
}

/// The changes that give `target` to the branches with these names, or to the tags for `git tag`.
fn by_short_name<'a>(
    repo: &Repo,
    invocation: &Invocation,
    names: impl IntoIterator<Item = &'a OsStr>,
    target: NewValue,
) -> Result<Vec<RefChange>> {
    let change = |short: &OsStr| {
        let name = match invocation.command {
            "tag" => [TAGS.as_bytes(), short.as_bytes()].concat().into(),
            _ => branch(repo, short)?,
        };
        let target = target.clone();
        Ok(RefChange { name, target })
    };
    names.into_iter().map(change).collect()
}

/// The change of a plumbing command whose first operand is a ref.
fn by_full_name(repo: &Repo, invocation: &Invocation) -> Result<Option<RefChange>> {
    let text = |at| Some(BString::from(invocation.operand(at)?.as_bytes()));
    let Some(mut name) = text(0) else {
        return Ok(None);
    };
    let target = match (invocation.command, text(1)) {
        ("update-ref", _) if invocation.on("d") => NewValue::Deleted,
        ("refs delete", _) => NewValue::Deleted,
        ("refs rename", _) if !name.starts_with_str(HEADS) => NewValue::Deleted,
        ("update-ref" | "refs update", Some(value)) => target(value),
        ("symbolic-ref", Some(value)) => NewValue::Commit(value),
        _ => return Ok(None),
    };
    if !invocation.off("deref") && !matches!(invocation.command, "symbolic-ref" | "refs rename") {
        name = dereference(repo, name)?;
    }
    Ok(Some(RefChange { name, target }))
}

pub(super) fn is_branch_or_tag(name: &[u8]) -> bool {
    name.starts_with_str(HEADS) || name.starts_with_str(TAGS)
}

/// The full name of a branch that may be given as `@{-1}`.
pub(super) fn branch(repo: &Repo, name: &OsStr) -> Result<BString> {
    let mut short = name.as_bytes().to_vec();
    if short.contains_str("@{") {
        short = repo.git("check-ref-format --branch").arg(name).output()?;
    }
    Ok([HEADS.as_bytes(), short.trim_ascii_end()].concat().into())
}

/// The changes of a command that could change any branch, any tag or the stash.
pub(super) fn every_ref(repo: &Repo) -> Result<Vec<RefChange>> {
    let names = repo.refs()?.iter().map(|found| found.name.clone());
    let names = names.filter(|name| is_branch_or_tag(name) || name == STASH);
    Ok(names.map(unknown).collect())
}

fn unknown(name: BString) -> RefChange {
    RefChange {
        name,
        target: NewValue::Unknown,
    }
}

fn dereference(repo: &Repo, name: BString) -> Result<BString> {
    if name == "HEAD" {
        return Ok(repo.current_branch()?.map_or(name, |it| it.name.clone()));
    }
    match repo.find_ref(&name)? {
        Some(found) if !found.target.is_empty() => Ok(found.target.clone()),
        _ => Ok(name),
    }
}

fn target(value: BString) -> NewValue {
    let is_null =
        value.is_empty() || (value.len() >= 40 && value.iter().all(|&digit| digit == b'0'));
    if is_null {
        NewValue::Deleted
    } else {
        NewValue::Commit(value)
    }
}

fn from_stdin(repo: &Repo, invocation: &Invocation) -> Result<Vec<RefChange>> {
    let terminator = if invocation.on("z") { 0 } else { b'\n' };
    // A caller that waits for git's answer would wait for ever if we read to the end.
    let awaits_answer = |sent: &[u8]| {
        sent.split(|&byte| byte == terminator)
            .any(|order| ANSWERED.iter().any(|answered| order == answered.as_bytes()))
    };
    let (bytes, mut changes) = match input::start_of_dialogue(awaits_answer) {
        Some(sent) => (sent, every_ref(repo)?),
        None => (input::named(Path::new("-"))?, Vec::new()),
    };
    let mut records = bytes.split(|&byte| byte == terminator).peekable();
    let mut follows_links = !invocation.off("deref");
    while let Some(record) = records.next() {
        let unquoted =
            |word| porcelain::unquote(word).map(|word| BString::from(word.as_os_str().as_bytes()));
        let mut words = record.split_str(" ").filter_map(unquoted);
        let (Some(verb), Some(mut name)) = (words.next(), words.next()) else {
            continue;
        };
        let value = if terminator == 0 {
            records.peek().map(|&value| value.into())
        } else {
            words.next()
        };
        let target = match &verb[..] {
            b"option" => {
                follows_links = false;
                continue;
            }
            b"update" | b"symref-update" => target(value.unwrap_or_default()),
            b"delete" => NewValue::Deleted,
            _ => continue,
        };
        if follows_links {
            name = dereference(repo, name)?;
        }
        changes.push(RefChange { name, target });
        follows_links = !invocation.off("deref");
    }
    Ok(changes)
}

/// The local refs that a fetch could force or prune.
fn fetch(repo: &Repo, invocation: &Invocation) -> Result<Vec<RefChange>> {
    let config = repo.config()?;
    let (prunes, mut changes) = (fetch_flag(config, invocation, "prune"), Vec::new());
    for refspec in fetch_refspecs(config, invocation)? {
        let Some((_, local @ [_, ..])) = refspec.rsplit_once_str(":") else {
            continue;
        };
        let namespace = match local.split_once_str("/") {
            Some((b"refs", _)) => "",
            Some((b"heads" | b"tags" | b"remotes", _)) => "refs/",
            _ => HEADS,
        };
        let local = BString::from([namespace.as_bytes(), local].concat());
        let is_forced = refspec.starts_with(b"+") || invocation.on("force");
        match local.split_once_str("*") {
            // git overwrites any other ref without being forced.
            None if is_forced || !is_branch_or_tag(&local) => changes.push(unknown(local)),
            Some((start, end)) if (is_forced || prunes) && !start.starts_with_str(REMOTES) => {
                let names = repo.refs()?.iter().map(|found| found.name.as_bytes());
                for name in names.chain([SAVED_WORK.as_bytes()]) {
                    let is_covered = name.starts_with(start) && name.ends_with(end);
                    if is_covered && (prunes || !name.starts_with_str(SAVED_WORK)) {
                        changes.push(unknown(name.into()));
                    }
                }
            }
            _ => {}
        }
    }
    Ok(changes)
}

/// The refspecs that a fetch is given, and those that the config adds.
fn fetch_refspecs(config: &Config, invocation: &Invocation) -> Result<Vec<BString>> {
    let operands = invocation.operands.get(1..).unwrap_or_default();
    let typed = operands.iter().map(AsRef::as_ref);
    let typed = typed.chain(invocation.values("refmap"));
    let mut refspecs: Vec<BString> = typed.map(|it: &OsStr| it.as_bytes().into()).collect();
    for pair in operands.windows(2).filter(|pair| pair[0] == "tag") {
        refspecs.push([b":tags/", pair[1].as_bytes()].concat().into());
    }
    if invocation.on("stdin") {
        refspecs.extend(input::named(Path::new("-"))?.lines().map(BString::from));
    }
    // The refs of a bare mirror are there to be overwritten.
    if config.flag("core.bare") != Some(true) {
        let configured = |key| remote_settings(config, invocation, key);
        refspecs.extend(configured("fetch").into_iter().map(BString::from));
        // `--prune` leaves the tags that `--tags` asks for.
        let takes_tags = invocation.on("tags") || configured("tagopt").contains(&"--tags");
        let is_on = |option| fetch_flag(config, invocation, option);
        if (takes_tags && invocation.on("force")) || (is_on("prune") && is_on("prune-tags")) {
            refspecs.push(":refs/tags/*".into());
        }
    }
    Ok(refspecs)
}

/// Whether an option of a fetch is on, or may be by the config.
fn fetch_flag(config: &Config, invocation: &Invocation, option: &str) -> bool {
    if let Some(given) = invocation.last(option) {
        return given.on;
    }
    let key = option.replace('-', "");
    config.flag(&format!("fetch.{key}")) == Some(true)
        || !remote_settings(config, invocation, &key).is_empty()
}

/// The values of `remote.NAME.KEY` for each remote that a fetch may use.
fn remote_settings<'c>(config: &'c Config, invocation: &Invocation, key: &'c str) -> Vec<&'c str> {
    let is_used = |(name, _): &(&str, &str)| match invocation.operand(0) {
        Some(remote) if !invocation.on("multiple") => remote.to_string_lossy() == *name,
        _ => true,
    };
    let used = config.each("remote", key).filter(is_used);
    used.map(|(_, value)| value).collect()
}
