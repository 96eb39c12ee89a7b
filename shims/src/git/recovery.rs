//! Whether a command would destroy the means to undo a recent mistake.

use std::ffi::OsStr;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use ai_sandbox_evaluate::{Answer, Harm, Invocation};
use ai_sandbox_git::object::loose_path;
use ai_sandbox_git::{GitError, Repo, Result, parse_id};

/// A day, less the time that may pass between git reading `1.day.ago` and our comparing it.
const GRACE: Duration = Duration::from_secs(24 * 60 * 60 - 60);

pub(super) fn expires_recent_reflog(repo: &Repo, invocation: &Invocation) -> Answer {
    let has_work = invocation.command != "reflog expire"
        || invocation.on("all")
        || !invocation.operands.is_empty();
    if !has_work || !runs_task(invocation, "reflog-expire") {
        return Ok(None);
    }
    for (option, key) in [
        ("expire", "reflogexpire"),
        ("expire-unreachable", "reflogexpireunreachable"),
    ] {
        let dates = match invocation.value(option) {
            Some(date) => vec![date],
            None => {
                let config = repo.config()?;
                let by_pattern = config.each("gc", key).map(|(_, date)| date);
                let general = config.get(&format!("gc.{key}")).into_iter();
                general.chain(by_pattern).map(OsStr::new).collect()
            }
        };
        for date in dates {
            if is_recent(repo, date)? {
                return Harm::when(true);
            }
        }
    }
    Ok(None)
}

pub(super) fn prunes_recent_objects(repo: &Repo, invocation: &Invocation) -> Answer {
    let date = match invocation.command {
        "prune" if invocation.off("expire") => None,
        "prune" => Some(invocation.value("expire").unwrap_or("now".as_ref())),
        "repack" => return repack(repo, invocation),
        _ if invocation.off("prune") || !runs_task(invocation, "gc") => None,
        _ => match invocation.value("prune") {
            None => repo.config()?.get("gc.pruneexpire").map(OsStr::new),
            given => given,
        },
    };
    Harm::when(date.map_or(Ok(false), |date| is_recent(repo, date))?)
}

/// `repack -a -d` is common and mostly drops nothing, so it is judged by what the packs hold.
fn repack(repo: &Repo, invocation: &Invocation) -> Answer {
    let expiry = invocation
        .value("cruft-expiration")
        .or(invocation.value("unpack-unreachable"));
    let drops_unreachable = match expiry {
        Some(date) => is_recent(repo, date)? && !invocation.on("expire-to"),
        None => invocation.on("a") && !invocation.any_on(&["A", "cruft", "keep-unreachable"]),
    };
    if !invocation.on("d") || !drops_unreachable {
        return Ok(None);
    }
    let objects = repo.git_path("objects")?;
    let is_old = |entry: io::Result<fs::DirEntry>| {
        entry
            .and_then(|entry| entry.metadata()?.modified())
            .is_ok_and(|time| !is_within_grace(time))
    };
    if fs::read_dir(objects.join("pack")).is_ok_and(|mut packs| packs.all(is_old)) {
        return Ok(None);
    }
    let report = repo.git("fsck --unreachable --connectivity-only --no-progress");
    let is_packed_and_unreachable = |line: &String| {
        let id = line
            .strip_prefix("unreachable ")
            .and_then(|rest| parse_id(rest.rsplit(' ').next()?));
        id.is_some_and(|id| !objects.join(loose_path(id)).exists())
    };
    Harm::when(report.lines()?.iter().any(is_packed_and_unreachable))
}

/// `git maintenance run` does only the tasks that it is given, if any, and `gc` takes in the others.
fn runs_task(invocation: &Invocation, task: &str) -> bool {
    let mut tasks = invocation.values("task").peekable();
    tasks.peek().is_none()
        || tasks.any(|given| given.eq_ignore_ascii_case(task) || given.eq_ignore_ascii_case("gc"))
}

fn is_recent(repo: &Repo, date: &OsStr) -> Result<bool> {
    let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(cutoff(repo, date)?));
    Ok(time.is_none_or(is_within_grace))
}

fn is_within_grace(time: SystemTime) -> bool {
    time.elapsed().map_or(true, |age| age < GRACE)
}

/// The Unix time that git reads an expiry date as.
pub(super) fn cutoff(repo: &Repo, date: &OsStr) -> Result<u64> {
    if date == "now" || date == "all" {
        return Ok(u64::MAX);
    }
    let query = repo.git("config --type=expiry-date --default").arg(date);
    let query = query.args(["--get", "ai-sandbox.unset"]);
    let printed = query.with(|it| it.env("GIT_CONFIG", "/dev/null")).text()?;
    printed.parse().map_err(|_| GitError::garbled("config"))
}
