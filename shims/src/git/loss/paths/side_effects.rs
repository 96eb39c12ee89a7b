//! What an otherwise careful command writes over. git stops at an edit or an untracked file in its way.
//! It does not stop at an ignored file, at what a filter hides, or at the files of a submodule.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::Answer;
use ai_sandbox_evaluate::loss::Loss;

use super::{Paths, as_ruled, sparse};
use crate::git::loss::copies::{SurvivingCopies, Version};
use crate::git::loss::difference::{self, Difference, EntryKind};
use crate::git::loss::revision::Revision;
use crate::git::loss::{disk, filters, harm_of_files, ignored};
use crate::git::repo::Result;

/// The commands that merge, and so may move a file into a folder that the other side has renamed.
const MERGES: &[&str] = &[
    "merge",
    "rebase",
    "cherry-pick",
    "revert",
    "stash apply",
    "stash pop",
];
/// The shortest that git abbreviates an id to.
const MIN_ID: usize = 4;
const LIST_IGNORED: &str = "ls-files --others --ignored --exclude-standard -z --full-name";

/// Where a command may write.
#[derive(Default)]
struct Writes {
    /// How the index differs from each commit that is checked out or merged.
    differences: Vec<Difference>,
    /// The paths that are written on the way, as commits are replayed.
    replayed: Vec<PathBuf>,
}

impl Writes {
    fn paths(&self, wanted: impl Fn(&Difference) -> bool) -> impl Iterator<Item = &Path> {
        let differing = self
            .differences
            .iter()
            .filter(move |difference| wanted(difference));
        differing
            .map(|difference| &difference.path)
            .chain(&self.replayed)
            .map(PathBuf::as_path)
    }
}

impl Paths<'_> {
    pub fn side_effects(&self) -> Answer {
        let (repo, invocation) = (self.repo, self.invocation);
        let is_sparse = invocation.command.starts_with("sparse-checkout");
        let writes = if is_sparse {
            None
        } else {
            self.writes().ok().flatten()
        };
        if writes
            .as_ref()
            .is_some_and(|writes| writes.paths(|_| true).next().is_none())
        {
            return Ok(None);
        }
        let Some(top) = repo.top()? else {
            return Ok(None);
        };
        let mut files = match writes.map(|writes| self.written_over(top, &writes)) {
            Some(Ok(files)) => files,
            _ => repo
                .git_on(LIST_IGNORED, &[])?
                .paths()?
                .iter()
                .flat_map(|path| disk::below(top, path))
                .filter(|path| is_sparse || !disk::is_git_folder(path))
                .collect(),
        };
        if is_sparse && let Ok(stays) = sparse::stays(repo, top, invocation) {
            files.retain(|path| !stays(path));
        }
        let versions = ignored::without_rebuildable(repo, self.policy, top, files)
            .into_iter()
            .map(Version::on_disk)
            .collect();
        let loss = Loss::of_files(top, SurvivingCopies::default().lost(repo, top, versions));
        Ok(harm_of_files(loss, "put at risk", top).map(as_ruled))
    }

    /// The files that git would not stop at.
    fn written_over(&self, top: &Path, writes: &Writes) -> Result<Vec<PathBuf>> {
        let (repo, invocation) = (self.repo, self.invocation);
        let on_disk = |path: &Path| disk::in_the_way(top, path);
        let mut untracked: Vec<_> = writes
            .paths(Difference::is_new_file)
            .flat_map(on_disk)
            .collect();
        untracked.retain(|path| !disk::is_git_folder(path));
        let answers = ignored::are_ignored(repo, top, &untracked)?;
        let mut files: Vec<_> = untracked
            .into_iter()
            .zip(answers)
            .filter_map(|(path, is_ignored)| is_ignored.then_some(path))
            .collect();
        files.extend(
            writes
                .differences
                .iter()
                .flat_map(|difference| difference.displaced(top)),
        );

        let tracked = || writes.paths(|difference| difference.in_index == EntryKind::File);
        if matches!(invocation.command, "checkout" | "switch")
            && invocation.any_on(&["merge", "conflict"])
        {
            // Edits are merged with the other branch. Those to a binary file do not survive that.
            files.extend(tracked().flat_map(on_disk));
        } else {
            files.extend(
                filters::filtered(repo, top, tracked())?
                    .iter()
                    .flat_map(|path| on_disk(path)),
            );
        }
        if MERGES.contains(&invocation.command) {
            let moved = writes.paths(|difference| difference.in_tree != difference.in_index);
            let names: HashSet<_> = moved.filter_map(Path::file_name).collect();
            if !names.is_empty() {
                // A renamed folder is tracked, so those that are ignored whole need not be entered.
                let ignored = repo
                    .git_on(&format!("{LIST_IGNORED} --directory"), &[])?
                    .paths()?;
                files.extend(ignored.into_iter().filter(|path| {
                    path.file_name().is_some_and(|name| names.contains(name))
                        && !disk::is_folder(&top.join(path))
                }));
            }
        }
        Ok(files)
    }

    /// `None` if it may write anywhere.
    fn writes(&self) -> Result<Option<Writes>> {
        let (repo, invocation) = (self.repo, self.invocation);
        // A patch can only replace a file if it is merged, and the patches may come from a pipe.
        if invocation.command == "am" {
            let is_configured =
                !invocation.off("3way") && repo.config()?.flag("am.threeway") == Some(true);
            let merges = invocation.on("3way") || is_configured || self.pending()?.is_none();
            return Ok((!merges).then(Writes::default));
        }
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

        let (mut writes, mut commits) = (Writes::default(), Vec::<OsString>::new());
        let resumes =
            command != "merge" && ["continue", "skip"].iter().any(|option| self.has(option));
        let picks = resumes || matches!(command, "cherry-pick" | "revert");
        if resumes {
            let Some(pending) = self.pending()? else {
                return Ok(None);
            };
            commits = pending;
        }
        for name in names {
            match self.revision(&name) {
                Revision::Unknown
                    if !name.as_encoded_bytes().windows(2).any(|pair| pair == b"..") =>
                {
                    return Ok(None);
                }
                Revision::Found(id) if !picks => {
                    writes
                        .differences
                        .extend(difference::from_index(repo, &id, &[])?);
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
            let query = repo
                .git(log)?
                .args(["--no-walk", "--diff-filter=ADM", "--end-of-options"]);
            writes.replayed = query.args(commits).arg("--").paths()?;
        } else if command == "rebase" && !goes_on {
            let upstream = commits
                .first()
                .filter(|_| !invocation.on("root"))
                .map(|id| format!("^{}", id.display()));
            let query = repo
                .git(log)?
                .args(["--no-merges", "--diff-filter=A", "HEAD"]);
            writes.replayed = query.args(commits).args(upstream).arg("--").paths()?;
        }
        Ok(Some(writes))
    }

    /// The commits that a stopped rebase or pick has yet to replay; `None` if it has patches to merge.
    fn pending(&self) -> Result<Option<Vec<OsString>>> {
        let git_dir = self.repo.git_dir()?;
        if fs::read(git_dir.join("rebase-apply/threeway")).is_ok_and(|flag| flag.starts_with(b"t"))
        {
            return Ok(None);
        }
        let mut commits = Vec::new();
        for list in
            ["rebase-merge/git-rebase-todo", "sequencer/todo"].map(|name| git_dir.join(name))
        {
            if disk::may_exist(&list) {
                let text = String::from_utf8_lossy(&fs::read(list)?).into_owned();
                let steps = text
                    .lines()
                    .flat_map(|line| line.split_whitespace().take(3));
                commits.extend(
                    steps
                        .filter(|word| {
                            word.len() >= MIN_ID
                                && word.bytes().all(|byte| byte.is_ascii_hexdigit())
                        })
                        .map(OsString::from),
                );
            }
        }
        Ok(Some(commits))
    }
}

/// `git stash` takes a number for the stash in that position.
fn stash_name(typed: &OsStr) -> OsString {
    match typed.to_str().and_then(|text| text.parse::<u32>().ok()) {
        Some(position) => format!("refs/stash@{{{position}}}").into(),
        None => typed.to_owned(),
    }
}
