//! Work that was saved before a discard. `docs/saved-work.md` describes the format.

mod bounds;
mod manifest;
mod restore;
mod write;

use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use self::manifest::Manifest;
pub(crate) use self::write::save;
use crate::gate::Shim;
use crate::git::line::Global;
use crate::git::loss::CommitKind;
use crate::git::porcelain::{self, Blob};
use crate::git::query::{QueryError, Running};
use crate::git::repo::Repo;
use crate::text::{line, word};

pub(crate) const NAMESPACE: &str = "refs/ai-sandbox/";
const SAVED: &str = "refs/ai-sandbox/saved/";
/// The folders of a save's tree.
const ON_DISK: &str = "worktree";
const STAGED: &str = "index";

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

impl<'a> Store<'a> {
    pub fn open(git: &'a Shim, directory: &Path) -> Result<Self, SaveError> {
        let repo = Repo::new(
            Some(git),
            &[Global {
                name: "-C".as_ref(),
                value: Some(directory.as_ref()),
            }],
        );
        repo.git_dir()?.ok_or(SaveError::NoRepository)?;
        Ok(Self { repo })
    }

    /// Newest first.
    pub fn list(&self) -> Result<Vec<Save>, SaveError> {
        Ok(Listing::start(&self.repo)?.finish()?)
    }

    pub fn find(&self, id: &str) -> Result<Save, SaveError> {
        self.list()?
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
                line(&commit.label)
            )
        });
        Ok(place.chain(files).chain(commits).collect())
    }

    fn contents(&self, save: &Save) -> Result<(Manifest, Vec<SavedFile>), SaveError> {
        let unreadable = || SaveError::Unreadable(save.id.clone());
        let text = self
            .repo
            .git("cat-file blob")?
            .arg(format!("{}:{}", save.commit, manifest::FILE))
            .answer()?;
        let manifest = text
            .and_then(|text| Manifest::parse(&text))
            .ok_or_else(unreadable)?;
        let mut files = Vec::new();
        self.repo
            .git("ls-tree -r -z --full-tree")?
            .arg(&save.commit)
            .start()?
            .records(|record| {
                files.extend(
                    porcelain::fields(record, b'\t').and_then(|([mode, _, id], path)| {
                        let is_staged = path.starts_with(STAGED);
                        let path = path
                            .strip_prefix(if is_staged { STAGED } else { ON_DISK })
                            .ok()?
                            .to_owned();
                        Some(SavedFile {
                            path,
                            blob: Blob {
                                mode: mode.to_owned(),
                                id: id.to_owned(),
                            },
                            is_staged,
                        })
                    }),
                );
            })?;
        // No save of ours has a path that leaves its worktree, or enters `.git`.
        if files.iter().all(|file| write::is_storable(&file.path)) {
            Ok((manifest, files))
        } else {
            Err(unreadable())
        }
    }
}

/// The question of which saves there are, which git can answer while something else is done.
struct Listing(Running);

impl Listing {
    fn start(repo: &Repo) -> Result<Self, QueryError> {
        let format = "--format=%(refname) %(objectname) %(committerdate:unix) %(subject)";
        let query = repo.git("for-each-ref --sort=-refname")?;
        query.args([format, SAVED]).start().map(Self)
    }

    /// Newest first.
    fn finish(self) -> Result<Vec<Save>, QueryError> {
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
        Ok(self.0.lines()?.iter().filter_map(parse).collect())
    }
}

fn as_text<S: serde::Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl CommitKind {
    const ALL: [Self; 3] = [Self::Branch, Self::Stash, Self::Spare];

    fn name(self) -> &'static str {
        match self {
            Self::Branch => "branch",
            Self::Stash => "stash",
            Self::Spare => "commit",
        }
    }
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
