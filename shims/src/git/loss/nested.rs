//! Other repositories that a command would delete. One that a fresh clone could replace is no loss.

use std::path::Path;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_git::{Repo, Result, disk};

use super::overwrite::Overwrite;
use super::unpushed;

/// Takes out of `loss` each repository whose tree is clean and whose commits are all on a remote.
/// Its ignored files stay in. A repository about which git cannot be asked stays in as a whole.
pub(super) fn without_replaceable(repo: &Repo, policy: &Policy, mut loss: Loss) -> Loss {
    let mut remains = Vec::new();
    for tree in &mut loss.trees {
        let links = tree.files.iter().filter(|it| disk::is_git_folder(&it.path));
        let mut tops = Vec::from_iter(links.filter_map(|it| Some(it.path.parent()?.to_owned())));
        // A repository sorts before those inside it, which it then answers for.
        tops.sort();
        tops.dedup_by(|inner, outer| inner.starts_with(outer));
        for top in tops.iter().filter(|top| top.file_name().is_some()) {
            if let Ok(Some(rest)) = loss_if_replaceable(repo, policy, &tree.root.join(top)) {
                tree.files
                    .retain(|file| file.staged.is_some() || !file.path.starts_with(top));
                remains.extend(rest.trees);
            }
        }
    }
    loss.trees.retain(|tree| !tree.files.is_empty());
    loss.trees.extend(remains);
    loss
}

/// What a fresh clone would lack of the repository at `top`; `None` if that is more than ignored files.
fn loss_if_replaceable(outer: &Repo, policy: &Policy, top: &Path) -> Result<Option<Loss>> {
    let repo = outer.at(top);
    if repo.top()? != Some(top) {
        return Ok(None);
    }
    // A `.git` that is a file only points to the refs, which stay.
    let git_folder = top.join(".git");
    let tips = if disk::is_folder(&git_folder) {
        "--all"
    } else {
        "HEAD"
    };
    let query = repo.git(&format!("rev-list -n1 {tips} --not --remotes --"));
    if !query.output()?.is_empty()
        || disk::may_exist(&git_folder.join("worktrees"))
        || unpushed::in_submodules(outer, top)?.is_some()
    {
        return Ok(None);
    }
    let loss = without_replaceable(&repo, policy, Overwrite::removal().loss(&repo, policy)?);
    let mut files = loss.trees.iter().flat_map(|tree| &tree.files);
    let is_clean = files.all(|file| file.is_incidental && file.staged.is_none());
    Ok(is_clean.then_some(loss))
}
