//! Puts together one commit of a save: its files, its manifest and its parents.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::LostCommit;
use ai_sandbox_support::files::if_found;
use ai_sandbox_support::{At, PathError};
use jiff::Timestamp;
use rustix::fs::OFlags;

use super::manifest::{self, Manifest};
use super::plan::Part;
use super::{ON_DISK, Result, STAGED, TAG_OBJECTS, inner_tag};
use crate::object::{self, Batch, CopyError, EntryKind, Files, Kind};
use crate::{HashKind, ObjectId, Repo};

/// One commit that is being put together.
pub(super) struct Writer<'a> {
    repo: &'a Repo<'a>,
    objects: Batch<'a>,
    /// The path of the folder that the objects go to.
    folder: &'a Path,
    files: Files,
    pub manifest: Manifest,
}

impl<'a> Writer<'a> {
    /// Starts a commit of about `expected` objects, in a folder that is given by its path and as an open file.
    pub fn new(
        repo: &'a Repo<'a>,
        hash: HashKind,
        (folder, open_folder): (&'a Path, &'a File),
        expected: usize,
    ) -> Result<Self> {
        Ok(Self {
            repo,
            objects: Batch::new(open_folder, hash, expected).at("write in", folder)?,
            folder,
            files: Files::new(),
            manifest: Manifest::default(),
        })
    }

    /// Records the working tree that the files are from.
    pub fn add_place(&mut self, root: &Path) -> Result<()> {
        let (repo, top) = (self.repo, self.repo.top()?);
        self.manifest.worktree = Some(root.into());
        if top == Some(root) {
            self.manifest.is_own = true;
            self.manifest.git_dir = Some(repo.git_dir()?.into());
        } else {
            self.manifest.within = top.filter(|top| root.starts_with(top)).map(Into::into);
            // A worktree whose folder is missing cannot be asked, and has no index to go back to.
            self.manifest.git_dir = repo.at(root).git_dir().ok().map(Into::into);
        }
        Ok(())
    }

    /// Adds a part's files. `holder` gives the repository to copy a staged version from, unless the folder has it.
    pub fn add_files<'h>(
        &mut self,
        root: &Path,
        part: &Part,
        holder: impl Fn(ObjectId) -> Option<&'h Repo<'h>>,
    ) -> Result<()> {
        self.manifest.deletions = part.deletions.clone();
        for file in &part.files {
            let Some(blob) = file.staged else {
                self.add_from_disk(root, &file.path)?;
                continue;
            };
            let (name, kind) = (
                Path::new(STAGED).join(&file.path),
                object::entry_kind(blob.mode),
            );
            match holder(blob.id) {
                Some(holder) => self.add(name, kind, &holder.blob(blob.id).output()?)?,
                None => _ = self.files.insert(name, (kind, blob.id)),
            }
        }
        Ok(())
    }

    fn add_from_disk(&mut self, root: &Path, path: &Path) -> Result<()> {
        let (source, name) = (root.join(path), Path::new(ON_DISK).join(path));
        // If it is gone, another command has just discarded it, and saved it first.
        let Some(found) = if_found(source.symlink_metadata()).at("read", &source)? else {
            return Ok(());
        };
        if found.is_symlink() {
            let target = fs::read_link(&source).at("read", &source)?;
            self.add(name, EntryKind::Link, target.as_os_str().as_bytes())?;
        } else if found.is_dir() {
            // It is a folder that could not be listed.
            fs::read_dir(&source).at("read", &source)?;
            return Err(PathError::new("read", source, ErrorKind::IsADirectory).into());
        } else if found.is_file() {
            let (id, mode) = self.copy(&source)?;
            self.files.insert(name, (object::entry_kind(mode), id));
            self.manifest.permissions.insert(path.into(), mode & 0o7777);
        }
        // A private folder may be all that keeps others from the file.
        let permissions = &mut self.manifest.permissions;
        for folder in path.ancestors().skip(1) {
            if folder.as_os_str().is_empty() || permissions.contains_key(folder) {
                break;
            }
            if let Ok(found) = root.join(folder).symlink_metadata()
                && found.is_dir()
            {
                permissions.insert(folder.to_owned(), found.mode() & 0o7777);
            }
        }
        Ok(())
    }

    /// Adds a regular file as a blob. Returns its id and the file's mode.
    fn copy(&mut self, source: &Path) -> Result<(ObjectId, u32), PathError> {
        // Opening must not wait, even if a pipe has just taken the file's place.
        let mut options = File::options();
        options.custom_flags(OFlags::NONBLOCK.bits() as i32);
        let file = options.read(true).open(source).at("read", source)?;
        let about = file.metadata().at("read", source)?;
        match self.objects.copy(Kind::Blob, about.len(), file) {
            Ok(id) => Ok((id, about.mode())),
            Err(CopyError::Read(error)) => Err(error).at("read", source),
            Err(CopyError::Write(error)) => Err(error).at("write in", self.folder),
        }
    }

    /// Returns the commits that have to be the save's parents, which keeps them from being pruned.
    /// An annotated tag cannot be a parent, so its text is kept as a file, as is that of any tag it tags.
    pub fn add_commits(&mut self, commits: &[LostCommit]) -> Result<BTreeSet<ObjectId>> {
        let peeled = self.repo.peel(commits.iter().map(|commit| commit.id))?;
        let (mut parents, mut tags) = (BTreeSet::new(), BTreeSet::new());
        for (commit, parent) in commits.iter().zip(peeled) {
            // A ref that leads to no commit holds nothing that could be put back.
            let Some(parent) = parent else { continue };
            let mut next = Some(commit.id);
            while let Some(tag) = next.filter(|id| *id != parent && tags.insert(*id)) {
                let text = self.repo.git(&format!("cat-file tag {tag}")).output()?;
                self.add(
                    format!("{TAG_OBJECTS}/{tag}").into(),
                    EntryKind::Blob,
                    &text,
                )?;
                next = inner_tag(&text);
            }
            self.manifest.commits.push(commit.clone());
            parents.insert(parent);
        }
        Ok(parents)
    }

    pub fn finish(
        mut self,
        parents: BTreeSet<ObjectId>,
        now: Timestamp,
        reason: &str,
    ) -> Result<ObjectId> {
        let manifest = self.manifest.to_bytes();
        self.add(manifest::FILE.into(), EntryKind::Blob, &manifest)?;
        let (mut objects, folder) = (self.objects, self.folder);
        let tree = objects.add_tree(self.files).at("write in", folder)?;
        let text = object::commit(tree, parents, now.as_second().unsigned_abs(), reason);
        let commit = objects.add(Kind::Commit, text.as_bytes());
        let commit = commit.at("write in", folder)?;
        objects.publish().at("write in", folder)?;
        Ok(commit)
    }

    /// Adds a file with these contents to the save's tree.
    fn add(&mut self, name: PathBuf, kind: EntryKind, contents: &[u8]) -> Result<()> {
        let id = self.objects.add(Kind::Blob, contents);
        self.files
            .insert(name, (kind, id.at("write in", self.folder)?));
        Ok(())
    }
}
