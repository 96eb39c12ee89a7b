//! Where the private part of a save is kept: one folder of git objects for each save, which only its owner can enter.
//!
//! The folders are in the git folder that all worktrees share, so they move with the repository. git does not
//! know of them, so no push, clone or bundle takes them along.

use std::fmt::Display;
use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ai_sandbox_support::files::{self, if_found};
use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, PathError};

use super::names::{self, PRIVATE_FOLDER};
use super::{Result, SaveError};
use crate::{ObjectId, Repo, parse_id};

/// The message of the commit on a save's ref, if the real reason may name an ignored file.
pub(super) const WITHHELD_REASON: &str = "a command would discard work that is partly private";
/// The file that holds the id of a part's commit, a space, and the reason for the save.
const SUMMARY: &str = "summary";

/// The private parts of one repository's saves.
pub(super) struct PrivateParts {
    root: PathBuf,
}

/// The private part of one save.
pub(super) struct PrivatePart {
    /// The folder that holds the objects.
    pub folder: PathBuf,
    pub commit: ObjectId,
    pub reason: String,
}

/// The shell command that prints the object `id` of the private part in `folder`.
pub(super) fn read_command(folder: &Path, id: impl Display) -> String {
    format!("GIT_OBJECT_DIRECTORY={} git cat-file -p {id}", word(folder))
}

impl PrivateParts {
    pub fn of(repo: &Repo) -> Result<Self> {
        let root = repo.common_dir()?.join(PRIVATE_FOLDER);
        // A link could lead a secret to any place, and a removal too.
        if root.is_symlink() {
            return Err(PathError::new("use", root, ErrorKind::NotADirectory).into());
        }
        Ok(Self { root })
    }

    /// Makes the empty folder of a new save. It is private from its first moment.
    pub fn create(&self, id: &str) -> Result<PathBuf> {
        match fs::create_dir(&self.root) {
            // In a repository that a group shares, each member has to be able to add a folder.
            Ok(()) => {
                let shared = fs::metadata(self.root.join("..")).at("read", &self.root)?;
                _ = fs::set_permissions(&self.root, shared.permissions());
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(PathError::new("create", &self.root, error).into()),
        }
        // A git folder with another name than `.git` can lie in a working tree, where `git add` would find it.
        files::create_if_missing(&self.root.join(".gitignore"), "*\n", 0o644)?;
        let folder = self.root.join(id);
        let created = DirBuilder::new().mode(0o700).create(&folder);
        created.at("create", &folder)?;
        Ok(folder)
    }

    /// The private part of the save `id`; `None` if this repository does not have it.
    pub fn find(&self, id: &str) -> Result<Option<PrivatePart>> {
        let folder = self.root.join(id);
        let Some(text) = files::read_text(&folder.join(SUMMARY))? else {
            return Ok(None);
        };
        let (commit, reason) = text.split_once(' ').unwrap_or_default();
        Ok(Some(PrivatePart {
            folder,
            commit: parse_id(commit).ok_or_else(|| SaveError::Unreadable(id.to_owned()))?,
            reason: reason.to_owned(),
        }))
    }

    /// Removes the private part of the save `id`, if it has one.
    pub fn remove(&self, id: &str) -> Result<()> {
        if names::is_discard_id(id) {
            let folder = self.root.join(id);
            if_found(fs::remove_dir_all(&folder)).at("remove", &folder)?;
        }
        Ok(())
    }

    /// Removes the parts that belong to none of `saves`, as after a kill. One younger than `min_age` may be about to get its ref.
    pub fn remove_strays(&self, saves: &[String], min_age: Duration) {
        let is_old = |folder: &Path| {
            let modified = folder.symlink_metadata().and_then(|it| it.modified());
            modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > min_age))
        };
        // What cannot be removed now is tried again by the next save.
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            if let Ok(id) = entry.file_name().into_string()
                && !saves.contains(&id)
                && is_old(&entry.path())
            {
                _ = self.remove(&id);
            }
        }
    }
}

impl PrivatePart {
    /// Completes the part, once its objects are in its folder.
    pub fn finish(&self) -> Result<()> {
        let text = format!("{} {}", self.commit, self.reason);
        Ok(files::replace(&self.folder.join(SUMMARY), text, 0o600)?)
    }
}
