//! Keeps the work that the agent has left in a worktree which the host does not have, such as one in `/tmp`.

use std::path::{Path, PathBuf};

use ai_sandbox_git::saved::names::WORKTREES;
use ai_sandbox_git::{Git, GitError};
use ai_sandbox_support::message::word;

use super::work::{linked_worktrees, working_tree};
use crate::git::users_git;
use crate::{LaunchError, Result, say, warn};

/// Puts the files of each worktree outside the `shared` folders on a ref, and names it.
pub(super) fn keep(shared: &[PathBuf]) -> Result<()> {
    let git = users_git(Path::new("."));
    let worktrees = linked_worktrees(&git).map_err(LaunchError::git("list the worktrees"))?;
    for folder in worktrees {
        if !shared.iter().any(|own| folder.starts_with(own))
            && let Err(error) = keep_one(&git.at(&folder))
        {
            warn(
                &format!("the work in {} was not kept", word(&folder)),
                error,
            );
        }
    }
    Ok(())
}

fn keep_one(git: &Git) -> Result<(), GitError> {
    let head = git.command("rev-parse --verify HEAD").id().ok();
    let is_on_a_branch = git.command("symbolic-ref --quiet HEAD").run().is_ok();
    let pieces = working_tree(git, 0)?;
    let Some(all) = pieces.last().and_then(|piece| piece.first()) else {
        return Ok(());
    };
    if Some(all.id) == head && is_on_a_branch {
        return Ok(());
    }
    // With the tree in its name, the ref stays one for as long as the files stay the same.
    let tree = git
        .command(&format!("rev-parse --short {}^{{tree}}", all.id))
        .text()?;
    let name = format!("{WORKTREES}{tree}");
    git.command(&format!("update-ref --create-reflog {name} {}", all.id))
        .run()?;
    say(format_args!(
        "the worktree {} exists only in the sandbox, so its work is kept; get it with: git worktree add FOLDER {name}",
        word(git.folder())
    ));
    Ok(())
}
