//! The names of the refs that hold saved work, for each of its three makers.
//!
//! | Maker | Name below [`PREFIX`] | What the ref points to |
//! |---|---|---|
//! | a shim | `TIME-RANDOM` | a commit with a manifest |
//! | the gateway | the object's own id | the tip that a push dropped |
//! | a pod | `MEMBER/PIECE` | a branch, tag, stash, save or working tree that was not pushed |

use std::hash::{BuildHasher, RandomState};

use ai_sandbox_denylist::known::SAVED_WORK;
use jiff::Timestamp;

use crate::{ObjectId, parse_id};

/// How the name of every save's ref begins.
pub const PREFIX: &str = constcat::concat!(SAVED_WORK, "saved/");
/// Where a sandbox keeps the files of a worktree that only it has.
pub const WORKTREES: &str = constcat::concat!(SAVED_WORK, "worktrees/");
/// How the names of the shims' saves begin among the refs of a pod.
pub const POD_DISCARDS: &str = "discards/";
/// The folder in git's own that holds the private parts of all saves.
pub const PRIVATE_FOLDER: &str = "ai-sandbox-saved";
/// The message of the commit in which a pod saves a working tree's files. Its first parent is HEAD, if there was one.
pub const UNCOMMITTED_MESSAGE: &str = "Uncommitted changes";
/// The message of that commit's last parent, if the index differed from HEAD.
pub const STAGED_MESSAGE: &str = "Staged changes";

/// Who has made a save.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Maker {
    Shim,
    Gateway,
    Pod,
}

impl Maker {
    /// The maker of the ref that has this name after [`PREFIX`].
    pub fn of(name: &[u8]) -> Self {
        match parse_id(name) {
            Some(_) => Self::Gateway,
            None if name.contains(&b'/') => Self::Pod,
            None => Self::Shim,
        }
    }
}

/// What a pod saves of one working tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorktreePart {
    /// HEAD with the edited and untracked files.
    Whole,
    /// The same without the untracked files, for a forge that rejects the whole.
    Tracked,
    /// HEAD alone, for a forge that rejects that too.
    Head,
    /// The changes that a stopped rebase or merge had put aside.
    Autostash,
    /// The commit from which a stopped rebase had started.
    BeforeRebase,
}

/// The id of a new save by a shim. Ids sort by time, and the end keeps two saves of one millisecond apart.
pub(super) fn new_discard_id(now: Timestamp) -> String {
    let random = RandomState::new().hash_one(now) & 0xff_ffff;
    format!("{}-{random:06x}", now.strftime("%Y%m%d-%H%M%S%3f"))
}

/// Whether the text has the form that [`new_discard_id`] gives.
pub(super) fn is_discard_id(text: &str) -> bool {
    let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    text.split('-').map(str::len).eq([8, 9, 6]) && text.split('-').all(is_hex)
}

/// The ref in which the gateway keeps a tip that a push drops.
pub fn dropped_tip(id: ObjectId) -> String {
    format!("{PREFIX}{id}")
}

/// How the refs of one pod begin. A branch, tag or other ref follows under its own name without `refs/`.
pub fn pod_prefix(member: &str) -> String {
    format!("{PREFIX}{member}/")
}

/// The name of a shim's save in a pod, after [`pod_prefix`]. `None` if the ref is not that of one.
pub fn pod_discard(reference: &[u8]) -> Option<String> {
    let id = str::from_utf8(reference).ok()?.strip_prefix(PREFIX)?;
    is_discard_id(id).then(|| format!("{POD_DISCARDS}{id}"))
}

/// The name of `stash@{number}`, after [`pod_prefix`].
pub fn pod_stash(number: usize) -> String {
    format!("stash/{number}")
}

/// The name of a part of a working tree, after [`pod_prefix`]. The main working tree has the number 0.
pub fn pod_worktree(number: usize, part: WorktreePart) -> String {
    let ending = match part {
        WorktreePart::Whole => "",
        WorktreePart::Tracked => "-tracked",
        WorktreePart::Head => "-head",
        WorktreePart::Autostash => "-autostash",
        WorktreePart::BeforeRebase => "-before-rebase",
    };
    match number {
        0 => format!("worktree{ending}"),
        _ => format!("worktree-{number}{ending}"),
    }
}

/// The number and the part that [`pod_worktree`] gives this name for.
pub(super) fn read_pod_worktree(name: &[u8]) -> Option<(usize, WorktreePart)> {
    use WorktreePart::{Autostash, BeforeRebase, Head, Tracked, Whole};
    let name = str::from_utf8(name).ok()?;
    let number = name.split('-').find_map(|word| word.parse().ok());
    let parts = [Whole, Tracked, Head, Autostash, BeforeRebase];
    let candidates = parts.map(|part| (number.unwrap_or(0), part));
    let fits = |&(number, part): &_| pod_worktree(number, part) == name;
    candidates.into_iter().find(fits)
}
