//! What is lost with a linked worktree: its files, its index, and the commits that only its HEAD holds.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::{Blob, CommitKind, Loss, LostCommit};
use ai_sandbox_evaluate::{Answer, Harm, Invocation, Response};
use ai_sandbox_support::message::{some_of, word};

use super::copies::{SurvivingCopies, Version};
use super::overwrite::Overwrite;
use super::{disk, harm_of_files, submodules};
use crate::git::porcelain::{self, GITLINK};
use crate::git::query::QueryError;
use crate::git::recovery::cutoff;
use crate::git::repo::{HEADS, Repo, Result};

/// `git worktree remove`. Without force git stops at a change that it can see, but config can hide any.
pub(crate) fn removed_worktree(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Answer {
    let Some(root) = find(repo, invocation)? else {
        return Ok(None);
    };
    // A worktree's submodules keep their objects in its own git folder, which goes with it.
    if invocation.on("force")
        && let Some(submodule) = submodules::with_unpushed_commits(repo, &root)?
    {
        let harm = Harm::would(format!(
            "drop the unpushed commits of the submodule {}",
            word(submodule)
        ));
        return Ok(Some(
            harm.advising("push those commits from the submodule first"),
        ));
    }
    let other = repo.at(&root);
    let mut loss = Overwrite::removal().loss(&other, policy)?;
    let detached = detached(repo, other.resolve("HEAD")?)?;
    let is_detached = detached.is_some();
    loss.commits.extend(
        detached
            .into_iter()
            .chain(autostashes(repo, other.git_dir()?)?),
    );
    Ok(
        if loss.commits.is_empty() || loss.paths(false).next().is_some() {
            harm_of_files(
                loss,
                "discard uncommitted work in",
                root.parent().unwrap_or(&root),
            )
        } else if is_detached {
            let harm = Harm::would("drop commits that are on no branch".to_owned());
            Some(
                harm.advising(
                    "put the commits on a branch first, with git switch -c in that worktree",
                )
                .losing(loss),
            )
        } else {
            let harm = Harm::would(
                "drop the edits that an unfinished rebase or merge has stashed".to_owned(),
            );
            Some(harm.answered_by(Response::Save).losing(loss))
        },
    )
}

/// The edits that a rebase or a merge has put aside, in the worktree whose git folder this is.
fn autostashes(repo: &Repo, folder: &Path) -> Result<Vec<LostCommit>> {
    let name = folder.file_name().unwrap_or_default().as_bytes();
    let mut ids =
        Vec::from_iter(repo.resolve([b"worktrees/", name, b"/MERGE_AUTOSTASH"].concat())?);
    for file in ["rebase-merge/autostash", "rebase-apply/autostash"].map(|name| folder.join(name)) {
        if disk::may_exist(&file) {
            ids.push(fs::read_to_string(file)?.trim().to_owned());
        }
    }
    Ok(ids
        .into_iter()
        .map(|id| LostCommit {
            id,
            kind: CommitKind::Stash,
            label: "autostash".into(),
        })
        .collect())
}

/// The commands that make git forget a worktree whose folder is missing. From inside a container, every
/// worktree that is not mounted looks like that.
pub(crate) fn pruned_worktrees(repo: &Repo, invocation: &Invocation) -> Answer {
    if invocation.command == "worktree remove" && find(repo, invocation)?.is_some() {
        return Ok(None);
    }
    let folders = match fs::read_dir(repo.common_dir()?.join("worktrees")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        listing => listing
            .and_then(|entries| entries.collect::<io::Result<Vec<_>>>())
            .map_err(QueryError::from)?,
    };
    let (mut loss, mut names) = (Loss::default(), Vec::new());
    for entry in folders {
        let folder = entry.path();
        let link = fs::read(folder.join("gitdir"))
            .ok()
            .map(|text| folder.join(porcelain::path(text.trim_ascii_end())));
        if link.as_ref().is_some_and(|link| link.exists()) || is_spared(repo, invocation, &folder)?
        {
            continue;
        }
        let head =
            repo.resolve([b"worktrees/", entry.file_name().as_bytes(), b"/HEAD"].concat())?;
        let (root, before) = (
            link.as_deref().and_then(Path::parent).unwrap_or(&folder),
            (loss.trees.len(), loss.commits.len()),
        );
        let copies = SurvivingCopies {
            without_reflogs: true,
            ..SurvivingCopies::default()
        };
        loss.add(
            root,
            copies.lost(repo, root, staged(repo, &folder, head.as_deref())?),
        );
        loss.commits.extend(
            detached(repo, head)?
                .into_iter()
                .chain(autostashes(repo, &folder)?),
        );
        names.extend((before != (loss.trees.len(), loss.commits.len())).then(|| entry.file_name()));
    }
    let effect = format!(
        "drop the commits or staged files of a worktree whose folder is not here: {}",
        some_of(names)
    );
    Ok((!loss.is_empty()).then(|| Harm::would(effect).losing(loss)))
}

/// Whether `git worktree prune` leaves a missing worktree alone, because it is locked or was used lately.
fn is_spared(repo: &Repo, invocation: &Invocation, folder: &Path) -> Result<bool> {
    if invocation.command != "worktree prune" {
        return Ok(false);
    }
    let last_use = folder
        .join("index")
        .metadata()
        .ok()
        .filter(|_| folder.join("gitdir").is_file())
        .and_then(|index| u64::try_from(index.mtime()).ok());
    Ok(match invocation.value("expire").zip(last_use) {
        _ if folder.join("locked").exists() => true,
        Some((date, last_use)) => last_use > cutoff(repo, date)?,
        None => false,
    })
}

/// The versions that the index in a worktree's git folder has, and its HEAD lacks.
fn staged(repo: &Repo, folder: &Path, head: Option<&str>) -> Result<Vec<Version>> {
    let head = match head {
        Some(head) => head.to_owned(),
        None => repo.git("hash-object -t tree --stdin")?.lines()?.concat(),
    };
    let query = repo
        .git("diff-index --cached --raw -z --no-renames --diff-filter=AMT")?
        .args([&head, "--"]);
    let (mut versions, mut blob) = (Vec::new(), None);
    query
        .with(|command| command.env("GIT_INDEX_FILE", folder.join("index")))
        .records(|record| match blob.take() {
            None => {
                blob =
                    porcelain::fields(record, b' ').map(|([_, mode, _, id], _)| Blob::new(mode, id))
            }
            Some(blob) if blob.mode == GITLINK => {}
            Some(blob) => versions.push(Version::staged(porcelain::path(record), blob)),
        })?;
    Ok(versions)
}

/// A worktree's HEAD, if no branch or tag reaches it. A restore gives it a branch.
fn detached(repo: &Repo, head: Option<String>) -> Result<Option<LostCommit>> {
    let Some(id) = head else {
        return Ok(None);
    };
    let unheld = repo
        .git("rev-list -n1")?
        .args([&id, "--not", "--branches", "--remotes", "--tags", "--"])
        .output();
    let label = format!("{HEADS}detached-{id:.12}").into();
    Ok(
        (!unheld.is_ok_and(|commits| commits.is_empty())).then_some(LostCommit {
            id,
            kind: CommitKind::Branch,
            label,
        }),
    )
}

/// The worktree that the command names, if its folder is here. git takes a worktree's path or, first,
/// an ending of it that no other shares.
fn find(repo: &Repo, invocation: &Invocation) -> Result<Option<PathBuf>> {
    let Some(name) = invocation.operand(0) else {
        return Ok(None);
    };
    let mut roots = Vec::new();
    repo.git("worktree list --porcelain -z")?
        .records(|record| roots.extend(record.strip_prefix(b"worktree ").map(porcelain::path)))?;
    let ignores_case = repo.config()?.flag("core.ignorecase") == Some(true);
    let spelled = |path: &Path| {
        if ignores_case {
            path.as_os_str().to_ascii_lowercase()
        } else {
            path.into()
        }
    };
    let ending = spelled(&porcelain::path(
        &[
            b"/",
            name.as_bytes()
                .strip_prefix(b"/")
                .unwrap_or(name.as_bytes()),
        ]
        .concat(),
    ));
    let mut by_ending = roots
        .iter()
        .filter(|root| spelled(root).as_bytes().ends_with(ending.as_bytes()));
    let real = |path: &Path| Some(spelled(&fs::canonicalize(path).ok()?));
    let path = real(&repo.directory().join(name));
    let found = match (by_ending.next(), by_ending.next()) {
        (Some(only), None) => Some(only),
        _ => roots
            .iter()
            .find(|root| path.is_some() && real(root) == path),
    };
    // The main worktree comes first, and cannot be removed.
    Ok(found
        .filter(|root| Some(*root) != roots.first() && disk::may_exist(&root.join(".git")))
        .cloned())
}
