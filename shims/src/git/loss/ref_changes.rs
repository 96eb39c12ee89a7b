//! Reads each command that can move or delete a ref as the list of changes that it may make.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_evaluate::{Invocation, Unknown};
use bstr::{BString, ByteSlice};

use crate::git::porcelain;
use crate::git::repo::{self, HEADS, Repo, TAGS};
use crate::input;

type Result<T> = std::result::Result<T, Unknown>;

pub(super) const STASH: &str = "refs/stash";
/// The orders of `update-ref --stdin` that git answers, so that its caller may wait for that.
const ANSWERED: &[&str] = &["start", "prepare", "commit", "abort"];

/// One ref, and what it may become.
#[derive(Debug)]
pub(super) struct RefChange {
    pub name: BString,
    pub target: NewValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum NewValue {
    /// By any name that git can resolve.
    Commit(BString),
    Deleted,
    /// It depends on a remote, or on input that has not come yet.
    Unknown,
}

pub(super) fn of(repo: &Repo, invocation: &Invocation) -> Result<Vec<RefChange>> {
    let text = |at| {
        invocation
            .operand(at)
            .map(|word| BString::from(word.as_bytes()))
    };
    let start = |at| {
        NewValue::Commit(text(at).map_or("HEAD".into(), |start| {
            if start == "-" { "@{-1}".into() } else { start }
        }))
    };
    let each = |names: &mut dyn Iterator<Item = &OsStr>, target: NewValue| {
        let full = |name: &OsStr| {
            if invocation.command == "tag" {
                Ok([TAGS.as_bytes(), name.as_bytes()].concat().into())
            } else {
                branch(repo, name)
            }
        };
        names
            .map(|name| {
                Ok(RefChange {
                    name: full(name)?,
                    target: target.clone(),
                })
            })
            .collect()
    };
    let reset = |name: Option<&OsStr>, at| each(&mut name.into_iter(), start(at));
    let one = |target: Option<NewValue>, follows_links: bool| match text(0).zip(target) {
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
        "branch" | "tag" if invocation.any_on(&["D", "delete"]) => each(
            &mut invocation.operands.iter().map(AsRef::as_ref),
            NewValue::Deleted,
        ),
        "branch" | "tag" => reset(invocation.operand(0), 1),
        "checkout" => reset(invocation.value("B"), 0),
        "switch" => reset(invocation.value("force-create"), 0),
        "worktree add" => reset(invocation.value("B"), 1),
        "update-ref" if invocation.on("stdin") => from_stdin(repo, invocation),
        "update-ref" if invocation.on("d") => one(Some(NewValue::Deleted), follows_links),
        "refs delete" => one(Some(NewValue::Deleted), follows_links),
        "update-ref" | "refs update" => one(text(1).map(target), follows_links),
        "symbolic-ref" => one(text(1).map(NewValue::Commit), false),
        "refs rename" => one(
            text(0)
                .filter(|name| !name.starts_with_str(HEADS))
                .map(|_| NewValue::Deleted),
            false,
        ),
        // Every destination is moved below refs/prefetch/.
        "fetch" if invocation.on("prefetch") => Ok(Vec::new()),
        "fetch" => fetch(repo, invocation),
        "history drop" if invocation.value("update-refs") != Some("head".as_ref()) => {
            let query = repo
                .git("for-each-ref --format=%(refname) refs/heads --contains")?
                .args(invocation.operand(0));
            Ok(query
                .output()?
                .lines()
                .map(|name| unknown(name.into()))
                .collect())
        }
        "fast-import"
            if invocation.on("force")
                || invocation.operands.iter().any(|word| word == "--force") =>
        {
            Ok(every_ref(repo)?)
        }
        _ => Ok(Vec::new()),
    }
}

/// The full name of a branch that may be given as `@{-1}`.
pub(super) fn branch(repo: &Repo, name: &OsStr) -> Result<BString> {
    let mut short = name.as_bytes().to_vec();
    if short.contains_str("@{") {
        short = repo.git("check-ref-format --branch")?.arg(name).output()?;
    }
    Ok([HEADS.as_bytes(), short.trim_ascii_end()].concat().into())
}

/// For a command that could change any branch, any tag or the stash.
pub(super) fn every_ref(repo: &Repo) -> repo::Result<Vec<RefChange>> {
    let refs = repo
        .refs()?
        .iter()
        .filter(|found| found.is_in(HEADS) || found.is_in(TAGS) || found.name == STASH);
    Ok(refs.map(|found| unknown(found.name.clone())).collect())
}

fn unknown(name: BString) -> RefChange {
    RefChange {
        name,
        target: NewValue::Unknown,
    }
}

fn dereference(repo: &Repo, name: BString) -> Result<BString> {
    let target = if name == "HEAD" {
        repo.current_branch()?.map(|found| &found.name)
    } else {
        repo.find_ref(&name)?
            .map(|found| &found.target)
            .filter(|target| !target.is_empty())
    };
    Ok(target.cloned().unwrap_or(name))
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
        let (Some(verb), Some(name)) = (words.next(), words.next()) else {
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
    let of_remote = |key| {
        config
            .each("remote", key)
            .filter(|(name, _)| remote.as_ref().is_none_or(|remote| remote == name))
            .map(|(_, value)| value)
    };
    let is_on = |option, key| match invocation.last(option) {
        Some(given) => given.on,
        None => {
            config.flag(&format!("fetch.{key}")) == Some(true) || of_remote(key).next().is_some()
        }
    };
    let prunes = is_on("prune", "prune");

    let typed = invocation
        .operands
        .iter()
        .skip(1)
        .map(AsRef::as_ref)
        .chain(invocation.values("refmap"));
    let mut refspecs: Vec<BString> = typed
        .map(|refspec: &OsStr| refspec.as_bytes().into())
        .collect();
    let tags = invocation
        .operands
        .windows(2)
        .skip(1)
        .filter(|pair| pair[0] == "tag");
    refspecs.extend(tags.map(|pair| [b":tags/", pair[1].as_bytes()].concat().into()));
    if invocation.on("stdin") {
        refspecs.extend(input::named(Path::new("-"))?.lines().map(BString::from));
    }
    // The refs of a bare mirror are there to be overwritten.
    if config.flag("core.bare") != Some(true) {
        refspecs.extend(of_remote("fetch").map(BString::from));
        // `--prune` leaves the tags that `--tags` asks for.
        let forces_tags = invocation.on("force")
            && (invocation.on("tags") || of_remote("tagopt").any(|option| option == "--tags"));
        refspecs.extend(
            (forces_tags || (prunes && is_on("prune-tags", "prunetags")))
                .then(|| ":refs/tags/*".into()),
        );
    }

    let mut changes = Vec::new();
    for refspec in refspecs {
        let local: BString = match refspec.rsplit_once_str(":") {
            None | Some((_, b"")) => continue,
            Some((_, local)) if local.starts_with(b"refs/") => local.into(),
            Some((_, local))
                if ["heads/", "tags/", "remotes/"]
                    .iter()
                    .any(|folder| local.starts_with_str(folder)) =>
            {
                [b"refs/", local].concat().into()
            }
            Some((_, local)) => [HEADS.as_bytes(), local].concat().into(),
        };
        let is_forced = refspec.starts_with(b"+") || invocation.on("force");
        match local.split_once_str("*") {
            // Outside these folders, git overwrites a ref without being forced.
            None if is_forced || !(local.starts_with_str(HEADS) || local.starts_with_str(TAGS)) => {
                changes.push(unknown(local))
            }
            Some((start, end)) if (is_forced || prunes) && !start.starts_with(b"refs/remotes/") => {
                let names = repo
                    .refs()?
                    .iter()
                    .map(|found| found.name.as_bytes())
                    .chain([SAVED_WORK.as_bytes()]);
                let covered = names.filter(|name| name.starts_with(start) && name.ends_with(end));
                changes.extend(
                    covered
                        .filter(|name| prunes || !name.starts_with_str(SAVED_WORK))
                        .map(|name| unknown(name.into())),
                );
            }
            _ => {}
        }
    }
    Ok(changes)
}
