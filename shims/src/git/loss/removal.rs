//! Commands that remove files outright: `clean`, `worktree remove` and the forced `submodule` commands.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::files::{self, Threatened};
use super::keepers::Keepers;
use super::overwrite::{Overwrite, Source, Takes};
use super::{CommitKind, Loss, LostCommit};
use crate::git::porcelain::{self, GITLINK};
use crate::git::query::QueryError;
use crate::git::repo::{Repo, Result, normalise};
use crate::invocation::Invocation;
use crate::judge::{Answer, Doubt, Harm};
use crate::text::word;

/// Judged by git's own dry run, which can list more than the pathspec suggests.
pub(crate) fn clean(repo: &Repo, invocation: &Invocation) -> Answer {
    let forces = invocation
        .options
        .iter()
        .filter(|given| given.name == "force")
        .rev()
        .take_while(|given| given.on)
        .count();
    if forces == 0
        && !invocation.on("interactive")
        && repo.config()?.flag("clean.requireforce") != Some(false)
    {
        return Ok(None);
    }
    let is_sparse = invocation.command != "clean";
    let mut query = repo
        .git(invocation.command)?
        .arg("--dry-run")
        .args(std::iter::repeat_n("-f", forces));
    query = query.args(
        ["d", "x", "X"]
            .into_iter()
            .filter(|flag| invocation.on(flag))
            .map(|flag| format!("-{flag}")),
    );
    for pattern in invocation.values("exclude") {
        query = query.arg("-e").arg(pattern);
    }
    // What the dry run rejects, the real one does too.
    let listing = query
        .args((!is_sparse).then_some("--"))
        .args(&invocation.operands)
        .answer()?
        .unwrap_or_default();
    let listed: Vec<_> = listing
        .split(|&byte| byte == b'\n')
        .filter_map(|line| line.strip_prefix(b"Would remove "))
        .collect();
    let Some(top) = (if listed.is_empty() { None } else { repo.top()? }) else {
        return Ok(None);
    };
    let here = if is_sparse {
        top.to_owned()
    } else {
        repo.pathspec_base(top)
    };
    let mut threatened = Vec::new();
    for name in listed {
        let path =
            normalise(&here.join(porcelain::unquote(name).ok_or(QueryError::Garbled("clean"))?));
        let path = path
            .strip_prefix(top)
            .map_err(|_| QueryError::Garbled("clean"))?;
        threatened.extend(files::below(top, path).into_iter().map(Threatened::on_disk));
    }
    let keepers = Keepers::named(repo, &["HEAD", "refs/stash^3"])?;
    let loss = Loss::of_files(top, files::not_kept(repo, top, threatened, &keepers)?);
    Ok(loss.into_harm("delete", top))
}

pub(crate) fn worktree(repo: &Repo, invocation: &Invocation) -> Answer {
    let Some(root) = invocation
        .operand(0)
        .map(|name| find_worktree(repo, name.as_ref()))
        .transpose()?
        .flatten()
    else {
        return Ok(None);
    };
    let other = repo.at(&root);
    other
        .top()?
        .ok_or(Doubt::Unknowable("git cannot open that worktree"))?;
    let is_forced = invocation.on("force");
    if is_forced && let Some(submodule) = with_unpushed_commits(repo, &root)? {
        return Ok(Some(Harm::would(format!(
            "drop the unpushed commits of the submodule {}",
            word(submodule)
        ))));
    }
    // Without force git stops at any change that it can see.
    let takes = if is_forced {
        Takes::Everything
    } else {
        Takes::ConflictsAndHidden
    };
    let overwrite = Overwrite {
        takes,
        takes_untracked: is_forced,
        takes_skipped: true,
        recurses: Some(true),
        ..Overwrite::default()
    };
    let mut loss = overwrite.loss(&other)?;
    // Commits on a detached HEAD are held by this worktree's reflog alone.
    let stray = other
        .git("rev-list -n1 HEAD --not --branches --remotes --tags")?
        .answer()?
        .unwrap_or_default();
    let id = String::from_utf8_lossy(&stray).trim().to_owned();
    loss.commits.extend((!id.is_empty()).then(|| LostCommit {
        id,
        kind: CommitKind::Spare,
        label: "a worktree's detached HEAD".to_owned(),
    }));
    Ok(match loss.trees[..] {
        [] if !loss.is_empty() => {
            Some(Harm::would("drop commits that are on no branch".to_owned()).losing(loss))
        }
        _ => loss.into_harm(
            "discard uncommitted work in",
            root.parent().unwrap_or(&root),
        ),
    })
}

/// git takes a worktree's path or, first, an ending of it that no other shares.
fn find_worktree(repo: &Repo, name: &Path) -> Result<Option<PathBuf>> {
    let mut roots = Vec::new();
    repo.git("worktree list --porcelain -z")?
        .start()?
        .records(|record| roots.extend(record.strip_prefix(b"worktree ").map(porcelain::path)))?;
    let ending = [b"/", name.as_os_str().as_bytes()].concat();
    let mut by_ending = roots
        .iter()
        .filter(|root| root.as_os_str().as_bytes().ends_with(&ending));
    let path = fs::canonicalize(repo.directory().join(name)).ok();
    let found = match (by_ending.next(), by_ending.next()) {
        (Some(only), None) => Some(only),
        _ => roots
            .iter()
            .find(|root| path.is_some() && fs::canonicalize(root).ok() == path),
    };
    // The main worktree comes first, and cannot be removed.
    Ok(found
        .filter(|root| Some(*root) != roots.first() && root.join(".git").exists())
        .cloned())
}

pub(crate) fn submodules(repo: &Repo, invocation: &Invocation) -> Answer {
    let removes = invocation.command.ends_with("deinit");
    let Some(top) = repo
        .top()?
        .filter(|_| !invocation.any_on(&["merge", "rebase"]))
    else {
        return Ok(None);
    };
    let mut loss = Loss::default();
    for (id, root) in populated(repo, top, &invocation.operands)? {
        let submodule = repo.at(&root);
        let source = submodule
            .resolve(id)?
            .filter(|_| !removes)
            .map(Source::Tree)
            .unwrap_or_default();
        let recurses = Some(removes || invocation.on("recursive"));
        loss.trees.extend(
            Overwrite {
                source,
                takes_untracked: removes,
                recurses,
                ..Overwrite::default()
            }
            .loss(&submodule)?
            .trees,
        );
    }
    Ok(loss.into_harm("discard uncommitted work in", top))
}

/// The submodules that are checked out, each with the commit that the index has for it.
fn populated(repo: &Repo, top: &Path, pathspec: &[OsString]) -> Result<Vec<(String, PathBuf)>> {
    let mut found = Vec::new();
    let listing = match pathspec {
        [] => repo.git("--no-literal-pathspecs ls-files -s -z --full-name -- :/")?,
        pathspec => repo.git("ls-files -s -z --full-name --")?.args(pathspec),
    };
    listing.start()?.records(|record| {
        let entry = porcelain::fields(record, b'\t').filter(|([mode, _, _], _)| *mode == GITLINK);
        found.extend(entry.map(|([_, id, _], path)| (id.to_owned(), top.join(path))));
    })?;
    found.retain(|(_, root)| root.join(".git").exists());
    Ok(found)
}

/// A worktree's submodules keep their objects in its own git folder, which goes with it.
fn with_unpushed_commits(repo: &Repo, worktree: &Path) -> Result<Option<PathBuf>> {
    let mut pending = populated(&repo.at(worktree), worktree, &[])?;
    while let Some((_, root)) = pending.pop() {
        // A link could lead a submodule back to its parent.
        if root.is_symlink() {
            continue;
        }
        let submodule = repo.at(&root);
        if !submodule
            .git("rev-list -n1 --all --not --remotes --tags")?
            .output()?
            .is_empty()
        {
            return Ok(Some(root));
        }
        pending.extend(populated(&submodule, &root, &[])?);
    }
    Ok(None)
}
