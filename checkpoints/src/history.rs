//! The checkpoints of a store. Each is a commit under `refs/checkpoints/`, whose message is its label as JSON.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::objects::{Id, Objects, parse_id};
use crate::tree::Entry;
use crate::{At, Result};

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
    /// False if a sandbox was running, so that its git config and hooks may be the agent's.
    pub is_checked: bool,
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
    pub(crate) commit: Id,
    /// The commit's tree, and its entries.
    pub(crate) tree: Id,
    pub(crate) files: Id,
    pub(crate) home: Option<Id>,
}

impl Checkpoint {
    pub fn id(&self) -> String {
        short_id(&self.commit)
    }

    pub fn has_home(&self) -> bool {
        self.home.is_some()
    }

    /// Publishes the new objects, and then the ref that makes them a checkpoint.
    pub(crate) fn create(
        store: &Path,
        objects: &mut Objects,
        label: Label,
        files: Id,
        home: Option<Id>,
    ) -> Result<Self> {
        let entries = [(
            FILES,
            Entry::Folder {
                mode: 0o755,
                id: files,
            },
        )]
        .into_iter()
        .chain(home.map(|id| (HOME, Entry::File { mode: 0o644, id })));
        let tree = objects.add_tree(entries.map(|(name, entry)| (name.as_ref(), entry)))?;
        let message = Message {
            time: SystemTime::now(),
            label,
        };
        let seconds = message
            .time
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs();
        let (author, json) = (
            format!("ai-sandbox <> {seconds} +0000"),
            serde_json::to_string(&message).at("write in", store)?,
        );
        let commit = objects.add(
            "commit",
            format!(
                "tree {}\nauthor {author}\ncommitter {author}\n\n{json}\n",
                hex::encode(tree)
            )
            .as_bytes(),
        )?;
        objects.publish()?;

        let (draft, file) = (store.join("new-ref"), ref_file(store, &commit));
        let write =
            |mut out: File| writeln!(out, "{}", hex::encode(commit)).and_then(|()| out.sync_data());
        File::create(&draft)
            .and_then(write)
            .and_then(|()| fs::rename(&draft, &file))
            .at("write", &file)?;
        Ok(Self {
            time: message.time,
            label: message.label,
            commit,
            tree,
            files,
            home,
        })
    }

    fn read(objects: &Objects, file: &Path) -> Option<Self> {
        let commit = parse_id(&fs::read_to_string(file).ok()?)?;
        let text = String::from_utf8(objects.read(&commit).ok()?).ok()?;
        let tree = parse_id(text.lines().next()?.strip_prefix("tree ")?)?;
        let Message { time, label } = serde_json::from_str(text.split_once("\n\n")?.1).ok()?;
        let entries = objects.tree(&tree).ok()?;
        let id = |name: &str| match entries.get(std::ffi::OsStr::new(name))? {
            Entry::File { id, .. } | Entry::Folder { id, .. } => Some(*id),
            _ => None,
        };
        Some(Self {
            time,
            label,
            commit,
            tree,
            files: id(FILES)?,
            home: id(HOME),
        })
    }
}

/// The oldest first, and the refs of those that cannot be read.
pub(crate) fn all(store: &Path, objects: &Objects) -> Result<(Vec<Checkpoint>, Vec<PathBuf>)> {
    let (folder, mut found, mut damaged) = (store.join(REFS), Vec::new(), Vec::new());
    for entry in fs::read_dir(&folder).at("read", &folder)? {
        let file = entry.at("read", &folder)?.path();
        match Checkpoint::read(objects, &file) {
            Some(checkpoint) => found.push(checkpoint),
            None => damaged.push(file),
        }
    }
    found.sort_by_key(|checkpoint| checkpoint.time);
    Ok((found, damaged))
}

pub(crate) fn ref_file(store: &Path, commit: &Id) -> PathBuf {
    store.join(REFS).join(short_id(commit))
}

fn short_id(commit: &Id) -> String {
    hex::encode(&commit[..6])
}
