//! Reads a save of any maker into the one form that is shown and restored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::{Blob, CommitKind, Deletions, LostCommit};
use bstr::{BString, ByteSlice};

use super::manifest::{self, Manifest};
use super::names::{self, Maker, STAGED_MESSAGE, UNCOMMITTED_MESSAGE, WorktreePart};
use super::private::PrivateParts;
use super::{ON_DISK, Result, STAGED, Save, SaveError, SavedRef, branch_for_head, is_storable};
use crate::porcelain::{self, GITLINK};
use crate::repo::{HEADS, TAGS};
use crate::{ObjectId, Repo, parse_id};

/// Versions of files, by their paths from the root of the working tree.
pub(super) type Files = BTreeMap<PathBuf, Blob>;

/// What a save holds.
#[derive(Default)]
pub(super) struct Contents {
    pub manifest: Manifest,
    pub on_disk: Files,
    pub staged: Files,
    /// The folder of objects that holds the private part, if the save has one and it is here.
    pub private_folder: Option<PathBuf>,
    /// The paths of the files in the private part.
    pub private_paths: BTreeSet<PathBuf>,
    /// The names of the trees that have the saved files at their own paths.
    pub trees: Vec<String>,
}

impl Contents {
    pub fn of(repo: &Repo, save: &Save) -> Result<Self> {
        let mut contents = Self::default();
        match (save.maker, &save.refs[..]) {
            (Maker::Shim, [saved]) => contents.add_discard(repo, save, saved.id)?,
            (Maker::Pod, [saved]) if saved.piece().starts_with_str(names::POD_DISCARDS) => {
                contents = Self::of_part(repo, save, saved.id)?;
            }
            (Maker::Gateway, [saved]) => {
                let (kind, namespace) = match repo.peel([saved.id].into_iter())?[..] {
                    [Some(commit)] if commit == saved.id => (CommitKind::Branch, HEADS),
                    _ => (CommitKind::Tag, TAGS),
                };
                let name = format!("{namespace}dropped-{}", saved.id.to_hex_with_len(12));
                contents.manifest.commits = vec![LostCommit::new(saved.id, kind, name)];
            }
            _ => contents.add_pod(repo, save)?,
        }
        // A pod's trees are the agent's own work, and can hold any name.
        if !contents
            .paths()
            .all(|path| is_storable(path) && path.file_name().is_some())
        {
            return Err(SaveError::Unreadable(save.id.clone()));
        }
        Ok(contents)
    }

    /// Every path that a restore writes or deletes, on disk or in the index.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let Deletions { on_disk, staged } = &self.manifest.deletions;
        let written = self.on_disk.keys().chain(self.staged.keys());
        written.chain(on_disk).chain(staged)
    }

    fn add_discard(&mut self, repo: &Repo, save: &Save, commit: ObjectId) -> Result<()> {
        *self = Self::of_part(repo, save, commit)?;
        if !self.manifest.has_private_part {
            return Ok(());
        }
        let Some(part) = PrivateParts::of(repo)?.find(&save.id)? else {
            return Ok(());
        };
        let private = Self::of_part(&repo.with_objects(Some(&part.folder)), save, part.commit)?;
        self.private_folder = Some(part.folder);
        self.private_paths = private.paths().cloned().collect();
        self.on_disk.extend(private.on_disk);
        self.staged.extend(private.staged);
        self.trees.extend(private.trees);
        let (manifest, more) = (&mut self.manifest, private.manifest);
        manifest.permissions.extend(more.permissions);
        manifest.deletions.on_disk.extend(more.deletions.on_disk);
        if !more.commits.is_empty() {
            manifest.commits = more.commits;
        }
        Ok(())
    }

    /// Reads one commit of a shim's save: the one on its ref, or that of its private part.
    fn of_part(repo: &Repo, save: &Save, commit: ObjectId) -> Result<Self> {
        let unreadable = || SaveError::Unreadable(save.id.clone());
        let files = files_of(repo, commit)?;
        let manifest = files.get(Path::new(manifest::FILE));
        let text = repo.blob(manifest.ok_or_else(unreadable)?.id).output()?;
        let mut part = Self {
            manifest: Manifest::parse(&text).ok_or_else(unreadable)?,
            ..Self::default()
        };
        for (folder, versions) in [(ON_DISK, &mut part.on_disk), (STAGED, &mut part.staged)] {
            for (path, blob) in &files {
                if let Ok(path) = path.strip_prefix(folder) {
                    versions.insert(path.to_owned(), *blob);
                }
            }
            part.trees.push(format!("{commit}:{folder}"));
        }
        Ok(part)
    }

    fn add_pod(&mut self, repo: &Repo, save: &Save) -> Result<()> {
        use WorktreePart::{Autostash, Head, Tracked, Whole};
        // This order puts `stash/2` before `stash/10`.
        let mut pieces = Vec::from_iter(&save.refs);
        pieces.sort_by_key(|piece| (piece.name.len(), &piece.name));
        let mut working_tree = None;
        for saved @ &SavedRef { id, .. } in pieces {
            let piece = saved.piece();
            let own_name = BString::from([b"refs/", piece].concat());
            let (kind, label) = match (piece.split_once_str("/"), names::read_pod_worktree(piece)) {
                (Some((b"heads", _)), _) => (CommitKind::Branch, own_name),
                (Some((b"tags", _)), _) => (CommitKind::Tag, own_name),
                (Some((b"stash", _)), _) | (_, Some((_, Autostash))) => {
                    (CommitKind::Stash, saved.name.clone())
                }
                (_, None) => (CommitKind::Spare, own_name),
                (_, Some((number, Whole | Tracked | Head)))
                    if working_tree.is_none() && (number == 0 || save.refs.len() == 1) =>
                {
                    working_tree = Some(id);
                    continue;
                }
                // There is one working tree to restore to, so the others become branches.
                (_, Some(_)) => {
                    let name = format!("{HEADS}{}-{}", save.id, piece.as_bstr());
                    (CommitKind::Branch, name.into())
                }
            };
            self.manifest.commits.push(LostCommit::new(id, kind, label));
        }
        match working_tree {
            Some(commit) => self.add_working_tree(repo, commit),
            None => Ok(()),
        }
    }

    /// Adds the files that differ from the pod's HEAD, and that commit itself if nothing else holds it.
    fn add_working_tree(&mut self, repo: &Repo, commit: ObjectId) -> Result<()> {
        let (mut parents, subject) = parents_and_subject(repo, commit)?;
        let mut head = Some(commit);
        if subject == UNCOMMITTED_MESSAGE {
            let mut staged = None;
            if let Some(&last) = parents.last()
                && parents_and_subject(repo, last)?.1 == STAGED_MESSAGE
            {
                staged = parents.pop();
            }
            head = parents.first().copied();
            let committed = match head {
                Some(head) => files_of(repo, head)?,
                None => Files::new(),
            };
            let is_changed = |path: &PathBuf, blob: &mut Blob| {
                blob.mode != GITLINK && committed.get(path) != Some(blob)
            };
            self.on_disk = files_of(repo, commit)?;
            let deletions = &mut self.manifest.deletions;
            deletions.on_disk.extend(missing(&committed, &self.on_disk));
            if let Some(staged) = staged {
                self.staged = files_of(repo, staged)?;
                deletions.staged.extend(missing(&committed, &self.staged));
                deletions
                    .on_disk
                    .extend(missing(&self.staged, &self.on_disk));
                self.staged.retain(is_changed);
                self.trees.push(staged.to_string());
            }
            self.on_disk.retain(is_changed);
            self.trees.push(commit.to_string());
        }
        let Some(head) = head else { return Ok(()) };
        let commits = &mut self.manifest.commits;
        commits.extend(branch_for_head(repo, head, commits));
        if repo.resolve("HEAD")? != Some(head) {
            let note = "the pod's HEAD, which is not the one here";
            commits.push(LostCommit::new(head, CommitKind::Spare, note));
        }
        Ok(())
    }
}

/// The paths of the files that `before` has and `after` lacks. A submodule is no file.
fn missing<'f>(before: &'f Files, after: &'f Files) -> impl Iterator<Item = PathBuf> + 'f {
    let gone = before
        .iter()
        .filter(|(path, blob)| blob.mode != GITLINK && !after.contains_key(*path));
    gone.map(|(path, _)| path.clone())
}

fn files_of(repo: &Repo, commit: ObjectId) -> Result<Files> {
    let mut files = Files::new();
    let listing = repo.git(&format!("ls-tree -r -z --full-tree {commit}"));
    listing.records(|record| {
        if let Some((path, blob)) = porcelain::tree_entry(record) {
            // A path such as `link/.` would lead through the link.
            files.insert(path.components().collect(), blob);
        }
    })?;
    Ok(files)
}

fn parents_and_subject(repo: &Repo, commit: ObjectId) -> Result<(Vec<ObjectId>, String)> {
    let query = format!("log -1 --no-show-signature --format=%P:%s {commit} --");
    let printed = repo.git(&query).text()?;
    let (parents, subject) = printed.split_once(':').unwrap_or_default();
    let parents = parents.split(' ').filter_map(parse_id).collect();
    Ok((parents, subject.to_owned()))
}
