//! Saved work, whether a shim, the gateway or a pod has saved it. `docs/formats.md` describes the formats.

mod bounds;
mod contents;
mod manifest;
pub mod names;
mod plan;
mod private;
mod restore;
mod write;
mod writer;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use ai_sandbox_evaluate::loss::{Blob, CommitKind, Deletions, Loss, LostCommit};
use ai_sandbox_support::PathError;
use ai_sandbox_support::message::{line, some_of, word};
use ai_sandbox_support::quote::escape;
use bstr::{BString, ByteSlice};
use jiff::Timestamp;
use serde::Serialize;

use self::contents::Contents;
use self::names::{Maker, PREFIX};
use self::private::{PrivateParts, WITHHELD_REASON};
use crate::repo::{FindGit, HEADS};
use crate::{GitError, ObjectId, Repo, parse_id};

/// The folders of the tree that a shim saves.
const ON_DISK: &str = "worktree";
const STAGED: &str = "index";
const TAG_OBJECTS: &str = "tags";

type Result<T, E = SaveError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("{}", line(.0.to_string()))]
    Git(#[from] GitError),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error("{} is part of another repository, which cannot be saved inside this one", word(.0))]
    NestedRepository(PathBuf),
    #[error("there have been {0} saves in the last day, which is the limit")]
    TooMany(usize),
    #[error("this is not a git repository")]
    NoRepository,
    #[error("this repository has no working tree for the saved files")]
    NoWorkingTree,
    #[error("there is no saved work with the id {}; see `ai-sandbox saved list`", word(.0))]
    UnknownId(String),
    #[error("the save {} is damaged, or was written by a newer ai-sandbox", word(.0))]
    Unreadable(String),
    #[error("the ignored files of the save {} are only in the repository that made it", word(.0))]
    NoPrivatePart(String),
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
    maker: Maker,
    /// The refs of the save. Only a pod's has more than one.
    #[serde(skip)]
    refs: Vec<SavedRef>,
}

#[derive(Debug)]
struct SavedRef {
    /// The name after [`PREFIX`].
    name: BString,
    id: ObjectId,
}

/// Saves `loss`, and removes the saves that are due. Returns an id for each working tree that had
/// something to save. `reason` is one line.
pub fn save(repo: &Repo, loss: &Loss, reason: &str) -> Result<Vec<String>> {
    // git lists these while the save is written.
    let names = repo.git("for-each-ref --format=%(refname:lstrip=3)");
    let names = names.arg(PREFIX).start()?;
    let ids = write::write(repo, loss, reason, &BTreeSet::new())?;
    let names = names.lines();
    if !names.as_deref().is_ok_and(bounds::are_plainly_kept) {
        bounds::enforce(repo, &ids)?;
    }
    if let (Ok(names), Ok(parts)) = (names, PrivateParts::of(repo)) {
        parts.remove_strays(&names, bounds::MIN_AGE.unsigned_abs());
    }
    Ok(ids)
}

/// The command that restores a save of `repo` from the caller's directory, without the id.
pub fn restore_command(repo: &Repo) -> Result<String> {
    let place = match repo.named_git_dir() {
        Some(_) => repo.git_dir()?,
        None if repo.changes_directory() => repo.top()?.unwrap_or(repo.git_dir()?),
        None => return Ok("ai-sandbox saved restore".to_owned()),
    };
    Ok(format!("ai-sandbox saved -C {} restore", word(place)))
}

/// The branch that a restore gives to a worktree's HEAD. `None` if a branch, a tag or one of `others` reaches it.
pub fn branch_for_head(repo: &Repo, head: ObjectId, others: &[LostCommit]) -> Option<LostCommit> {
    let unheld = repo.git(&format!(
        "rev-list -n1 {head} --not --branches --remotes --tags"
    ));
    let branches = others.iter().filter(|it| it.kind == CommitKind::Branch);
    let unheld = unheld.args(branches.map(|branch| branch.id.to_string()));
    if unheld.arg("--").output().is_ok_and(|ids| ids.is_empty()) {
        return None;
    }
    let name = format!("{HEADS}detached-{}", head.to_hex_with_len(12));
    Some(LostCommit::new(head, CommitKind::Branch, name))
}

impl<'a> Store<'a> {
    /// The repository in `directory` or, with none, the one that git finds from here.
    pub fn open(git: &'a dyn FindGit, directory: Option<&Path>) -> Result<Self> {
        let mut repo = Repo::new(Some(git), &[]);
        if let Some(directory) = directory {
            repo = repo.at(directory);
        }
        if repo.is_absent() {
            return Err(SaveError::NoRepository);
        }
        Ok(Self { repo })
    }

    /// Deletes saves for good.
    pub fn delete(&self, saves: &[Save]) -> Result<()> {
        let refs = saves.iter().flat_map(|save| &save.refs);
        remove(&self.repo, refs.map(|saved| saved.name.as_bytes()))
    }

    /// Every save, newest first.
    pub fn list(&self) -> Result<Vec<Save>> {
        let mut saves = list(&self.repo, "")?;
        saves.sort_by_key(|save| Reverse(save.time));
        self.reveal_reasons(&mut saves);
        Ok(saves)
    }

    /// The save with this id. An id such as `POD/heads/NAME` gives that part of a pod's save.
    pub fn find(&self, id: &str) -> Result<Save> {
        // Asking for this one alone keeps a damaged save from hiding it.
        let mut saves = list(&self.repo, id)?;
        self.reveal_reasons(&mut saves);
        let is_wanted = |save: &Save| Some(save.id.as_str()) == id.split('/').next();
        let found = saves.into_iter().find(is_wanted);
        found.ok_or_else(|| SaveError::UnknownId(id.to_owned()))
    }

    /// Gives each save the reason that its private part holds, if this user can read that.
    fn reveal_reasons(&self, saves: &mut [Save]) {
        let Ok(parts) = PrivateParts::of(&self.repo) else {
            return;
        };
        for save in saves.iter_mut().filter(|it| it.reason == WITHHELD_REASON) {
            if let Ok(Some(part)) = parts.find(&save.id) {
                save.reason = line(part.reason);
            }
        }
    }

    /// A line for each thing that the save holds.
    pub fn describe(&self, save: &Save) -> Result<Vec<String>> {
        let contents = Contents::of(&self.repo, save)?;
        let place = contents.manifest.worktree.iter();
        let mut lines: Vec<_> = place.map(|root| format!("in {}", word(root))).collect();
        if let Some(folder) = &contents.private_folder {
            let command = private::read_command(folder, "ID");
            lines.push(format!("read an ignored file with: {command}"));
        } else if contents.manifest.has_private_part {
            lines.push(SaveError::NoPrivatePart(save.id.clone()).to_string());
        }
        for (kind, files) in [("staged", &contents.staged), ("file", &contents.on_disk)] {
            let describe =
                |(path, blob): (_, &Blob)| format!("{kind:<7} {} {}", blob.id, word(path));
            lines.extend(files.iter().map(describe));
        }
        let Deletions { on_disk, staged } = &contents.manifest.deletions;
        for (paths, note) in [(staged, " (staged)"), (on_disk, "")] {
            lines.extend(
                paths
                    .iter()
                    .map(|path| format!("deleted {}{note}", word(path))),
            );
        }
        for LostCommit { id, kind, label } in &contents.manifest.commits {
            let label = line(OsStr::from_bytes(label));
            lines.push(format!("{:<7} {id} {label}", kind.name()));
        }
        Ok(lines)
    }
}

impl SavedRef {
    /// What follows the pod's name.
    fn piece(&self) -> &[u8] {
        self.name.split_once_str("/").unwrap_or_default().1
    }
}

/// The saves whose refs are at or below `name`, in falling order of their ids.
fn list(repo: &Repo, name: &str) -> Result<Vec<Save>> {
    let query = repo.git("for-each-ref --sort=-refname");
    let format = "--format=%(refname:lstrip=3) %(objectname) %(creatordate:unix) %(subject)";
    let listing = query.args([format, &format!("{PREFIX}{name}")]).output()?;
    let mut saves = Vec::<Save>::new();
    for found in listing.lines().filter_map(read_ref) {
        match saves.last_mut() {
            Some(pod)
                if pod.maker == Maker::Pod && found.maker == Maker::Pod && pod.id == found.id =>
            {
                pod.time = pod.time.max(found.time);
                pod.refs.extend(found.refs);
            }
            _ => saves.push(found),
        }
    }
    for pod in saves.iter_mut().filter(|save| save.maker == Maker::Pod) {
        let pieces = pod.refs.iter().map(|part| OsStr::from_bytes(part.piece()));
        pod.reason = format!("a pod had not pushed {}", some_of(pieces));
    }
    Ok(saves)
}

/// Reads one line of that listing as a save of its own.
fn read_ref(text: &[u8]) -> Option<Save> {
    let mut fields = text.splitn_str(4, " ");
    let (name, id) = (fields.next()?, parse_id(fields.next()?)?);
    // A pod's tag can point to a blob, which has no date.
    let seconds = fields.next()?.to_str().ok()?.parse().unwrap_or(0);
    let time = Timestamp::from_second(seconds).unwrap_or_default();
    let (maker, subject) = (Maker::of(name), line(OsStr::from_bytes(fields.next()?)));
    Some(Save {
        id: escape(OsStr::from_bytes(name.split_str("/").next()?)),
        time,
        reason: match maker {
            Maker::Gateway => format!("a push dropped \"{subject}\""),
            Maker::Shim | Maker::Pod => subject,
        },
        maker,
        refs: vec![SavedRef {
            name: name.into(),
            id,
        }],
    })
}

/// Deletes the refs with these names after [`PREFIX`], and the private parts that belong to them.
fn remove<'n>(repo: &Repo, names: impl IntoIterator<Item = &'n [u8]>) -> Result<()> {
    let names = BTreeSet::from_iter(names);
    if names.is_empty() {
        return Ok(());
    }
    // The private parts go first, so that no secret is left once its save is no longer listed.
    let parts = PrivateParts::of(repo)?;
    let (mut orders, mut outcome) = (Vec::new(), Ok(()));
    for name in names {
        match parts.remove(&name.to_str_lossy()) {
            Ok(()) => orders.extend([b"delete ", PREFIX.as_bytes(), name, b"\n"].concat()),
            Err(error) => outcome = Err(error),
        }
    }
    repo.git("update-ref --stdin").input(orders).run()?;
    outcome
}

fn as_text<S: serde::Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

/// Whether a tree may hold the path: it neither leaves its working tree nor enters a `.git`.
fn is_storable(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")))
}

/// The id of the tag that an annotated tag with this text points to, if it points to one.
fn inner_tag(text: &[u8]) -> Option<ObjectId> {
    let (id, rest) = text.strip_prefix(b"object ")?.split_once_str("\n")?;
    if !rest.starts_with(b"type tag\n") {
        return None;
    }
    parse_id(id)
}
