//! What an otherwise careful command writes over. git stops at an edit or an untracked file in its way.
//! It does not stop at an ignored file, at what a filter hides, or at the files of a submodule.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::Answer;
use ai_sandbox_git::copies::SurvivingCopies;
use ai_sandbox_git::{Result, disk, filters};
use bstr::ByteSlice;

use super::{Paths, as_ruled, sparse};
use crate::git::loss::difference::{self, Difference, EntryKind};
use crate::git::loss::revision::Revision;
use crate::git::loss::{harm_of_files, ignored, nested};

/// The commands that merge, and so may move a file into a folder that the other side has renamed.
const MERGES: &[&str] = &[
    "merge",
    "rebase",
    "cherry-pick",
    "revert",
    "stash apply",
    "stash pop",
];
/// The options with which a command deals with an operation that has stopped, and starts no new one.
const GOES_ON: &[&str] = &[
    "continue",
    "skip",
    "abort",
    "quit",
    "edit-todo",
    "show-current-patch",
];
const LIST_WRITTEN: &str = "log --format= --name-only --no-relative --no-show-signature --root -m -z --no-renames --ignore-missing";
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
        let differing = self.differences.iter().filter(move |it| wanted(it));
        let paths = differing.map(|it| &it.path).chain(&self.replayed);
        paths.map(PathBuf::as_path)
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
        if let Some(writes) = &writes
            && writes.differences.is_empty()
            && writes.replayed.is_empty()
        {
            return Ok(None);
        }
        let Some(top) = repo.top()? else {
            return Ok(None);
        };
        let mut files = Vec::new();
        if let Some(Ok(found)) = writes.map(|writes| self.written_over(top, &writes)) {
            files = found;
        } else {
            for path in repo.git_on(LIST_IGNORED, &[]).paths()? {
                files.extend(disk::below(top, &path));
            }
            files.retain(|path| is_sparse || !disk::is_git_folder(path));
        }
        if is_sparse && let Ok(stays) = sparse::stays(repo, top, invocation) {
            files.retain(|path| !stays(path));
        }
        let work = ignored::without_rebuildable(repo, self.policy, top, files);
        let loss = SurvivingCopies::default().loss(repo, top, work);
        let loss = nested::without_replaceable(repo, self.policy, loss);
        Ok(harm_of_files(loss, "put at risk", top).map(as_ruled))
    }

    /// The files that git would not stop at.
    fn written_over(&self, top: &Path, writes: &Writes) -> Result<Vec<PathBuf>> {
        let (repo, invocation) = (self.repo, self.invocation);
        let mut untracked = disk::in_the_way_of(top, writes.paths(Difference::is_new_file));
        untracked.retain(|path| !disk::is_git_folder(path));
        let mut files = repo.only_ignored(top, untracked)?;
        files.extend(writes.differences.iter().flat_map(|it| it.displaced(top)));

        let tracked = writes.paths(|difference| difference.in_index == EntryKind::File);
        if matches!(invocation.command, "checkout" | "switch")
            && invocation.any_on(&["merge", "conflict"])
        {
            // Edits are merged with the other branch. Those to a binary file do not survive that.
            files.extend(disk::in_the_way_of(top, tracked));
        } else {
            let filtered = filters::filtered(repo, top, tracked)?;
            files.extend(disk::in_the_way_of(top, filtered));
        }
        let moved = writes.paths(|difference| difference.in_tree != difference.in_index);
        let names: HashSet<_> = moved.filter_map(Path::file_name).collect();
        if MERGES.contains(&invocation.command) && !names.is_empty() {
            // A renamed folder is tracked, so those that are ignored whole need not be entered.
            let ignored = repo.git_on(&format!("{LIST_IGNORED} --directory"), &[]);
            files.extend(ignored.paths()?.into_iter().filter(|path| {
                path.file_name().is_some_and(|name| names.contains(name))
                    && !disk::is_folder(&top.join(path))
            }));
        }
        Ok(files)
    }

    /// Where the command writes; `None` if it may write anywhere.
    fn writes(&self) -> Result<Option<Writes>> {
        let (repo, invocation) = (self.repo, self.invocation);
        let command = invocation.command;
        // A patch can only replace a file if it is merged, and the patches may come from a pipe.
        if command == "am" {
            let is_configured =
                !invocation.off("3way") && repo.config()?.flag("am.threeway") == Some(true);
            let merges = invocation.on("3way") || is_configured || self.pending()?.is_none();
            return Ok((!merges).then(Writes::default));
        }
        let (mut writes, mut commits) = (Writes::default(), Vec::<OsString>::new());
        let resumes = command != "merge" && (self.has("continue") || self.has("skip"));
        let picks = resumes || matches!(command, "cherry-pick" | "revert");
        if resumes {
            let Some(pending) = self.pending()? else {
                return Ok(None);
            };
            commits = pending;
        }
        for name in self.revision_names() {
            match self.revision(&name) {
                Revision::Unknown if !name.as_encoded_bytes().contains_str("..") => {
                    return Ok(None);
                }
                Revision::Found(id) if !picks => {
                    let differences = difference::from_index(repo, &id.to_string(), &[])?;
                    writes.differences.extend(differences);
                    commits.push(id.to_string().into());
                }
                Revision::Found(id) if name == "-" => commits.push(id.to_string().into()),
                _ if picks => commits.push(name),
                _ => {}
            }
        }
        // A file that one commit adds and a later one removes is written on the way.
        let options = if picks && !commits.is_empty() {
            ["--no-walk", "--diff-filter=ADM", "--end-of-options"]
        } else if command == "rebase" && !invocation.any_on(GOES_ON) {
            if let Some(upstream) = commits.first()
                && !invocation.on("root")
            {
                commits.push(format!("^{}", upstream.display()).into());
            }
            ["--no-merges", "--diff-filter=A", "HEAD"]
        } else {
            return Ok(Some(writes));
        };
        let query = repo.git(LIST_WRITTEN).args(options).args(commits);
        writes.replayed = query.arg("--").paths()?;
        Ok(Some(writes))
    }

    /// The names of the commits that the command checks out, merges or picks.
    fn revision_names(&self) -> Vec<OsString> {
        let invocation = self.invocation;
        let mut names = invocation.operands.clone();
        names.retain(|word| !matches!(word.as_encoded_bytes(), [b'-', _, ..]));
        let mut names = match (invocation.command, &names[..]) {
            // With paths, a checkout is judged as a discard.
            ("checkout", _) if names.len() > 1 || invocation.separator == Some(0) => Vec::new(),
            ("merge" | "rebase", []) if !invocation.any_on(GOES_ON) && !invocation.on("root") => {
                vec!["@{upstream}".into()]
            }
            ("stash branch", [_, stash]) | ("stash apply" | "stash pop", [stash]) => {
                vec![stash_name(stash)]
            }
            ("stash branch" | "stash apply" | "stash pop", _) => vec![stash_name("0".as_ref())],
            _ => names,
        };
        names.extend(invocation.value("onto").map(OsStr::to_owned));
        names
    }

    /// The commits that a stopped rebase or pick has yet to replay; `None` if it has patches to merge.
    fn pending(&self) -> Result<Option<Vec<OsString>>> {
        let git_dir = self.repo.git_dir()?;
        let flag = fs::read(git_dir.join("rebase-apply/threeway"));
        if flag.is_ok_and(|flag| flag.starts_with(b"t")) {
            return Ok(None);
        }
        let is_id =
            |word: &&str| word.len() >= MIN_ID && word.bytes().all(|it| it.is_ascii_hexdigit());
        let mut commits = Vec::new();
        for name in ["rebase-merge/git-rebase-todo", "sequencer/todo"] {
            let list = git_dir.join(name);
            if disk::may_exist(&list) {
                for step in String::from_utf8_lossy(&fs::read(list)?).lines() {
                    let words = step.split_whitespace().take(3);
                    commits.extend(words.filter(is_id).map(OsString::from));
                }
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
