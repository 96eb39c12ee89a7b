//! Reads the refs and objects in a stored copy of a repository's own folder. The agent can put anything in these files.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::object::loose_path;
use ai_sandbox_git::{ObjectId, parse_id};
use bstr::ByteSlice;

use crate::Result;
use crate::objects::Objects;
use crate::survey::MAX_DEPTH;
use crate::tree::{Entries, Entry, differing};

/// The most that is read of a list of refs, of a pack's index and of a file with one line, in bytes.
const MAX_LIST: usize = 16 << 20;
const MAX_INDEX: usize = 256 << 20;
const MAX_LINE: usize = 4096;
/// Where the sorted ids begin in a pack's index: after its header and 256 counts.
const INDEX_IDS: usize = 8 + 256 * 4;

/// The commits that refs name, by the refs' full names.
pub(crate) type Refs = BTreeMap<PathBuf, ObjectId>;

pub(crate) struct Repository<'a> {
    objects: &'a Objects,
    top: &'a Entries,
}

impl<'a> Repository<'a> {
    pub fn new(objects: &'a Objects, top: &'a Entries) -> Self {
        Self { objects, top }
    }

    /// Whether the folder has all that git needs of a repository.
    pub fn is_whole(&self) -> bool {
        let is_folder = |name| matches!(self.top.get(OsStr::new(name)), Some(Entry::Folder { .. }));
        self.top.contains_key(OsStr::new("HEAD")) && is_folder("objects") && is_folder("refs")
    }

    pub fn entry(&self, path: impl AsRef<Path>) -> Result<Option<Entry>> {
        let mut parts = path.as_ref().iter();
        let mut entry = self.top.get(parts.next().unwrap_or_default()).copied();
        for name in parts {
            entry = self.objects.children(entry)?.remove(name);
        }
        Ok(entry)
    }

    /// What a file with one line says. It is empty if there is no such file.
    pub fn line(&self, path: impl AsRef<Path>) -> Result<OsString> {
        let bytes = self.bytes(self.entry(path)?, MAX_LINE)?;
        Ok(OsStr::from_bytes(bytes.trim_ascii_end()).to_owned())
    }

    /// The loose and the packed refs, apart from symbolic ones.
    pub fn refs(&self) -> Result<Refs> {
        let mut refs = Refs::new();
        for line in self.bytes(self.entry("packed-refs")?, MAX_LIST)?.lines() {
            if let Some((commit, name)) = line.split_once_str(" ")
                && let Some(commit) = parse_id(commit)
                && is_ref_name(name)
            {
                refs.insert(OsStr::from_bytes(name).into(), commit);
            }
        }
        let mut pending = vec![(PathBuf::from("refs"), self.entry("refs")?)];
        while let Some((folder, entry)) = pending.pop() {
            for (name, entry) in self.objects.children(entry)? {
                match parse_id(self.bytes(Some(entry), MAX_LINE)?.trim_ascii_end()) {
                    Some(commit) => _ = refs.insert(folder.join(name), commit),
                    None => pending.push((folder.join(name), Some(entry))),
                }
            }
        }
        Ok(refs)
    }

    /// All that leads to a person's commits: the refs apart from a remote's, each older stash, and each detached `HEAD`.
    pub fn tips(&self) -> Result<Refs> {
        let mut tips = self.refs()?;
        tips.retain(|name, _| {
            !name.starts_with("refs/remotes") && is_ref_name(name.as_os_str().as_bytes())
        });
        for (number, commit) in self.reflog("refs/stash")?.into_iter().enumerate().skip(1) {
            tips.insert(format!("refs/stash-{number}").into(), commit);
        }
        for folder in self.worktrees()?.into_iter().chain([PathBuf::new()]) {
            let head = folder.join("HEAD");
            let commit = parse_id(self.line(&head)?.as_bytes());
            tips.extend(commit.map(|commit| (head, commit)));
        }
        Ok(tips)
    }

    /// The commits that a ref has led to, the newest first.
    pub fn reflog(&self, name: &str) -> Result<Vec<ObjectId>> {
        let log = self.bytes(self.entry(Path::new("logs").join(name))?, MAX_LIST)?;
        let commit = |line: &[u8]| line.split_str(" ").nth(1).and_then(parse_id);
        Ok(log.lines().rev().filter_map(commit).collect())
    }

    /// The folders in which the repository keeps the state of its linked worktrees.
    pub fn worktrees(&self) -> Result<Vec<PathBuf>> {
        let names = self.objects.children(self.entry("worktrees")?)?.into_keys();
        Ok(names
            .map(|name| Path::new("worktrees").join(name))
            .collect())
    }

    /// The loose objects, packs and LFS files that `other` lacks, by their paths.
    pub fn objects_beyond(&self, other: &Self) -> Result<Vec<(PathBuf, Entry)>> {
        let (mut found, mut pending) = (Vec::new(), Vec::new());
        for folder in ["objects", "lfs/objects"] {
            pending.push((
                PathBuf::from(folder),
                self.entry(folder)?,
                other.entry(folder)?,
            ));
        }
        while let Some((path, own, others)) = pending.pop() {
            match (own, others) {
                // These describe the other files, or lead git to another repository.
                _ if path == Path::new("objects/info") || path.ends_with("multi-pack-index") => {}
                (Some(Entry::Folder { .. }), _) => {
                    let (own, others) =
                        (self.objects.children(own)?, self.objects.children(others)?);
                    let below = differing(&own, &others);
                    pending.extend(below.map(|(name, own, others)| (path.join(name), own, others)));
                }
                (Some(file @ Entry::File { .. }), None) => found.push((path, file)),
                _ => {}
            }
        }
        Ok(found)
    }

    fn bytes(&self, entry: Option<Entry>, limit: usize) -> Result<Vec<u8>> {
        match entry {
            Some(Entry::File { id, .. }) => self.objects.read_start(id, limit),
            _ => Ok(Vec::new()),
        }
    }
}

/// Which of a list of objects a repository has.
pub(crate) fn present(
    repository: &Repository,
    wanted: impl IntoIterator<Item = ObjectId>,
) -> Result<HashSet<ObjectId>> {
    let (objects, wanted) = (repository.objects, HashSet::<ObjectId>::from_iter(wanted));
    let mut found = HashSet::new();
    for &id in &wanted {
        if (repository.entry(Path::new("objects").join(loose_path(id)))?).is_some() {
            found.insert(id);
        }
    }
    for (name, entry) in objects.children(repository.entry("objects/pack")?)? {
        if name.as_bytes().ends_with(b".idx") && found.len() < wanted.len() {
            let index = repository.bytes(Some(entry), MAX_INDEX)?;
            found.extend(
                wanted
                    .iter()
                    .filter(|id| is_in_index(&index, id.as_slice())),
            );
        }
    }
    Ok(found)
}

/// Whether a pack's index, in version 2 of its format, lists an id.
fn is_in_index(index: &[u8], id: &[u8]) -> bool {
    // The table at the start says how many ids begin with at most each byte.
    let count_up_to = |byte: usize| {
        let bytes = index.get(8 + byte * 4..)?.first_chunk()?;
        Some(u32::from_be_bytes(*bytes) as usize)
    };
    let first = id.first().map_or(0, |byte| usize::from(*byte));
    let start = first.checked_sub(1).and_then(count_up_to).unwrap_or(0);
    let count = count_up_to(first).unwrap_or(0).saturating_sub(start);
    let ids = index.get(INDEX_IDS..).unwrap_or_default().chunks(id.len());
    ids.skip(start).take(count).any(|listed| listed == id)
}

/// Whether a name can be that of a file below `refs`, and is no lock.
fn is_ref_name(name: &[u8]) -> bool {
    let is_plain = |part: &[u8]| !part.is_empty() && part[0] != b'.' && !part.ends_with(b".lock");
    name.starts_with(b"refs/")
        && !name.contains(&0)
        && name.split_str("/").all(is_plain)
        && name.split_str("/").count() < MAX_DEPTH
}
