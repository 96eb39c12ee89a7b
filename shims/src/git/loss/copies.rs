//! Finds out which versions of files git holds elsewhere too, so that overwriting them loses nothing.
//!
//! Only a copy that is found counts. If a query fails or the search reaches its bound, the version is lost.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_evaluate::loss::{Blob, LostFile};
use once_cell::unsync::OnceCell;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::filters;
use crate::git::porcelain;
use crate::git::query::{Query, QueryError};
use crate::git::repo::{Repo, Result};

/// In bytes. Files beyond this total are not compared with anything.
const MAX_HASHED: u64 = 512 << 20;
/// Each of the two searches of the history ends after this many commits, or this many objects.
const MAX_COMMITS: &str = "--max-count=5000";
const MAX_OBJECTS: usize = 500_000;
/// For more paths than this, listing a whole tree is quicker than naming them.
const MAX_NAMED: usize = 32;
/// The refs that show a merge, a pick or a rebase in progress.
const OPERATIONS: [&str; 4] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
];

/// A version of a file that a command would overwrite or delete.
pub(crate) struct Version {
    pub file: LostFile,
    /// A blob that git has said it differs from, even if `git add` would make the same of it.
    pub differs_from: Option<String>,
    /// Only contents are compared, so a changed mode has to be noted.
    pub has_new_mode: bool,
    pub is_conflicted: bool,
}

/// The places that the command leaves alone. HEAD and the history of the refs are always among them.
#[derive(Clone, Default)]
pub(crate) struct SurvivingCopies {
    /// The names of further trees, such as the one that files are restored from.
    pub trees: Vec<String>,
    pub index: bool,
    /// The command removes this worktree, and so its reflog cannot be counted on.
    pub without_reflogs: bool,
}

/// What the search has found of one version. The best find counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Copy {
    None,
    /// The same bytes, but under another name or mode, or in a place that does not last.
    Partial,
    Exact,
}

impl Version {
    pub fn on_disk(path: PathBuf) -> Self {
        Self {
            file: LostFile {
                path,
                staged: None,
                is_incidental: false,
            },
            differs_from: None,
            has_new_mode: false,
            is_conflicted: false,
        }
    }

    pub fn staged(path: PathBuf, blob: Blob) -> Self {
        let mut version = Self::on_disk(path);
        version.file.staged = Some(blob);
        version
    }

    pub fn incidental(mut self) -> Self {
        self.file.is_incidental = true;
        self
    }
}

impl SurvivingCopies {
    /// The versions that have no exact copy. One with a partial copy becomes incidental.
    pub fn lost(&self, repo: &Repo, root: &Path, mut versions: Vec<Version>) -> Vec<LostFile> {
        fn key(version: &Version) -> (&Path, Option<&String>) {
            (
                &version.file.path,
                version.file.staged.as_ref().map(|blob| &blob.id),
            )
        }
        versions
            .sort_by(|a, b| (key(a), a.file.is_incidental).cmp(&(key(b), b.file.is_incidental)));
        versions.dedup_by(|a, b| key(a) == key(b));
        let copies = self
            .search(repo, root, &versions)
            .unwrap_or_else(|_| vec![Copy::None; versions.len()]);
        let lost = versions
            .into_iter()
            .zip(copies)
            .filter(|(_, copy)| *copy != Copy::Exact);
        lost.map(|(version, copy)| {
            if copy == Copy::Partial {
                version.incidental().file
            } else {
                version.file
            }
        })
        .collect()
    }

    fn search(&self, repo: &Repo, root: &Path, versions: &[Version]) -> Result<Vec<Copy>> {
        let ids = blob_ids(repo, root, versions)?;
        let mut search = Search {
            versions,
            wanted: HashMap::new(),
            copies: vec![Copy::None; versions.len()],
        };
        for (at, id) in ids
            .iter()
            .enumerate()
            .filter(|(at, id)| **id != versions[*at].differs_from)
        {
            id.iter().for_each(|id| {
                search
                    .wanted
                    .entry(id)
                    .or_default()
                    .entry(&versions[at].file.path)
                    .or_default()
                    .push(at)
            });
        }
        if search.wanted.is_empty() {
            return Ok(search.copies);
        }
        // Most edits are in no object at all, which ends the search here.
        let names: Vec<&str> = OPERATIONS
            .into_iter()
            .chain(["AUTO_MERGE"])
            .chain(search.wanted.keys().copied())
            .collect();
        let answers = repo.resolve_all(&names)?;
        let present: HashSet<_> = names
            .iter()
            .zip(&answers)
            .filter_map(|(name, id)| id.as_ref().and(Some(*name)))
            .collect();
        search.wanted.retain(|id, _| present.contains(id));

        for tree in self.trees.iter().map(String::as_str).chain(["HEAD"]) {
            search.in_tree(repo, tree, |_| Copy::Exact);
        }
        if self.index {
            search.in_index(repo);
        }
        let operations: Vec<_> = OPERATIONS
            .into_iter()
            .filter(|name| present.contains(name))
            .collect();
        // What a merge in progress wrote, it can write again.
        let (has_merged, is_merging) = (present.contains("AUTO_MERGE"), !operations.is_empty());
        if has_merged && is_merging {
            search.in_tree(repo, "AUTO_MERGE", |_| Copy::Exact);
        }
        // Saves expire, so they do not count. The second search finds old tags, branches and reflog entries.
        let tips: Vec<_> = ["--all"]
            .into_iter()
            .chain((!self.without_reflogs).then_some("--reflog"))
            .chain(operations)
            .collect();
        search.in_history(repo, tips.clone());
        search.in_history(repo, [vec!["--no-walk"], tips].concat());
        if has_merged && !is_merging && !search.wanted.is_empty() {
            // A pick or a squash that made no commit leaves its message. After a clean `git stash pop`,
            // the files that it wrote may be all there is.
            let git_dir = repo.git_dir()?;
            let is_pending = ["MERGE_MSG", "SQUASH_MSG"]
                .iter()
                .any(|name| git_dir.join(name).exists());
            search.in_tree(repo, "AUTO_MERGE", |version| {
                if is_pending || version.is_conflicted {
                    Copy::Partial
                } else {
                    Copy::None
                }
            });
        }

        // A filter may have made the id of a copy from a file that holds more.
        let on_disk = (0..versions.len())
            .filter(|&at| search.copies[at] == Copy::Exact && versions[at].file.staged.is_none());
        let on_disk: Vec<_> = on_disk.collect();
        let filtered = filters::filtered(
            repo,
            root,
            on_disk.iter().map(|&at| versions[at].file.path.as_path()),
        )?;
        for at in on_disk {
            let (path, id) = (
                &versions[at].file.path,
                ids[at].as_deref().unwrap_or_default(),
            );
            if filtered.contains(path) && !filters::checks_out_as_it_is(repo, root, path, id) {
                search.copies[at] = Copy::Partial;
            }
        }
        Ok(search.copies)
    }
}

/// A search that is under way. Each place that cannot be listed is left out.
struct Search<'v> {
    versions: &'v [Version],
    /// The positions of the versions that are still looked for, by id and then by path.
    wanted: HashMap<&'v str, HashMap<&'v Path, Vec<usize>>>,
    copies: Vec<Copy>,
}

impl Search<'_> {
    fn in_tree(&mut self, repo: &Repo, tree: &str, worth: impl Fn(&Version) -> Copy) {
        let list = |paths: Vec<&Path>| {
            Ok(repo
                .git("ls-tree -r -z --full-tree")?
                .args([tree, "--"])
                .args(paths))
        };
        self.in_listing(list, porcelain::tree_entry, worth);
    }

    fn in_index(&mut self, repo: &Repo) {
        let list = |paths: Vec<&Path>| {
            let literal = |path: &&Path| {
                porcelain::path(&[b":(top,literal)", path.as_os_str().as_bytes()].concat())
            };
            Ok(repo
                .git("ls-files -s -z --full-name --")?
                .args(paths.iter().map(literal))
                .args(paths.is_empty().then_some(":/")))
        };
        self.in_listing(list, porcelain::index_entry, |_| Copy::Exact);
    }

    /// `list` is given no paths if it is to list them all.
    fn in_listing(
        &mut self,
        list: impl Fn(Vec<&Path>) -> Result<Query>,
        entry: fn(&[u8]) -> Option<(PathBuf, Blob)>,
        worth: impl Fn(&Version) -> Copy,
    ) {
        let paths: Vec<_> = self
            .wanted
            .values()
            .flat_map(HashMap::keys)
            .copied()
            .take(MAX_NAMED + 1)
            .collect();
        if paths.is_empty() {
            return;
        }
        let query = list(if paths.len() > MAX_NAMED {
            Vec::new()
        } else {
            paths
        });
        _ = query.and_then(|query| {
            query.records(|record| {
                if let Some((path, blob)) = entry(record) {
                    // If the mode is all that differs from such a copy, then the mode is the work.
                    self.found(&blob.id, &path, |version| {
                        if version.has_new_mode {
                            Copy::None
                        } else {
                            worth(version)
                        }
                    });
                }
            })
        });
    }

    /// git lists each blob once, under the first path at which it meets it.
    fn in_history(&mut self, repo: &Repo, revisions: Vec<&str>) {
        if self.wanted.is_empty() {
            return;
        }
        let query =
            repo.git("rev-list --objects --missing=allow-any --ignore-missing --single-worktree");
        let query = query.map(|query| {
            query
                .args([MAX_COMMITS, &format!("--exclude={SAVED_WORK}*")])
                .args(revisions)
                .arg("--")
        });
        let mut count = 0;
        _ = query.and_then(|query| {
            query.start()?.scan(b'\n', |line| {
                if let Some(([id], path)) = porcelain::fields(line, b' ') {
                    self.found(id, &path, |version| {
                        if version.has_new_mode {
                            Copy::Partial
                        } else {
                            Copy::Exact
                        }
                    });
                    let elsewhere = self
                        .wanted
                        .remove(id)
                        .into_iter()
                        .flat_map(HashMap::into_values)
                        .flatten();
                    elsewhere.for_each(|at| self.copies[at] = Copy::Partial);
                }
                count += 1;
                if self.wanted.is_empty() || count == MAX_OBJECTS {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            })
        });
    }

    /// Ends the search for the versions with this id at this path.
    fn found(&mut self, id: &str, path: &Path, worth: impl Fn(&Version) -> Copy) {
        let Some(paths) = self.wanted.get_mut(id) else {
            return;
        };
        for at in paths.remove(path).into_iter().flatten() {
            self.copies[at] = worth(&self.versions[at]);
        }
        if paths.is_empty() {
            self.wanted.remove(id);
        }
    }
}

/// The id of each version, as `git add` would give it; `None` for a file that is not read.
fn blob_ids(repo: &Repo, root: &Path, versions: &[Version]) -> Result<Vec<Option<String>>> {
    let (mut ids, mut unhashed, mut listing, mut budget) =
        (Vec::new(), Vec::new(), String::new(), MAX_HASHED);
    let format = OnceCell::new();
    for Version { file, .. } in versions {
        let path = root.join(&file.path);
        ids.push(match (&file.staged, path.symlink_metadata()) {
            (Some(blob), _) => Some(blob.id.clone()),
            (None, Ok(found)) if found.is_symlink() => {
                let target = fs::read_link(&path)?.into_os_string().into_encoded_bytes();
                let object = [format!("blob {}\0", target.len()).as_bytes(), &target].concat();
                let format = format
                    .get_or_try_init(|| repo.git("rev-parse --show-object-format")?.output())?;
                match format.trim_ascii() {
                    b"sha1" => Some(hex::encode(Sha1::digest(object))),
                    b"sha256" => Some(hex::encode(Sha256::digest(object))),
                    _ => None,
                }
            }
            (None, Ok(found))
                if found.is_file() && found.len() <= budget && File::open(&path).is_ok() =>
            {
                budget -= found.len();
                listing += &(porcelain::quote(&path) + "\n");
                unhashed.push(ids.len());
                None
            }
            (None, _) => None,
        });
    }
    if !unhashed.is_empty() {
        let hashed = repo
            .git("hash-object --stdin-paths")?
            .input(listing.as_bytes())?
            .lines()?;
        if hashed.len() != unhashed.len() {
            return Err(QueryError::Garbled("hash-object"));
        }
        unhashed
            .into_iter()
            .zip(hashed)
            .for_each(|(at, id)| ids[at] = Some(id));
    }
    Ok(ids)
}
