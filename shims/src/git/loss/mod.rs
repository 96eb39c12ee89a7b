//! What a discard would lose, judged on the repository's present state.
//!
//! A wrong prediction must cost a needless save, and never work. So wherever a query fails or a name
//! does not resolve, the loss grows to all that is within the command's reach.

mod branches;
mod clean;
pub(crate) mod copies;
mod difference;
pub(crate) mod disk;
mod everything;
mod filters;
mod hidden;
mod ignored;
mod overwrite;
mod paths;
mod ref_changes;
mod revision;
mod scope;
mod stashes;
mod submodules;
mod worktrees;

use std::path::Path;

use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Harm, Response};
use ai_sandbox_support::message::some_of;

pub(super) use self::branches::RefChanges;
pub(super) use self::hidden::hidden_edits;
pub(super) use self::paths::Paths;
pub(super) use self::stashes::{all_stashes, one_stash};
pub(super) use self::submodules::submodules;
pub(super) use self::worktrees::{pruned_worktrees, removed_worktree};
/// The advice where another repository would go, which no save can hold.
pub(crate) const MOVE_REPOSITORY: &str = "move the nested repository out of that folder first";

/// Such as "would `verb` a.txt, b.txt"; `None` if no file is lost. Names are given from `top`.
/// If every file is incidental, the harm asks for a save in place of a refusal.
fn harm_of_files(loss: Loss, verb: &str, top: &Path) -> Option<Harm> {
    let is_incidental = loss.paths(false).next().is_none();
    let mut names: Vec<_> = loss
        .paths(is_incidental)
        .map(|path| path.strip_prefix(top).map_or(path.clone(), Into::into))
        .collect();
    names.sort();
    names.dedup();
    let (verb, response) = if is_incidental {
        ("put at risk", Response::Save)
    } else {
        (verb, Response::AsRuled)
    };
    let has_repository = loss
        .paths(is_incidental)
        .any(|path| disk::is_git_folder(&path));
    let advice = has_repository.then_some(MOVE_REPOSITORY).or(loss.advice);
    let harm = Harm {
        instead: advice.map(Into::into),
        response,
        ..Harm::would(format!("{verb} {}", some_of(&names)))
    };
    (!names.is_empty()).then(|| harm.losing(loss))
}
