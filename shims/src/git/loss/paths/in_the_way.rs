//! Ignored files in the way of a command that is otherwise careful. git stops at any other untracked
//! file, but takes an ignored one for expendable.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::{Paths, as_ruled};
use crate::git::loss::copies::{SurvivingCopies, Version};
use crate::git::loss::revision::Revision;
use crate::git::loss::{Loss, disk, ignored};
use crate::git::porcelain;
use crate::git::query::Query;
use crate::git::repo::Result;
use crate::judge::Answer;

impl Paths<'_> {
    pub fn overwritten_ignored(&self) -> Answer {
        let repo = self.repo;
        let is_sparse = self.invocation.command.starts_with("sparse-checkout");
        let paths = match if is_sparse {
            None
        } else {
            self.new_paths().ok().flatten()
        } {
            Some(paths) => paths,
            None => {
                let mut all = paths_of(repo.git_on(
                    "ls-files --others --ignored --exclude-standard -z --full-name",
                    &[],
                )?)?;
                // A sparse checkout removes the folders that it leaves out, but never a file at the top.
                all.retain(|path| !is_sparse || path.components().count() > 1);
                all
            }
        };
        let Some(top) = (if paths.is_empty() { None } else { repo.top()? }) else {
            return Ok(None);
        };
        let mut files: Vec<_> = paths
            .iter()
            .flat_map(|path| disk::in_the_way(top, path))
            .collect();
        files.retain(|path| is_sparse || !disk::is_git_folder(path));
        if let Ok(answers) = ignored::are_ignored(repo, top, &files) {
            files = files
                .into_iter()
                .zip(answers)
                .filter_map(|(path, is_ignored)| is_ignored.then_some(path))
                .collect();
        }
        let versions = ignored::without_rebuildable(repo, self.policy, top, files)
            .into_iter()
            .map(Version::on_disk)
            .collect();
        let loss = Loss::of_files(top, SurvivingCopies::default().lost(repo, top, versions));
        Ok(loss.into_harm("put at risk the ignored", top).map(as_ruled))
    }

    /// The paths at which the command may write a file that is not tracked now; `None` for any.
    fn new_paths(&self) -> Result<Option<Vec<PathBuf>>> {
        let (repo, invocation) = (self.repo, self.invocation);
        let is_option =
            |word: &&OsString| word.len() > 1 && word.as_encoded_bytes().starts_with(b"-");
        let mut names: Vec<OsString> = invocation
            .operands
            .iter()
            .filter(|word| !is_option(word))
            .cloned()
            .collect();
        let (command, goes_on) = (
            invocation.command,
            invocation.any_on(&[
                "continue",
                "skip",
                "abort",
                "quit",
                "edit-todo",
                "show-current-patch",
            ]),
        );
        match (command, &names[..]) {
            // With paths, these are judged as discards.
            ("checkout", _) if names.len() > 1 || invocation.separator == Some(0) => names.clear(),
            ("merge" | "rebase", []) if !goes_on && !invocation.on("root") => {
                names.push("@{upstream}".into())
            }
            ("stash branch", [_, stash]) | ("stash apply" | "stash pop", [stash]) => {
                names = vec![stash_name(stash)]
            }
            ("stash branch" | "stash apply" | "stash pop", _) => {
                names = vec![stash_name("0".as_ref())]
            }
            _ => {}
        }
        names.extend(invocation.value("onto").map(OsStr::to_owned));

        let (mut paths, mut commits) = (Vec::new(), Vec::<OsString>::new());
        let picks = matches!(command, "cherry-pick" | "revert");
        for name in names {
            match self.revision(&name) {
                Revision::Unknown
                    if !name.as_encoded_bytes().windows(2).any(|pair| pair == b"..") =>
                {
                    return Ok(None);
                }
                Revision::Found(id) if !picks => {
                    paths.extend(paths_of(
                        repo.git(
                            "diff-index --cached --name-only -z --no-renames --diff-filter=D",
                        )?
                        .args([&id, "--"]),
                    )?);
                    commits.push(id.into());
                }
                Revision::Found(id) if name == "-" => commits.push(id.into()),
                _ if picks => commits.push(name),
                _ => {}
            }
        }
        // A file that one commit adds and a later one removes is written on the way.
        let log = "log --format= --name-only --no-relative --no-show-signature --root -m -z --no-renames --ignore-missing";
        if picks && !commits.is_empty() {
            paths.extend(paths_of(
                repo.git(log)?
                    .args(["--no-walk", "--diff-filter=ADM", "--end-of-options"])
                    .args(commits)
                    .arg("--"),
            )?);
        } else if command == "rebase" && !goes_on {
            let upstream = commits
                .first()
                .filter(|_| !invocation.on("root"))
                .map(|id| format!("^{}", id.display()));
            paths.extend(paths_of(
                repo.git(log)?
                    .args(["--no-merges", "--diff-filter=A", "HEAD"])
                    .args(commits)
                    .args(upstream)
                    .arg("--"),
            )?);
        }
        Ok(Some(paths))
    }
}

/// `git stash` takes a number for the stash in that position.
fn stash_name(typed: &OsStr) -> OsString {
    match typed.to_str().and_then(|text| text.parse::<u32>().ok()) {
        Some(position) => format!("refs/stash@{{{position}}}").into(),
        None => typed.to_owned(),
    }
}

fn paths_of(query: Query) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    query.records(|path| paths.extend((!path.is_empty()).then(|| porcelain::path(path))))?;
    Ok(paths)
}
