//! The checkpoints of a store. Each is a commit under `refs/checkpoints/`, whose message is its label as JSON.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use ai_sandbox_git::{ObjectId, object, parse_id};
use ai_sandbox_support::{At, PathError, files};
use serde::{Deserialize, Serialize};

use crate::objects::Objects;
use crate::tree::Entry;
use crate::{Result, notes};

pub(crate) const REFS: &str = "refs/checkpoints";
/// The entries of a commit's tree.
const FILES: &str = "files";
const HOME: &str = "home.tar";

/// Why a checkpoint was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Start,
    Periodic,
    End,
    Manual,
    BeforeRestore,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Label {
    pub kind: Kind,
    pub message: String,
    /// Whether git's config and hooks are known not to be the agent's. They are not while a sandbox runs.
    pub is_checked: bool,
    /// The clone of the store's folder that the checkpoint is of. With none, it is of the folder itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clone: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Message {
    time: SystemTime,
    #[serde(flatten)]
    label: Label,
}

#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub time: SystemTime,
    pub label: Label,
    pub(crate) commit: ObjectId,
    /// The commit's tree, and its entries.
    pub(crate) tree: ObjectId,
    pub(crate) files: ObjectId,
    pub(crate) home: Option<ObjectId>,
    pub(crate) notes: Option<ObjectId>,
}

impl Checkpoint {
    pub fn id(&self) -> String {
        short_id(self.commit)
    }

    pub fn has_home(&self) -> bool {
        self.home.is_some()
    }

    /// Publishes the new objects, and then the ref that makes them a checkpoint.
    pub(crate) fn create(
        store: &Path,
        objects: &Objects,
        label: Label,
        files: ObjectId,
        home: Option<ObjectId>,
        notes: Option<ObjectId>,
    ) -> Result<Self> {
        let folder = Entry::Folder {
            mode: 0o755,
            id: files,
        };
        let mut entries = vec![(FILES.into(), folder)];
        for (name, id) in [(HOME, home), (notes::NAME, notes)] {
            entries.extend(id.map(|id| (name.into(), Entry::File { mode: 0o644, id })));
        }
        let (tree, time) = (objects.add_tree(entries)?, SystemTime::now());
        let message = Message { time, label };
        let json = serde_json::to_string(&message).at("write in", store)?;
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH);
        let text = object::commit(tree, [], since_1970.unwrap_or_default().as_secs(), &json);
        let commit = objects.add(object::Kind::Commit, text.as_bytes())?;
        objects.publish()?;
        files::replace(&ref_file(store, commit), format!("{commit}\n"), 0o600)?;
        Ok(Self {
            time,
            label: message.label,
            commit,
            tree,
            files,
            home,
            notes,
        })
    }

    fn read(objects: &Objects, file: &Path) -> Result<Self> {
        let damaged = || PathError::new("read", file, io::Error::other("it is damaged"));
        let commit = parse_id(fs::read(file).at("read", file)?.trim_ascii_end());
        let commit = commit.ok_or_else(damaged)?;
        let (tree, Message { time, label }) = parse(&objects.read(commit)?).ok_or_else(damaged)?;
        let entries = objects.tree(tree)?;
        let id = |name: &str| match entries.get(OsStr::new(name))? {
            Entry::File { id, .. } | Entry::Folder { id, .. } => Some(*id),
            _ => None,
        };
        Ok(Self {
            time,
            label,
            commit,
            tree,
            files: id(FILES).ok_or_else(damaged)?,
            home: id(HOME),
            notes: id(notes::NAME),
        })
    }
}

/// The tree and the message of a commit.
fn parse(commit: &[u8]) -> Option<(ObjectId, Message)> {
    let text = str::from_utf8(commit).ok()?;
    let tree = parse_id(text.lines().next()?.strip_prefix("tree ")?)?;
    Some((tree, serde_json::from_str(text.split_once("\n\n")?.1).ok()?))
}

/// The ref of a checkpoint that cannot be read, and the cause.
type Unreadable = (PathBuf, PathError);

/// The checkpoints, oldest first, and those that cannot be read.
pub(crate) fn all(store: &Path, objects: &Objects) -> Result<(Vec<Checkpoint>, Vec<Unreadable>)> {
    let (folder, mut found, mut unreadable) = (store.join(REFS), Vec::new(), Vec::new());
    for entry in fs::read_dir(&folder).at("read", &folder)? {
        let file = entry.at("read", &folder)?.path();
        match Checkpoint::read(objects, &file) {
            Ok(checkpoint) => found.push(checkpoint),
            Err(error) => unreadable.push((file, error)),
        }
    }
    found.sort_by_key(|checkpoint| checkpoint.time);
    Ok((found, unreadable))
}

/// The checkpoint with this whole id, if there is one and it can be read.
pub(crate) fn named(store: &Path, objects: &Objects, id: &str) -> Option<Checkpoint> {
    if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    Checkpoint::read(objects, &store.join(REFS).join(id)).ok()
}

pub(crate) fn ref_file(store: &Path, commit: ObjectId) -> PathBuf {
    store.join(REFS).join(short_id(commit))
}

fn short_id(commit: ObjectId) -> String {
    commit.to_hex_with_len(12).to_string()
}
