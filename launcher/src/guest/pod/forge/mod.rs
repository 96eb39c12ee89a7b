//! A pod's own dealings with the forge: the clone at its start, and the push of its work at its end.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_git::{Git, GitError, ObjectId, parse_id};
use ai_sandbox_support::clock;

use super::secrets::{Filter, LARGE_FILES};
use crate::guest::work::{self, Piece, Version};
use crate::{LaunchError, Result};

const PUSH: &str = "push the work that was left";
/// The most refs or large files in one command, which keeps it short.
const BATCH: usize = 200;

pub(super) struct Forge<'a> {
    git: Git,
    repository: &'a str,
    /// What the refs pointed to after the clone. The forge's own may since have moved to commits that are not here.
    cloned: Vec<ObjectId>,
    /// The date of the commits that hold uncommitted changes. It is fixed, so that a second try makes the same ones.
    date: OnceCell<String>,
}

/// The outcome of one try to push the work.
#[derive(Default)]
pub(super) struct Saved {
    pub names: Vec<OsString>,
    /// The files that were not pushed, since they look like secrets.
    pub left_out: BTreeSet<PathBuf>,
    /// The files of git-lfs that hold their contents.
    pub withheld: BTreeSet<PathBuf>,
    pub errors: Vec<LaunchError>,
}

impl<'a> Forge<'a> {
    /// Clones the repository into git's folder. `git` is the real one, since the shim refuses to push saved work.
    pub fn clone(git: &Git, repository: &'a str) -> Result<Self> {
        let settings = [
            "core.hooksPath=/dev/null",
            "core.fsmonitor=false",
            "core.safecrlf=false",
        ];
        let git = git.clone().settings(settings);
        let git = git.variables([("GIT_TERMINAL_PROMPT", "0")]);
        let clone = || {
            let clone = git.command("clone --quiet --");
            clone.args([repository, "."]).run()?;
            git.command("for-each-ref --format=%(objectname)").ids()
        };
        Ok(Self {
            cloned: clone().map_err(LaunchError::git("clone the repository"))?,
            git,
            repository,
            date: OnceCell::new(),
        })
    }

    /// Pushes each piece of work that the forge lacks to a new ref under `prefix`. One that fails stops no other.
    pub fn push_unpushed(&self, prefix: &str) -> Saved {
        let mut saved = Saved::default();
        if let Err(error) = self.try_push(prefix, &mut saved) {
            saved.errors.push(LaunchError::git(PUSH)(error));
        }
        saved
    }

    fn try_push(&self, prefix: &str, saved: &mut Saved) -> Result<(), GitError> {
        if !self.git.folder().join(".git/HEAD").exists() {
            self.git.command("init --quiet").run()?;
        }
        let scratch = tempfile::tempdir()?;
        let sender = self.sender(scratch.path())?;
        let pieces = self.unpushed(&sender, saved)?;
        if !pieces.is_empty() {
            saved
                .errors
                .extend(self.push_large_files(&sender, &saved.withheld).err());
        }
        let push = |versions: &[&Version]| {
            let refspec = |version: &&Version| {
                let mut refspec = OsString::from(format!("{}:{prefix}", version.id));
                refspec.push(&version.name);
                refspec
            };
            let push = sender.command("push --quiet --").arg(self.repository);
            push.args(versions.iter().map(refspec)).run()
        };
        for batch in pieces.chunks(BATCH) {
            let whole = Vec::from_iter(batch.iter().filter_map(|piece| piece.first()));
            if whole.len() > 1 && push(&whole).is_ok() {
                saved.names.extend(whole.iter().map(|own| own.name.clone()));
                continue;
            }
            for piece in batch {
                for version in piece {
                    if let Err(error) = push(&[version]) {
                        saved.errors.push(LaunchError::git(PUSH)(error));
                        continue;
                    }
                    saved.names.push(version.name.clone());
                    break;
                }
            }
        }
        Ok(())
    }

    /// The pieces of work that the forge lacks, without the versions that it has.
    fn unpushed(&self, sender: &Git, saved: &mut Saved) -> Result<Vec<Piece>, GitError> {
        let listing = sender.command("ls-remote --heads --tags --");
        let mut known = self.cloned.clone();
        for line in listing.arg(self.repository).lines()? {
            known.extend(line.split('\t').next().and_then(parse_id));
        }
        let known = String::from_iter(known.iter().map(|id| format!("^{id}\n")));
        let is_new = |version: &Version| {
            let query = sender.command("rev-list --objects --max-count=1 --ignore-missing --stdin");
            let query = query.arg(version.id.to_string());
            let objects = query.input(known.clone()).output();
            !objects.is_ok_and(|objects| objects.is_empty())
        };
        let date = (self.date).get_or_init(|| format!("@{} +0000", clock::now().as_secs()));
        let dates = [("GIT_AUTHOR_DATE", date), ("GIT_COMMITTER_DATE", date)];
        let mut pieces = Vec::new();
        let mut fail = |error| {
            saved
                .errors
                .push(LaunchError::git("find the work that was left")(error))
        };
        for part in work::find(&self.git.clone().variables(dates)) {
            match part {
                Ok(found) => pieces.extend(found),
                Err(error) => fail(error),
            }
        }
        let mut filter = Filter::new(&self.git, sender.folder());
        for piece in &mut pieces {
            piece.retain_mut(|version| {
                let cleaned = filter.clean(version).map_err(&mut fail);
                cleaned.is_ok() && is_new(version)
            });
        }
        (saved.left_out, saved.withheld) = (filter.left_out, filter.large_files);
        pieces.retain(|piece| !piece.is_empty());
        Ok(pieces)
    }

    /// An empty repository in `folder` that has the clone's objects, but none of the agent's settings.
    fn sender(&self, folder: &Path) -> Result<Git, GitError> {
        let own = self.git.folder().join(".git");
        let format = self.git.command("rev-parse --show-object-format").text();
        let no_global_config = [("GIT_CONFIG_GLOBAL", "/dev/null")];
        let git = self.git.at(folder).variables(no_global_config);
        let init = git.command("init --quiet --bare --object-format");
        init.arg(format.as_deref().unwrap_or("sha1")).run()?;
        git.command("config lfs.storage")
            .arg(own.join("lfs"))
            .run()?;
        let _ = fs::copy(own.join("shallow"), folder.join("shallow"));
        Ok(git.variables([("GIT_OBJECT_DIRECTORY", own.join("objects"))]))
    }

    /// Offers every LFS object that is here, and not `withheld`. The forge takes those that it lacks.
    fn push_large_files(&self, sender: &Git, withheld: &BTreeSet<PathBuf>) -> Result<()> {
        let files = walkdir::WalkDir::new(self.git.folder().join(LARGE_FILES)).min_depth(3);
        for batch in Vec::from_iter(
            files
                .into_iter()
                .flatten()
                .filter(|file| !withheld.contains(file.path())),
        )
        .chunks(BATCH)
        {
            let push = sender.command("lfs push --object-id").arg(self.repository);
            let pushed = push.args(batch.iter().map(|file| file.file_name())).run();
            pushed.map_err(LaunchError::git("push the work's large files"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
