//! What is lost with a linked worktree: its files, its index, and the commits that only its HEAD holds.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::{CommitKind, Loss, LostCommit};
use ai_sandbox_evaluate::{Answer, Harm, Invocation, Response};
use ai_sandbox_git::copies::{SurvivingCopies, Version};
use ai_sandbox_git::porcelain::{self, GITLINK};
use ai_sandbox_git::saved::branch_for_head;
use ai_sandbox_git::{GitError, ObjectId, Repo, Result, disk, parse_id};
use ai_sandbox_support::files::if_found;
use ai_sandbox_support::message::{some_of, word};

use super::overwrite::Overwrite;
use super::{harm_of_files, nested, unpushed};
use crate::git::recovery::cutoff;

/// `git worktree remove`. Without force git stops at a change that it can see, but config can hide any.
pub(crate) fn removed_worktree(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Answer {
    let Some(root) = find(repo, invocation)? else {
        return Ok(None);
    };
    // A worktree's submodules keep their objects in its own git folder, which goes with it.
    if invocation.on("force")
        && let Some(submodule) = unpushed::in_submodules(repo, &root)?
    {
        let submodule = word(submodule);
        let harm = Harm::would(format!(
            "drop the unpushed commits of the submodule {submodule}"
        ));
        let advice = "push those commits from the submodule first";
        return Ok(Some(harm.advising(advice)));
    }
    let other = repo.at(&root);
    let loss = Overwrite::removal().loss(&other, policy)?;
    let mut loss = nested::without_replaceable(repo, policy, loss);
    if let Some(head) = other.resolve("HEAD")? {
        loss.commits.extend(branch_for_head(repo, head, &[]));
    }
    let is_detached = !loss.commits.is_empty();
    loss.commits.extend(autostashes(repo, other.git_dir()?)?);
    if loss.commits.is_empty() || loss.has_decisive_files() {
        let top = root.parent().unwrap_or(&root);
        return Ok(harm_of_files(loss, "discard uncommitted work in", top));
    }
    let harm = if is_detached {
        Harm::would("drop commits that are on no branch".to_owned())
            .advising("put the commits on a branch first, with git switch -c in that worktree")
    } else {
        Harm::would("drop the edits that an unfinished rebase or merge has stashed".to_owned())
            .answered_by(Response::Save)
    };
    Ok(Some(harm.losing(loss)))
}

/// The edits that a rebase or a merge has put aside, in the worktree whose git folder this is.
fn autostashes(repo: &Repo, folder: &Path) -> Result<Vec<LostCommit>> {
    let name = folder.file_name().unwrap_or_default().as_bytes();
    let mut ids =
        Vec::from_iter(repo.resolve([b"worktrees/", name, b"/MERGE_AUTOSTASH"].concat())?);
    for file in ["rebase-merge/autostash", "rebase-apply/autostash"].map(|name| folder.join(name)) {
        if disk::may_exist(&file) {
            ids.extend(parse_id(fs::read(file)?.trim_ascii()));
        }
    }
    let stash = |id| LostCommit::new(id, CommitKind::Stash, "autostash");
    Ok(ids.into_iter().map(stash).collect())
}

/// The commands that make git forget a worktree whose folder is missing. From inside a container, every
/// worktree that is not mounted looks like that.
pub(crate) fn pruned_worktrees(repo: &Repo, invocation: &Invocation) -> Answer {
    if invocation.command == "worktree remove" && find(repo, invocation)?.is_some() {
        return Ok(None);
    }
    let listing = if_found(fs::read_dir(repo.common_dir()?.join("worktrees")));
    let (mut loss, mut names) = (Loss::default(), Vec::new());
    for entry in listing.map_err(GitError::from)?.into_iter().flatten() {
        let entry = entry.map_err(GitError::from)?;
        let (folder, name) = (entry.path(), entry.file_name());
        let text = fs::read(folder.join("gitdir")).ok();
        let link = text.map(|text| folder.join(porcelain::path(text.trim_ascii_end())));
        if link.as_deref().is_some_and(Path::exists) || is_spared(repo, invocation, &folder)? {
            continue;
        }
        let head = repo.resolve([b"worktrees/", name.as_bytes(), b"/HEAD"].concat())?;
        let root = link.as_deref().and_then(Path::parent).unwrap_or(&folder);
        let staged = staged(repo, &folder, head)?;
        let mut own = SurvivingCopies::without_reflogs().loss(repo, root, staged);
        if let Some(head) = head {
            own.commits.extend(branch_for_head(repo, head, &[]));
        }
        own.commits.extend(autostashes(repo, &folder)?);
        if !own.is_empty() {
            names.push(name);
            loss.trees.extend(own.trees);
            loss.commits.extend(own.commits);
        }
    }
    if loss.is_empty() {
        return Ok(None);
    }
    let effect = "drop the commits or staged files of a worktree whose folder is not here";
    let harm = Harm::would(format!("{effect}: {}", some_of(names)));
    Ok(Some(harm.losing(loss)))
}

/// Whether `git worktree prune` leaves a missing worktree alone, because it is locked or was used lately.
fn is_spared(repo: &Repo, invocation: &Invocation, folder: &Path) -> Result<bool> {
    if invocation.command != "worktree prune" {
        return Ok(false);
    }
    if folder.join("locked").exists() {
        return Ok(true);
    }
    if let Some(date) = invocation.value("expire")
        && folder.join("gitdir").is_file()
        && let Ok(index) = folder.join("index").metadata()
        && let Ok(last_use) = u64::try_from(index.mtime())
    {
        return Ok(last_use > cutoff(repo, date)?);
    }
    Ok(false)
}

/// The versions that the index in a worktree's git folder has, and its HEAD lacks.
fn staged(repo: &Repo, folder: &Path, head: Option<ObjectId>) -> Result<Vec<Version>> {
    let head = match head {
        Some(head) => head,
        None => repo.object_store()?.0.empty_tree(),
    };
    let query = format!("diff-index --cached --raw -z --no-renames --diff-filter=AMT {head} --");
    let (query, index) = (repo.git(&query), folder.join("index"));
    let output = query.with(|it| it.env("GIT_INDEX_FILE", index)).output()?;
    let records: Vec<_> = output.split(|&byte| byte == 0).collect();
    let mut versions = Vec::new();
    for [change, path] in records.as_chunks().0 {
        if let Some(([_, mode, _, id], _)) = porcelain::fields(change, b' ')
            && let Some(blob) = porcelain::blob(mode, id)
            && blob.mode != GITLINK
        {
            versions.push(Version::staged(porcelain::path(path), blob));
        }
    }
    Ok(versions)
}

/// The worktree that the command names, if its folder is here. git takes a worktree's path or, first,
/// an ending of it that no other shares.
fn find(repo: &Repo, invocation: &Invocation) -> Result<Option<PathBuf>> {
    let Some(name) = invocation.operand(0) else {
        return Ok(None);
    };
    let mut roots = Vec::new();
    repo.git("worktree list --porcelain -z")
        .records(|record| roots.extend(record.strip_prefix(b"worktree ").map(porcelain::path)))?;
    let ignores_case = repo.config()?.flag("core.ignorecase") == Some(true);
    let spelled = |path: &Path| {
        if ignores_case {
            path.as_os_str().to_ascii_lowercase()
        } else {
            path.into()
        }
    };
    let relative = name
        .as_bytes()
        .strip_prefix(b"/")
        .unwrap_or(name.as_bytes());
    let ending = spelled(&porcelain::path(&[b"/", relative].concat()));
    let has_ending = |root: &&PathBuf| spelled(root).as_bytes().ends_with(ending.as_bytes());
    let mut by_ending = roots.iter().filter(has_ending);
    let real = |path: &Path| Some(spelled(&fs::canonicalize(path).ok()?));
    let path = real(&repo.directory().join(name));
    let found = match (by_ending.next(), by_ending.next()) {
        (Some(only), None) => Some(only),
        _ if path.is_some() => roots.iter().find(|root| real(root) == path),
        _ => None,
    };
    // The main worktree comes first, and cannot be removed.
    let is_linked =
        |root: &&PathBuf| Some(*root) != roots.first() && disk::may_exist(&root.join(".git"));
    Ok(found.filter(is_linked).cloned())
}
