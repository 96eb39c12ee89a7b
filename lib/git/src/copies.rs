//! Finds out which versions of files git holds elsewhere too, so that overwriting them loses nothing.
//!
//! Only a copy that is found counts. If a query fails or the search reaches its bound, the version is lost.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_evaluate::loss::{Blob, Loss, LostFile};
use once_cell::unsync::OnceCell;

use crate::object::{self, Kind};
use crate::{GitCommand, GitError, ObjectId, Repo, Result, filters, parse_id, porcelain};

/// The most bytes that are hashed. Files beyond this total are not compared with anything.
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
/// The ref of the tree that the last merge wrote.
const MERGED: &str = "AUTO_MERGE";

/// A version of a file that a command would overwrite or delete.
pub struct Version {
    pub file: LostFile,
    /// A blob that git has said it differs from, even if `git add` would make the same of it.
    pub differs_from: Option<ObjectId>,
    /// Whether the mode has changed. Only contents are compared, so this has to be noted.
    pub has_new_mode: bool,
    pub is_conflicted: bool,
}

/// The places that the command leaves alone. HEAD and the history of the refs are always among them.
#[derive(Clone, Default)]
pub struct SurvivingCopies {
    /// The names of further trees, such as the one that files are restored from.
    pub trees: Vec<String>,
    pub index: bool,
    /// Whether the command removes this worktree, so that its reflog cannot be counted on.
    pub without_reflogs: bool,
}

/// What the search has found of one version.
#[derive(Clone, Copy, PartialEq, Eq)]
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

    /// What tells this version from the others.
    fn key(&self) -> (&Path, Option<ObjectId>) {
        (&self.file.path, self.file.staged.map(|blob| blob.id))
    }
}

impl SurvivingCopies {
    pub fn without_reflogs() -> Self {
        Self {
            without_reflogs: true,
            ..Self::default()
        }
    }

    /// The loss of the files on disk at `paths`, which start from `root`.
    pub fn loss_of_files(&self, repo: &Repo, root: &Path, paths: Vec<PathBuf>) -> Loss {
        let versions = paths.into_iter().map(Version::on_disk).collect();
        self.loss(repo, root, versions)
    }

    /// The loss of the versions that have no exact copy. One with a partial copy becomes incidental.
    pub fn loss(&self, repo: &Repo, root: &Path, mut versions: Vec<Version>) -> Loss {
        versions
            .sort_by(|a, b| (a.key(), a.file.is_incidental).cmp(&(b.key(), b.file.is_incidental)));
        versions.dedup_by(|a, b| a.key() == b.key());
        let copies = self.search(repo, root, &versions);
        let copies = copies.unwrap_or_else(|_| vec![Copy::None; versions.len()]);
        let mut lost = Vec::new();
        for (version, copy) in versions.into_iter().zip(copies) {
            match copy {
                Copy::None => lost.push(version.file),
                Copy::Partial => lost.push(version.incidental().file),
                Copy::Exact => {}
            }
        }
        Loss::of_files(root, lost)
    }

    fn search(&self, repo: &Repo, root: &Path, versions: &[Version]) -> Result<Vec<Copy>> {
        let ids = blob_ids(repo, root, versions)?;
        let mut search = Search {
            repo,
            versions,
            wanted: HashMap::new(),
            copies: vec![Copy::None; versions.len()],
        };
        let mut on_disk = Vec::new();
        for (at, (version, id)) in versions.iter().zip(ids).enumerate() {
            if let Some(id) = id.filter(|id| version.differs_from != Some(*id)) {
                let paths = search.wanted.entry(id).or_default();
                paths.entry(&version.file.path).or_default().push(at);
                if version.file.staged.is_none() {
                    on_disk.push((at, version.file.path.as_path(), id));
                }
            }
        }
        if !search.wanted.is_empty() {
            self.search_everywhere(&mut search)?;
        }
        // A filter may have made the id of a copy from a file that holds more.
        on_disk.retain(|(at, ..)| search.copies[*at] == Copy::Exact);
        let filtered = filters::filtered(repo, root, on_disk.iter().map(|(_, path, _)| path))?;
        for (at, path, id) in on_disk {
            if filtered.contains(path) && !filters::checks_out_as_it_is(repo, root, path, id) {
                search.copies[at] = Copy::Partial;
            }
        }
        Ok(search.copies)
    }

    fn search_everywhere(&self, search: &mut Search) -> Result<()> {
        // Most edits are in no object at all, which ends the search here.
        let mut names: Vec<_> = search.wanted.keys().map(ObjectId::to_string).collect();
        names.extend(OPERATIONS.into_iter().chain([MERGED]).map(String::from));
        let answers = names.iter().zip(search.repo.resolve_all(&names)?);
        let found = answers.filter(|(_, id)| id.is_some());
        let present: HashSet<_> = found.map(|(name, _)| name.as_str()).collect();
        let wanted = &mut search.wanted;
        wanted.retain(|id, _| present.contains(id.to_string().as_str()));

        for tree in self.trees.iter().map(String::as_str).chain(["HEAD"]) {
            search.in_tree(tree, |_| Copy::Exact);
        }
        if self.index {
            search.in_index();
        }
        let mut tips = OPERATIONS.to_vec();
        tips.retain(|name| present.contains(name));
        // What a merge in progress wrote, it can write again.
        let (has_merged, is_merging) = (present.contains(MERGED), !tips.is_empty());
        if has_merged && is_merging {
            search.in_tree(MERGED, |_| Copy::Exact);
        }
        if !self.without_reflogs {
            tips.insert(0, "--reflog");
        }
        // The second search finds old tags, branches and reflog entries.
        search.in_history("--all", &tips);
        search.in_history("--no-walk --all", &tips);
        if has_merged && !is_merging && !search.wanted.is_empty() {
            // A pick or a squash that made no commit leaves its message. After a clean `git stash pop`,
            // the files that it wrote may be all there is.
            let git_dir = search.repo.git_dir()?;
            let exists = |name| git_dir.join(name).exists();
            let is_pending = exists("MERGE_MSG") || exists("SQUASH_MSG");
            search.in_tree(MERGED, |version| {
                if is_pending || version.is_conflicted {
                    Copy::Partial
                } else {
                    Copy::None
                }
            });
        }
        Ok(())
    }
}

/// A search that is under way. Each place that cannot be listed is left out.
struct Search<'v> {
    repo: &'v Repo<'v>,
    versions: &'v [Version],
    /// The positions of the versions that are still looked for, by id and then by path.
    wanted: HashMap<ObjectId, HashMap<&'v Path, Vec<usize>>>,
    copies: Vec<Copy>,
}

impl<'v> Search<'v> {
    fn in_tree(&mut self, tree: &str, worth: impl Fn(&Version) -> Copy) {
        let listing = self.repo.git("ls-tree -r -z --full-tree");
        let listing = listing.args([tree, "--"]).args(self.few_paths());
        self.in_listing(listing, porcelain::tree_entry, worth);
    }

    fn in_index(&mut self) {
        let mut listing = self.repo.git("ls-files -s -z --full-name --");
        let paths = self.few_paths();
        if paths.is_empty() {
            listing = listing.arg(":/");
        }
        for path in paths {
            let literal = [b":(top,literal)", path.as_os_str().as_bytes()].concat();
            listing = listing.arg(porcelain::path(&literal));
        }
        self.in_listing(listing, porcelain::index_entry, |_| Copy::Exact);
    }

    /// The paths that are looked for, or none if there are too many to name.
    fn few_paths(&self) -> Vec<&'v Path> {
        let paths = self.wanted.values().flat_map(HashMap::keys).copied();
        let mut paths: Vec<_> = paths.take(MAX_NAMED + 1).collect();
        if paths.len() > MAX_NAMED {
            paths.clear();
        }
        paths
    }

    fn in_listing(
        &mut self,
        listing: GitCommand,
        entry: fn(&[u8]) -> Option<(PathBuf, Blob)>,
        worth: impl Fn(&Version) -> Copy,
    ) {
        if self.wanted.is_empty() {
            return;
        }
        _ = listing.records(|record| {
            if let Some((path, blob)) = entry(record) {
                // If the mode is all that differs from such a copy, then the mode is the work.
                self.found(blob.id, &path, Copy::None, &worth);
            }
        });
    }

    /// Searches what `options` and `tips` lead to. Saves expire, so they do not count.
    fn in_history(&mut self, options: &str, tips: &[&str]) {
        if self.wanted.is_empty() {
            return;
        }
        let walk = "rev-list --objects --missing=allow-any --ignore-missing --single-worktree";
        let walk = format!("{walk} {MAX_COMMITS} --exclude={SAVED_WORK}* {options}");
        let Ok(walk) = self.repo.git(&walk).args(tips).arg("--").start() else {
            return;
        };
        let mut count = 0;
        _ = walk.scan(b'\n', |line| {
            if let Some(([id], path)) = porcelain::fields(line, b' ')
                && let Some(id) = parse_id(id)
            {
                self.found(id, &path, Copy::Partial, |_| Copy::Exact);
                // git lists each blob once, under the first path at which it meets it.
                let elsewhere = self.wanted.remove(&id).unwrap_or_default();
                for at in elsewhere.into_values().flatten() {
                    self.copies[at] = Copy::Partial;
                }
            }
            count += 1;
            if self.wanted.is_empty() || count == MAX_OBJECTS {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
    }

    /// Ends the search for the versions with this id at this path.
    fn found(
        &mut self,
        id: ObjectId,
        path: &Path,
        worth_with_new_mode: Copy,
        worth: impl Fn(&Version) -> Copy,
    ) {
        let Some(paths) = self.wanted.get_mut(&id) else {
            return;
        };
        for at in paths.remove(path).into_iter().flatten() {
            self.copies[at] = match &self.versions[at] {
                version if version.has_new_mode => worth_with_new_mode,
                version => worth(version),
            };
        }
        if paths.is_empty() {
            self.wanted.remove(&id);
        }
    }
}

/// The id of each version, as `git add` would give it; `None` for a file that is not read.
fn blob_ids(repo: &Repo, root: &Path, versions: &[Version]) -> Result<Vec<Option<ObjectId>>> {
    let mut ids = vec![None; versions.len()];
    let (mut unhashed, mut listing, mut budget) = (Vec::new(), String::new(), MAX_HASHED);
    let hash = OnceCell::new();
    for (Version { file, .. }, id) in versions.iter().zip(&mut ids) {
        let path = root.join(&file.path);
        match (file.staged, path.symlink_metadata()) {
            (Some(blob), _) => *id = Some(blob.id),
            (None, Ok(found)) if found.is_symlink() => {
                let (hash, _) = hash.get_or_try_init(|| repo.object_store())?;
                let target = fs::read_link(&path)?.into_os_string();
                *id = Some(object::id_of(*hash, Kind::Blob, target.as_bytes())?);
            }
            (None, Ok(found))
                if found.is_file() && found.len() <= budget && File::open(&path).is_ok() =>
            {
                budget -= found.len();
                listing += &(porcelain::quote(&path) + "\n");
                unhashed.push(id);
            }
            (None, _) => {}
        }
    }
    if !unhashed.is_empty() {
        let hashed = repo.git("hash-object --stdin-paths").input(listing).ids()?;
        if hashed.len() != unhashed.len() {
            return Err(GitError::garbled("hash-object"));
        }
        for (place, id) in unhashed.into_iter().zip(hashed) {
            *place = Some(id);
        }
    }
    Ok(ids)
}
