//! Asks a remote which refs it has, and which of its branches is the default.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use ai_sandbox_decisions::places;
use ai_sandbox_evaluate::Unknown;
use ai_sandbox_git::repo::{HEADS, REMOTES};
use ai_sandbox_git::{GitCommand, GitError, ObjectId, Repo, parse_id};
use ai_sandbox_support::{StateError, StateFile, Versioned, clock};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::network::{TIME_LIMIT, is_local, online};

/// How long the name of a default branch is taken on trust, in seconds.
const FRESH: u64 = 60;
/// How long it is kept for the times when the remote does not answer, in seconds.
const KEPT: u64 = 30 * 24 * 60 * 60;

/// The default branches that remotes have named, by a hash of the URL, which may hold a password.
#[derive(Default, Deserialize, Serialize)]
struct Remembered {
    remotes: BTreeMap<String, Named>,
}

#[derive(Deserialize, Serialize)]
struct Named {
    branch: String,
    /// When the remote named it, in seconds since 1970.
    time: u64,
}

impl Versioned for Remembered {
    const VERSION: u32 = 1;
}

/// The refs that a remote has, by their full names.
pub(super) type RemoteRefs = BTreeMap<String, ObjectId>;

pub(super) fn refs(repo: &Repo, url: &str) -> Result<RemoteRefs, GitError> {
    let query = ask(repo, url, "ls-remote --refs");
    let listing = query.start()?.output_within(TIME_LIMIT)?;
    let entry = |line: &[u8]| {
        let (id, name) = line.split_once_str("\t")?;
        Some((name.to_str_lossy().into_owned(), parse_id(id)?))
    };
    let refs: Option<_> = listing.lines().map(entry).collect();
    refs.ok_or_else(|| GitError::garbled("ls-remote"))
}

/// Brings the objects of these refs into the repository, and changes none of its own refs.
pub(super) fn fetch_objects(repo: &Repo, url: &str, names: &[&str]) -> Result<(), GitError> {
    let words = "fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc --refmap=";
    ask(repo, url, words).args(names).run()
}

/// The branch that the remote at `url` has for its default. If it does not answer, that is the one it last named.
pub(crate) fn default_branch(repo: &Repo, url: &str) -> Result<Option<String>, Unknown> {
    let folder = match places::state() {
        Some(folder) if !is_local(url) => folder,
        _ => return Ok(head(repo, url).unwrap_or_default()),
    };
    let file = StateFile::<Remembered>::new(folder.join("default-branches.json"));
    let (key, now) = (hex::encode(Sha256::digest(url)), clock::now().as_secs());
    let earlier = match file.load() {
        Ok(remembered) => remembered.unwrap_or_default().remotes.remove(&key),
        // A home that cannot be used only means that the remote is asked each time.
        Err(StateError::Path(_)) => None,
        Err(damaged) => return Err(Unknown::Input(Rc::new(damaged))),
    };
    if let Some(named) = &earlier
        && now.abs_diff(named.time) < FRESH
    {
        return Ok(Some(named.branch.clone()));
    }
    let Ok(answer) = head(repo, url) else {
        return Ok(earlier.map(|named| named.branch));
    };
    if let Some(branch) = answer.clone() {
        let _ = file.update(|Remembered { remotes }| {
            remotes.retain(|_, named| now.abs_diff(named.time) < KEPT);
            remotes.insert(key, Named { branch, time: now });
        });
    }
    Ok(answer)
}

/// What `refs/remotes/REMOTE/HEAD` points to. For a remote without one, such as a URL, that of every remote.
pub(crate) fn noted_default_branches(
    repo: &Repo,
    remote: Option<&str>,
) -> Result<Vec<String>, GitError> {
    let own_folder = remote.map(|remote| format!("{REMOTES}{remote}/").into_bytes());
    let (mut own, mut all) = (Vec::new(), Vec::new());
    for (name, target) in repo.remote_heads()? {
        if let Some(folder) = name.strip_suffix(b"HEAD")
            && let Some(branch) = target.strip_prefix(folder)
        {
            all.push(branch.to_str_lossy().into_owned());
            if own_folder.as_deref() == Some(folder) {
                own.extend(all.last().cloned());
            }
        }
    }
    Ok(if own.is_empty() { all } else { own })
}

/// The branch that a remote's HEAD points to. An empty remote names none.
fn head(repo: &Repo, url: &str) -> Result<Option<String>, GitError> {
    // Every push waits for this, so a remote that is out of reach must not hold it up for long.
    const PATIENCE: Duration = Duration::from_secs(10);
    let query = ask(repo, url, "ls-remote --symref").arg("HEAD");
    let listing = query.start()?.output_within(PATIENCE)?;
    Ok(listing.to_str_lossy().lines().find_map(|line| {
        let target = line.strip_prefix("ref: ")?.strip_suffix("\tHEAD")?;
        target.strip_prefix(HEADS).map(str::to_owned)
    }))
}

/// `git WORDS -- URL`, for a URL that the user's `insteadOf` rules have rewritten already.
fn ask(repo: &Repo, url: &str, words: &str) -> GitCommand {
    // The longest prefix wins, so this keeps those rules from applying again. `-c` would cut a key at `=`.
    let start = url.split('=').next().unwrap_or(url);
    let unchanged = format!("url.{start}.insteadOf={start}");
    let settings = [
        &unchanged,
        "core.fsmonitor=false",
        "core.hooksPath=/dev/null",
    ];
    online(repo.git_with(&settings, words)).args(["--", url])
}
