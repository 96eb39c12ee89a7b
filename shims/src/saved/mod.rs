//! Work that was saved before a discard. `docs/saved-work.md` describes the format.

mod bounds;
mod manifest;
mod objects;
mod restore;
mod write;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::gate::Shim;
use ai_sandbox_evaluate::loss::{Blob, Loss};
use ai_sandbox_support::message::{line, word};
use jiff::Timestamp;
use serde::Serialize;

use self::manifest::Manifest;
use crate::git::porcelain;
use crate::git::query::QueryError;
use crate::git::repo::Repo;

const SAVED: &str = "refs/ai-sandbox/saved/";
/// The folders of a save's tree.
const ON_DISK: &str = "worktree";
const STAGED: &str = "index";
const TAG_OBJECTS: &str = "tags";

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("{}", line(.0.to_string()))]
    Git(#[from] QueryError),
    #[error("cannot {doing} {}: {source}", word(path))]
    File {
        doing: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error("{} is part of another repository, which cannot be saved inside this one", word(.0))]
    NestedRepository(PathBuf),
    #[error("there have been {0} saves in the last day, which is the limit")]
    TooMany(usize),
    #[error("this is not a git repository")]
    NoRepository,
    #[error("there is no saved work with the id {}; see `ai-sandbox saved list`", word(.0))]
    UnknownId(String),
    #[error("the save {} is damaged, or was written by a newer ai-sandbox", word(.0))]
    Unreadable(String),
}

/// The saved work of one repository.
pub struct Store<'a> {
    repo: Repo<'a>,
}

/// One save. Its text is safe to print.
#[derive(Debug, Serialize)]
pub struct Save {
    pub id: String,
    #[serde(serialize_with = "as_text")]
    pub time: Timestamp,
    pub reason: String,
    #[serde(skip)]
    commit: String,
}

/// One version of a file in a save.
struct SavedFile {
    path: PathBuf,
    blob: Blob,
    is_staged: bool,
}

/// Saves `loss`, and removes the saves that are due. Returns an id for each working tree that had
/// something to save. `reason` is one line.
pub(crate) fn save(repo: &Repo, loss: &Loss, reason: &str) -> Result<Vec<String>, SaveError> {
    // git lists these while the save is written.
    let names = repo
        .git("for-each-ref --format=%(refname:lstrip=3)")?
        .arg(SAVED)
        .start()?;
    let ids = write::write(repo, loss, reason)?;
    if !names
        .lines()
        .is_ok_and(|names| bounds::are_plainly_kept(&names))
    {
        bounds::enforce(repo, list(repo, ""), &ids)?;
    }
    Ok(ids)
}

/// The command that restores a save of `repo` from the caller's directory, without the id.
pub(crate) fn restore_command(repo: &Repo) -> Result<String, SaveError> {
    let place = match repo.named_git_dir() {
        Some(_) => repo.git_dir()?,
        None if repo.changes_directory() => repo.top()?.unwrap_or(repo.git_dir()?),
        None => return Ok("ai-sandbox saved restore".to_owned()),
    };
    Ok(format!("ai-sandbox saved -C {} restore", word(place)))
}

impl<'a> Store<'a> {
    /// The repository in `directory` or, with none, the one that git finds from here.
    pub fn open(git: &'a Shim, directory: Option<&Path>) -> Result<Self, SaveError> {
        let here = Repo::new(Some(git), &[]);
        let repo = directory
            .map(|directory| here.at(directory))
            .unwrap_or(here);
        if repo.is_absent() {
            Err(SaveError::NoRepository)
        } else {
            Ok(Self { repo })
        }
    }

    /// Deletes saves for good.
    pub fn delete(&self, saves: &[Save]) -> Result<(), SaveError> {
        let ids: BTreeSet<_> = saves.iter().map(|save| &save.id).collect();
        Ok(bounds::remove(&self.repo, ids.into_iter())?)
    }

    /// Newest first.
    pub fn list(&self) -> Result<Vec<Save>, SaveError> {
        Ok(list(&self.repo, "")?)
    }

    pub fn find(&self, id: &str) -> Result<Save, SaveError> {
        // Asking for this one alone keeps a damaged save from hiding it.
        list(&self.repo, id)?
            .into_iter()
            .find(|save| save.id == id)
            .ok_or_else(|| SaveError::UnknownId(id.to_owned()))
    }

    /// A line for each thing that the save holds.
    pub fn describe(&self, save: &Save) -> Result<Vec<String>, SaveError> {
        let (manifest, files) = self.contents(save)?;
        let place = manifest
            .worktree
            .iter()
            .map(|root| format!("in {}", word(root)));
        let files = files.iter().map(|file| {
            format!(
                "{:<7} {} {}",
                if file.is_staged { "staged" } else { "file" },
                file.blob.id,
                word(&file.path)
            )
        });
        let commits = manifest.commits.iter().map(|commit| {
            format!(
                "{:<7} {} {}",
                commit.kind.name(),
                commit.id,
                line(OsStr::from_bytes(&commit.label))
            )
        });
        Ok(place.chain(files).chain(commits).collect())
    }

    fn contents(&self, save: &Save) -> Result<(Manifest, Vec<SavedFile>), SaveError> {
        let unreadable = || SaveError::Unreadable(save.id.clone());
        let (mut manifest_id, mut files) = (None, Vec::new());
        self.repo
            .git("ls-tree -r -z --full-tree")?
            .arg(&save.commit)
            .records(|record| match porcelain::tree_entry(record) {
                Some((path, blob)) if path == Path::new(manifest::FILE) => {
                    manifest_id = Some(blob.id)
                }
                Some((path, blob)) => {
                    let is_staged = path.starts_with(STAGED);
                    let path = path.strip_prefix(if is_staged { STAGED } else { ON_DISK });
                    files.extend(path.map(|path| SavedFile {
                        path: path.to_owned(),
                        blob,
                        is_staged,
                    }));
                }
                None => {}
            })?;
        let text = self
            .repo
            .git("cat-file blob")?
            .arg(manifest_id.ok_or_else(unreadable)?)
            .output()?;
        let manifest = Manifest::parse(&text).ok_or_else(unreadable)?;
        // No save of ours has a path that leaves its worktree, or enters `.git`.
        if files.iter().all(|file| write::is_storable(&file.path)) {
            Ok((manifest, files))
        } else {
            Err(unreadable())
        }
    }
}

/// The save with this id, or all if it is empty, newest first.
fn list(repo: &Repo, id: &str) -> Result<Vec<Save>, QueryError> {
    let parse = |text: &String| {
        let mut fields = text.strip_prefix(SAVED)?.splitn(4, ' ');
        let (id, commit, time) = (fields.next()?, fields.next()?, fields.next()?.parse().ok()?);
        Some(Save {
            id: line(id),
            time: Timestamp::from_second(time).ok()?,
            reason: line(fields.next()?),
            commit: commit.to_owned(),
        })
    };
    let format = "--format=%(refname) %(objectname) %(committerdate:unix) %(subject)";
    let query = repo
        .git("for-each-ref --sort=-refname")?
        .args([format, &format!("{SAVED}{id}")]);
    Ok(query.lines()?.iter().filter_map(parse).collect())
}

fn as_text<S: serde::Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

/// The id of the tag that an annotated tag with this text points to, if it points to one.
fn inner_tag(text: &[u8]) -> Option<String> {
    let mut lines = text.split(|&byte| byte == b'\n');
    let id = lines.next()?.strip_prefix(b"object ")?;
    (lines.next()? == b"type tag" && id.iter().all(u8::is_ascii_hexdigit))
        .then(|| String::from_utf8_lossy(id).into_owned())
}

/// Says what was being done to which file.
fn failed(doing: &'static str, path: &Path) -> impl FnOnce(io::Error) -> SaveError {
    let path = path.to_owned();
    move |source| SaveError::File {
        doing,
        path,
        source,
    }
}
