//! What a discard would lose, judged on the repository's present state.
//!
//! A wrong prediction must cost a needless save, and never work. So wherever a query fails or a name
//! does not resolve, the loss grows to all that is within the command's reach.

mod branches;
mod clean;
mod difference;
mod everything;
mod hidden;
mod ignored;
mod nested;
mod overwrite;
mod paths;
mod ref_changes;
mod revision;
mod scope;
mod stashes;
mod submodules;
mod unpushed;
mod worktrees;

use std::collections::BTreeSet;
use std::path::Path;

use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Harm, Response};
use ai_sandbox_git::disk;
use ai_sandbox_support::message::some_of;

pub(super) use self::branches::RefChanges;
pub(super) use self::hidden::hidden_edits;
pub(super) use self::paths::Paths;
pub(super) use self::stashes::{all_stashes, one_stash};
pub(super) use self::submodules::submodules;
pub(super) use self::worktrees::{pruned_worktrees, removed_worktree};

/// The advice where another repository would go, which no save can hold.
pub(crate) const MOVE_REPOSITORY: &str = "move the nested repository out of that folder first";

/// A harm such as "would `verb` a.txt, b.txt"; `None` if no file is lost. Names are given from `top`.
/// If every file is incidental, the harm asks for a save in place of a refusal.
fn harm_of_files(loss: Loss, verb: &str, top: &Path) -> Option<Harm> {
    let (verb, response) = if loss.has_decisive_files() {
        (verb, Response::AsRuled)
    } else {
        ("put at risk", Response::Save)
    };
    let paths = loss.chief_paths();
    if paths.is_empty() {
        return None;
    }
    let advice = if paths.iter().any(|path| disk::is_git_folder(path)) {
        Some(MOVE_REPOSITORY)
    } else {
        loss.advice
    };
    let names = paths.iter().map(|it| it.strip_prefix(top).unwrap_or(it));
    let harm = Harm {
        instead: advice.map(Into::into),
        response,
        ..Harm::would(format!("{verb} {}", some_of(BTreeSet::from_iter(names))))
    };
    Some(harm.losing(loss))
}
