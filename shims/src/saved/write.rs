//! Saves work as one commit. Its ref is made last, so a save that is cut short leaves none, and the
//! command does not run.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path};

use ai_sandbox_evaluate::loss::{CommitKind, Loss, LostCommit, LostFiles};
use jiff::Timestamp;
use rustix::fs::OFlags;

use super::manifest::{self, Manifest};
use super::objects::{CopyError, Files, Id, Kind, NewObjects};
use super::{ON_DISK, SAVED, STAGED, SaveError, TAG_OBJECTS, failed, inner_tag};
use crate::git::porcelain::SYMLINK;
use crate::git::query::QueryError;
use crate::git::repo::Repo;

const REGULAR: &str = "100644";
const EXECUTABLE: &str = "100755";

/// Returns an id for each working tree that had something to save. `reason` is one line.
pub(super) fn write(repo: &Repo, loss: &Loss, reason: &str) -> Result<Vec<String>, SaveError> {
    if let Some(file) = loss
        .trees
        .iter()
        .flat_map(|tree| &tree.files)
        .find(|file| !is_storable(&file.path))
    {
        return Err(SaveError::NestedRepository(file.path.clone()));
    }
    let mut trees = loss.trees.iter();
    let first = (trees.next(), &loss.commits[..]);
    let saves = iter::once(first).chain(trees.map(|tree| (Some(tree), &[][..])));
    saves
        .map(|(tree, commits)| write_one(repo, tree, commits, reason))
        .collect()
}

/// Whether a tree may hold the path.
pub(super) fn is_storable(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")))
}

fn write_one(
    repo: &Repo,
    tree: Option<&LostFiles>,
    commits: &[LostCommit],
    reason: &str,
) -> Result<String, SaveError> {
    let files = tree.iter().flat_map(|tree| &tree.files);
    let tags = commits
        .iter()
        .filter(|commit| commit.kind == CommitKind::Tag);
    let expected = files
        .map(|file| file.path.components().count())
        .sum::<usize>()
        + tags.count();
    let mut writer = Writer {
        repo,
        objects: NewObjects::open(repo, expected)?,
        files: Files::new(),
        manifest: Manifest::default(),
    };
    tree.map_or(Ok(()), |tree| writer.add_files(tree))?;
    let parents = writer.add_commits(commits)?;
    let now = Timestamp::now();
    let folder = writer.objects.folder.clone();
    let commit = writer
        .finish(&parents, now, reason)
        .map_err(failed("write in", &folder))?;
    // Ids sort by time. The end keeps two saves of one millisecond apart.
    let id = format!(
        "{}-{:06x}",
        now.strftime("%Y%m%d-%H%M%S%3f"),
        RandomState::new().hash_one(now) & 0xff_ffff
    );
    repo.git("update-ref")?
        .args([format!("{SAVED}{id}"), hex::encode(commit)])
        .output()?;
    Ok(id)
}

/// One save that is being put together.
struct Writer<'a> {
    repo: &'a Repo<'a>,
    objects: NewObjects,
    files: Files,
    manifest: Manifest,
}

impl Writer<'_> {
    fn add_files(&mut self, tree: &LostFiles) -> Result<(), SaveError> {
        let (repo, root) = (self.repo, &tree.root);
        let (top, other) = (repo.top()?, repo.at(root));
        let is_own = top == Some(root);
        self.manifest.worktree = Some(root.clone());
        self.manifest.is_own = is_own;
        self.manifest.within = top
            .filter(|top| !is_own && root.starts_with(top))
            .map(Into::into);
        // A worktree whose folder is missing cannot be asked, and has no index to go back to.
        self.manifest.git_dir = if is_own {
            Some(repo.git_dir()?)
        } else {
            other.git_dir().ok()
        }
        .map(Into::into);

        let staged: Vec<_> = tree
            .files
            .iter()
            .filter_map(|file| Some((&file.path, file.staged.as_ref()?)))
            .collect();
        let here =
            repo.resolve_all(&staged.iter().map(|(_, blob)| &blob.id).collect::<Vec<_>>())?;
        for ((path, blob), here) in staged.into_iter().zip(here) {
            let id = match here {
                Some(id) => decode(&id)?,
                // A submodule keeps its objects to itself.
                None => self.add_blob(&other.git("cat-file blob")?.arg(&blob.id).output()?)?,
            };
            self.put(&Path::new(STAGED).join(path), &blob.mode, id);
        }
        tree.files
            .iter()
            .filter(|file| file.staged.is_none())
            .try_for_each(|file| self.add_from_disk(root, &file.path))
    }

    fn add_from_disk(&mut self, root: &Path, path: &Path) -> Result<(), SaveError> {
        let (source, name) = (root.join(path), Path::new(ON_DISK).join(path));
        let unreadable = || failed("read", &source);
        let kind = match source.symlink_metadata() {
            // Another command has just discarded it, and saved it first.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            found => found.map_err(unreadable())?.file_type(),
        };
        if kind.is_symlink() {
            let id = self.add_blob(
                fs::read_link(&source)
                    .map_err(unreadable())?
                    .as_os_str()
                    .as_bytes(),
            )?;
            self.put(&name, SYMLINK, id);
        } else if kind.is_dir() {
            // It is a folder that could not be listed.
            return Err(unreadable()(
                fs::read_dir(&source)
                    .err()
                    .unwrap_or(ErrorKind::IsADirectory.into()),
            ));
        } else if kind.is_file() {
            // Opening must not wait, even if a pipe has just taken the file's place.
            let file = File::options()
                .read(true)
                .custom_flags(OFlags::NONBLOCK.bits() as i32)
                .open(&source)
                .map_err(unreadable())?;
            let metadata = file.metadata().map_err(unreadable())?;
            let id = self
                .objects
                .copy(Kind::Blob, metadata.len(), file)
                .map_err(|error| match error {
                    CopyError::Read(error) => unreadable()(error),
                    CopyError::Write(error) => failed("write in", &self.objects.folder)(error),
                })?;
            let permissions = metadata.permissions().mode() & 0o7777;
            self.put(
                &name,
                if permissions & 0o100 == 0 {
                    REGULAR
                } else {
                    EXECUTABLE
                },
                id,
            );
            self.manifest
                .permissions
                .insert(path.to_owned(), permissions);
        }
        // A private folder may be all that keeps others from the file.
        for folder in path.ancestors().skip(1) {
            if folder.as_os_str().is_empty() || self.manifest.permissions.contains_key(folder) {
                break;
            }
            if let Ok(found) = root.join(folder).symlink_metadata()
                && found.is_dir()
            {
                self.manifest
                    .permissions
                    .insert(folder.to_owned(), found.permissions().mode() & 0o7777);
            }
        }
        Ok(())
    }

    /// Returns the commits that have to be the save's parents, which keeps them from being pruned.
    /// An annotated tag cannot be a parent, so its text is kept as a file, as is that of any tag it tags.
    fn add_commits(&mut self, commits: &[LostCommit]) -> Result<BTreeSet<String>, SaveError> {
        let peeled = self.repo.resolve_all(
            &commits
                .iter()
                .map(|commit| format!("{}^{{commit}}", commit.id))
                .collect::<Vec<_>>(),
        )?;
        let (mut parents, mut tags) = (BTreeSet::new(), BTreeSet::new());
        // A ref that leads to no commit holds nothing that could be put back.
        for (commit, parent) in commits
            .iter()
            .zip(peeled)
            .filter_map(|(commit, parent)| Some((commit, parent?)))
        {
            let mut next = (parent != commit.id).then(|| commit.id.clone());
            while let Some(tag) = next.take().filter(|tag| tags.insert(tag.clone())) {
                let text = self.repo.git("cat-file tag")?.arg(&tag).output()?;
                let id = self.add_blob(&text)?;
                self.put(&Path::new(TAG_OBJECTS).join(tag), REGULAR, id);
                next = inner_tag(&text);
            }
            self.manifest.commits.push(commit.clone());
            parents.insert(parent);
        }
        Ok(parents)
    }

    fn finish(
        mut self,
        parents: &BTreeSet<String>,
        now: Timestamp,
        reason: &str,
    ) -> std::io::Result<Id> {
        let manifest = self.objects.add(Kind::Blob, &self.manifest.to_bytes())?;
        self.put(Path::new(manifest::FILE), REGULAR, manifest);
        let tree = hex::encode(self.objects.add_tree(&self.files)?);
        let parents: String = parents.iter().map(|id| format!("parent {id}\n")).collect();
        let signature = format!("ai-sandbox <> {} +0000", now.as_second());
        let text = format!(
            "tree {tree}\n{parents}author {signature}\ncommitter {signature}\n\n{reason}\n"
        );
        let commit = self.objects.add(Kind::Commit, text.as_bytes())?;
        self.objects.publish().map(|()| commit)
    }

    fn add_blob(&mut self, bytes: &[u8]) -> Result<Id, SaveError> {
        self.objects
            .add(Kind::Blob, bytes)
            .map_err(failed("write in", &self.objects.folder))
    }

    fn put(&mut self, name: &Path, mode: &str, id: Id) {
        // Rebuilt from its parts, a path has no doubled or trailing slash.
        let parts = name.iter().map(OsStrExt::as_bytes);
        self.files
            .insert(bstr::join("/", parts), (mode.to_owned(), id));
    }
}

fn decode(id: &str) -> Result<Id, QueryError> {
    hex::decode(id).map_err(|_| QueryError::Garbled("cat-file"))
}
