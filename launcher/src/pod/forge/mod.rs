//! A pod's own dealings with the forge: the clone at its start, and the push of its work at its end.

use std::cell::{LazyCell, OnceCell};
use std::ffi::OsString;
use std::fs;
use std::time::SystemTime;

use ai_sandbox_support::At;

use super::git::Git;
use super::work::{self, Piece};
use crate::Result;
use crate::checkout::output;

const PUSH: &str = "push the work that was left";
/// The refs or the large files in one command, which keeps it short.
const BATCH: usize = 200;

pub(super) struct Forge<'a> {
    git: Git,
    repository: &'a str,
    /// What the refs pointed to after the clone. The forge's own may since have moved to commits that are not here.
    cloned: OnceCell<String>,
    /// The date of the commits that hold uncommitted changes. It is fixed, so that a second try makes the same ones.
    date: LazyCell<String>,
}

/// The outcome of one try.
#[derive(Default)]
pub(super) struct Saved {
    pub names: Vec<OsString>,
    pub errors: Vec<crate::LaunchError>,
}

impl<'a> Forge<'a> {
    pub fn new(git: Git, repository: &'a str) -> Self {
        let date = || {
            format!(
                "@{} +0000",
                SystemTime::UNIX_EPOCH
                    .elapsed()
                    .unwrap_or_default()
                    .as_secs()
            )
        };
        Self {
            git,
            repository,
            cloned: OnceCell::new(),
            date: LazyCell::new(date),
        }
    }

    pub fn clone_repository(&self) -> Result<()> {
        output(
            "clone the repository",
            &mut self
                .git
                .command(&["clone", "--quiet", "--", self.repository, "."]),
        )?;
        let _ = self
            .cloned
            .set(self.git.ask(&["for-each-ref", "--format=%(objectname)"])?);
        Ok(())
    }

    /// Pushes each piece of work that the forge lacks to a new ref under `prefix`. One that fails stops no other.
    pub fn push_unpushed(&self, prefix: &str) -> Saved {
        let mut saved = Saved::default();
        if let Err(error) = self.try_push(prefix, &mut saved) {
            saved.errors.push(error);
        }
        saved
    }

    fn try_push(&self, prefix: &str, saved: &mut Saved) -> Result<()> {
        if !self.git.folder.join(".git/HEAD").exists() {
            self.git.ask(&["init", "--quiet"])?;
        }
        let scratch = tempfile::tempdir().at("write in", std::env::temp_dir())?;
        let sender = self.sender(scratch.path())?;
        let listing = output(
            PUSH,
            &mut sender.command(&["ls-remote", "--heads", "--tags", "--", self.repository]),
        )?;
        let listing =
            String::from_utf8_lossy(&listing) + self.cloned.get().map_or("", String::as_str);
        let known: String = listing
            .lines()
            .filter_map(|line| line.split('\t').next())
            .map(|id| format!("^{id}\n"))
            .collect();
        let is_new = |piece: &Piece| {
            let query = [
                "rev-list",
                "--objects",
                "--max-count=1",
                "--ignore-missing",
                "--stdin",
                &piece.id,
            ];
            !sender
                .bytes(&query, known.as_bytes())
                .is_ok_and(|objects| objects.is_empty())
        };
        let dated = self
            .git
            .with(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, self.date.clone())));
        let found = work::find(&dated)
            .into_iter()
            .filter_map(|piece| piece.map_err(|error| saved.errors.push(error)).ok());
        let pieces = Vec::from_iter(found.filter(is_new));
        if !pieces.is_empty() {
            saved.errors.extend(self.push_large_files(&sender).err());
        }
        let push = |pieces: &[&Piece]| {
            let refspecs = pieces.iter().map(|piece| {
                OsString::from_iter([format!("{}:{prefix}", piece.id).as_ref(), &*piece.name])
            });
            output(
                PUSH,
                sender
                    .command(&["push", "--quiet", "--", self.repository])
                    .args(refspecs),
            )
        };
        for batch in Vec::from_iter(&pieces).chunks(BATCH) {
            if batch.len() > 1 && push(batch).is_ok() {
                saved
                    .names
                    .extend(batch.iter().map(|piece| piece.name.clone()));
                continue;
            }
            for piece in batch {
                let mut choices = std::iter::successors(Some(*piece), |piece| {
                    piece.fallback.as_deref().filter(|less| is_new(less))
                });
                let pushed = choices.find(|piece| {
                    push(&[piece])
                        .map_err(|error| saved.errors.push(error))
                        .is_ok()
                });
                saved.names.extend(pushed.map(|piece| piece.name.clone()));
            }
        }
        Ok(())
    }

    /// An empty repository in `folder` that has the clone's objects, but none of the agent's settings.
    fn sender(&self, folder: &std::path::Path) -> Result<Git> {
        let (own, format) = (
            self.git.folder.join(".git"),
            self.git.ask(&["rev-parse", "--show-object-format"]),
        );
        let git = self
            .git
            .at(folder)
            .with([("GIT_CONFIG_GLOBAL", "/dev/null".to_owned())]);
        git.ask(&[
            "init",
            "--quiet",
            "--bare",
            "--object-format",
            format.as_deref().unwrap_or("sha1"),
        ])?;
        git.ask(&["config", "lfs.storage", &own.join("lfs").to_string_lossy()])?;
        let _ = fs::copy(own.join("shallow"), folder.join("shallow"));
        Ok(git.with([(
            "GIT_OBJECT_DIRECTORY",
            own.join("objects").display().to_string(),
        )]))
    }

    /// Offers every LFS object that is here. The forge takes those that it lacks.
    fn push_large_files(&self, sender: &Git) -> Result<()> {
        let files = walkdir::WalkDir::new(self.git.folder.join(".git/lfs/objects")).min_depth(3);
        let ids = Vec::from_iter(
            files
                .into_iter()
                .flatten()
                .map(|file| file.file_name().to_owned()),
        );
        ids.chunks(BATCH).try_for_each(|ids| {
            output(
                "push the work's large files",
                sender
                    .command(&["lfs", "push", "--object-id", self.repository])
                    .args(ids),
            )
            .map(drop)
        })
    }
}

#[cfg(test)]
mod tests;
