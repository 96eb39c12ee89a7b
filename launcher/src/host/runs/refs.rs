//! What a run has done to the refs of the user's repository, as the user's own git reads them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ai_sandbox_checkpoints::Change;
use ai_sandbox_git::porcelain::{self, ABSENT};
use ai_sandbox_git::{Git, GitError, ObjectId, parse_id};
use ai_sandbox_support::mask::mask_values;

use super::record::{ChangedFile, Commit, Head, MAX_FILES, MovedRef, Refs};
use crate::git::{answer, wary_git};
use crate::{LaunchError, Result};

/// The name under which the commits on a detached `HEAD` are listed.
pub(in crate::host) const DETACHED: &str = "HEAD";
const STASH: &str = "refs/stash";
/// The most refs whose commits are looked up, and the most commits that are listed for each.
const MAX_DESCRIBED: usize = 100;
const MAX_COMMITS: usize = 50;
/// The most characters of a commit's subject that are kept.
const MAX_SUBJECT: usize = 200;

/// One file that differs between two commits, with its mode and its blob in each.
pub(in crate::host) struct TreeChange {
    pub path: PathBuf,
    pub old: (u32, ObjectId),
    pub new: (u32, ObjectId),
}

impl Refs {
    /// The refs of the repository whose working tree is `top`.
    pub fn read(top: &Path) -> Result<Self> {
        let (git, mut refs) = (wary_git(top), Self::default());
        let listing = git.command("for-each-ref").args([
            "--format=%(HEAD)%(objectname) %(refname) %(worktreepath)",
            "refs/heads",
            "refs/remotes",
            "refs/tags",
            STASH,
        ]);
        let listing = answer(listing).map_err(LaunchError::git("list the branches"))?;
        for line in String::from_utf8_lossy(&listing).lines() {
            let Some((mark, rest)) = line.split_at_checked(1) else {
                continue;
            };
            let [id, name, worktree] = Vec::from_iter(rest.splitn(3, ' '))[..] else {
                continue;
            };
            if parse_id(id).is_none() {
                continue;
            }
            if name == STASH {
                refs.stashes = stashes(&git).map_err(LaunchError::git("list the stashes"))?;
                continue;
            }
            refs.ids.insert(name.to_owned(), id.to_owned());
            let worktree = Path::new(worktree);
            if mark == "*" {
                (refs.head.branch, refs.head.commit) = (Some(name.to_owned()), Some(id.to_owned()));
            } else if worktree.is_absolute() && worktree.join(".git").exists() {
                match worktree.starts_with(top) {
                    true => refs.within.insert(name.to_owned()),
                    false => refs.elsewhere.insert(name.to_owned()),
                };
            }
        }
        if refs.head.branch.is_none() {
            let line = |words| {
                Some(
                    String::from_utf8(answer(git.command(words)).ok()?)
                        .ok()?
                        .trim_end()
                        .to_owned(),
                )
            };
            refs.head = Head {
                branch: line("symbolic-ref --quiet HEAD"),
                commit: line("rev-parse --quiet --verify HEAD"),
            };
        }
        Ok(refs)
    }

    /// The refs that differ in `later`, of those that `is_wanted` picks by name.
    pub fn moved(&self, later: &Self, is_wanted: impl Fn(&str) -> bool) -> Vec<MovedRef> {
        let mut moved = Vec::new();
        for name in BTreeSet::from_iter(self.ids.keys().chain(later.ids.keys())) {
            let (old, new) = (self.ids.get(name).cloned(), later.ids.get(name).cloned());
            if old != new && is_wanted(name) {
                let name = name.clone();
                moved.push(MovedRef {
                    is_in_worktree: later.within.contains(&name),
                    name,
                    old,
                    new,
                    ..MovedRef::default()
                });
            }
        }
        moved
    }

    /// Adds to each moved ref the commits that none of these refs had. It also adds the files that those change, unless the
    /// ref is `checked_out`, in which case the run's checkpoints show them.
    pub fn describe(&self, top: &Path, moved: &mut [MovedRef], checked_out: Option<&str>) {
        let git = wary_git(top);
        let known = BTreeSet::from_iter(self.ids.values().chain(&self.head.commit));
        let known = String::from_iter(known.iter().map(|id| format!("^{id}\n")));
        let branches = moved
            .iter_mut()
            .filter(|it| !it.name.starts_with("refs/tags/"));
        for branch in branches.take(MAX_DESCRIBED) {
            // A ref whose commits cannot be read is still shown as moved.
            let Ok(Some(base)) = add_commits(&git, branch, &known) else {
                continue;
            };
            if Some(branch.name.as_str()) != checked_out {
                branch.files =
                    changed_files(&git, &base, branch.new.as_deref().unwrap_or_default())
                        .unwrap_or_default();
                branch.base = Some(base);
            }
        }
    }
}

impl Commit {
    fn new(id: &str, subject: &str) -> Self {
        Self {
            id: id.to_owned(),
            subject: mask_values(subject.as_ref())
                .chars()
                .take(MAX_SUBJECT)
                .collect(),
        }
    }
}

fn stashes(git: &Git) -> Result<Vec<Commit>, GitError> {
    let log = git.command("log --walk-reflogs --no-show-signature --format=%H%x00%gs");
    let listing = answer(log.args([STASH, "--"]))?;
    let listing = String::from_utf8_lossy(&listing);
    let entries = listing.lines().filter_map(|line| line.split_once('\0'));
    Ok(entries
        .map(|(id, subject)| Commit::new(id, subject))
        .collect())
}

/// Fills in a ref's new commits, and returns the id of the commit or the empty tree that they start from.
fn add_commits(git: &Git, moved: &mut MovedRef, known: &str) -> Result<Option<String>, GitError> {
    let Some(tip) = moved.new.as_ref().and_then(parse_id) else {
        return Ok(None);
    };
    let listing =
        git.command("rev-list --first-parent --ignore-missing --stdin --format=%H%x00%P%x00%s");
    let listing = answer(listing.input(format!("{tip}\n{known}")))?;
    let mut base = None;
    for line in String::from_utf8_lossy(&listing).split('\n') {
        let [id, parents, subject] = Vec::from_iter(line.splitn(3, '\0'))[..] else {
            continue;
        };
        moved.commit_count += 1;
        if moved.commits.len() < MAX_COMMITS {
            moved.commits.push(Commit::new(id, subject));
        }
        let parent = parents.split(' ').next().and_then(parse_id);
        base = Some(parent.unwrap_or(tip.kind().empty_tree()).to_string());
    }
    Ok(base)
}

/// The first of the files that differ between two commits.
pub(in crate::host) fn tree_changes(
    git: &Git,
    old: &str,
    new: &str,
) -> Result<Vec<TreeChange>, GitError> {
    let listing = compare(git, "--raw", old, new)?;
    let records = Vec::from_iter(listing.split(|byte| *byte == 0));
    let read = |pair: &[&[u8]]| {
        let description = str::from_utf8(pair[0]).ok()?.strip_prefix(':')?;
        let [old_mode, new_mode, old, new, _] = Vec::from_iter(description.split(' '))[..] else {
            return None;
        };
        Some(TreeChange {
            path: porcelain::path(pair[1]),
            old: (porcelain::mode(old_mode)?, parse_id(old)?),
            new: (porcelain::mode(new_mode)?, parse_id(new)?),
        })
    };
    let changes: Option<_> = records.chunks_exact(2).map(read).collect();
    changes.ok_or_else(|| GitError::garbled("diff-tree"))
}

fn changed_files(git: &Git, old: &str, new: &str) -> Result<Vec<ChangedFile>, GitError> {
    let (counts, mut files) = (compare(git, "--numstat", old, new)?, Vec::new());
    let counts = counts.split(|byte| *byte == 0).map(String::from_utf8_lossy);
    for (file, counts) in tree_changes(git, old, new)?
        .iter()
        .zip(counts)
        .take(MAX_FILES)
    {
        let change = match (file.old.0, file.new.0) {
            (ABSENT, _) => Change::Added,
            (_, ABSENT) => Change::Deleted,
            _ => Change::Changed,
        };
        let mut numbers = counts.split('\t').map(|number| number.parse().ok());
        let lines = numbers.next().flatten().zip(numbers.next().flatten());
        files.push(ChangedFile::new(&file.path, change, lines));
    }
    Ok(files)
}

fn compare(git: &Git, format: &str, old: &str, new: &str) -> Result<Vec<u8>, GitError> {
    let words = "diff-tree -r -z --no-renames --no-abbrev --no-ext-diff --no-textconv";
    answer(
        git.command(words)
            .args([format, "--end-of-options", old, new]),
    )
}
