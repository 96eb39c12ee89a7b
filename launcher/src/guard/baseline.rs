//! A shared folder's control files as they were before the agent started.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, PermissionsExt};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::config;
use super::scan::{Role, scan};
use crate::checkout::ask;
use crate::short_hash;

/// In bytes. A larger file counts as changed if its size or its time has.
const MAX_FILE: u64 = 8 << 20;
/// The names that git looks for in a folder of hooks, and the two scripts that husky's hooks call.
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg \
    post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update \
    reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change \
    p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit h husky.sh";

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Node {
    File {
        bytes: Vec<u8>,
        is_executable: bool,
    },
    Link(OsString),
    Folder,
    /// A large or a special file, with its size and the time of its last change.
    Other(u64, i64),
}

#[derive(Deserialize, Serialize)]
pub(super) struct Baseline {
    pub folder: OsString,
    /// Where the folder is inside.
    pub inside: OsString,
    /// Sorted by path.
    controls: Vec<(OsString, Node)>,
    /// The hooks and included configs that the user's own settings look for in the working tree.
    pub in_working_tree: Vec<OsString>,
    self_running: Vec<(OsString, String)>,
}

impl Node {
    /// `None` if nothing is there. It follows no link at the end of `path`, and none out of `root`.
    pub fn at(root: &Dir, path: &Path) -> Option<Self> {
        let about = root.symlink_metadata(path).ok()?;
        let other = Self::Other(about.len(), cap_std::fs::MetadataExt::ctime(&about));
        if about.is_symlink() {
            return Some(
                root.read_link_contents(path)
                    .map_or(other, |target| Self::Link(target.into())),
            );
        }
        if about.is_dir() {
            return Some(Self::Folder);
        }
        let (mut bytes, mut options) = (Vec::new(), OpenOptions::new());
        options
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32);
        let is_read = about.is_file()
            && about.len() <= MAX_FILE
            && root
                .open_with(path, &options)
                .and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes))
                .is_ok();
        Some(if is_read {
            Self::File {
                bytes,
                is_executable: about.permissions().mode() & 0o111 != 0,
            }
        } else {
            other
        })
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::File { bytes, .. } => Some(bytes),
            _ => None,
        }
    }
}

impl Baseline {
    pub fn take(root: &Dir, folder: &Path, inside: &Path) -> Self {
        let found = scan(root);
        let (mut controls, mut places) = (BTreeMap::new(), Vec::new());
        // This also sees the user's global config.
        places.extend(
            ask(folder, "rev-parse --git-path hooks")
                .map(|hooks| hooks_in(Path::new(&hooks)))
                .unwrap_or_default(),
        );
        for (path, role) in found.controls(root) {
            if let Some(node) = Node::at(root, &path) {
                places.extend(referred_to(&path, role, &node));
                controls.insert(OsString::from(path), node);
            }
        }
        let mut in_working_tree = BTreeMap::new();
        while let Some(place) = places.pop() {
            let Some(place) = tidied(&place, folder) else {
                continue;
            };
            // A folder on the way could be swapped for a link.
            for path in place
                .ancestors()
                .filter(|path| {
                    path.file_name().is_some() && !in_working_tree.contains_key(path.as_os_str())
                })
                .map(Path::to_owned)
                .collect::<Vec<_>>()
            {
                let node = Node::at(root, &path);
                if let Some(Node::Link(target)) = &node {
                    places.push(
                        path.with_file_name(target)
                            .join(place.strip_prefix(&path).unwrap_or(&place)),
                    );
                }
                in_working_tree.insert(OsString::from(path), node);
            }
        }
        controls.extend(
            in_working_tree
                .iter()
                .filter_map(|(path, node)| Some((path.clone(), node.clone()?))),
        );
        Self {
            folder: folder.into(),
            inside: inside.into(),
            controls: controls.into_iter().collect(),
            in_working_tree: in_working_tree.into_keys().collect(),
            self_running: found
                .self_running
                .iter()
                .map(|path| (path.into(), fingerprint(root, path)))
                .collect(),
        }
    }

    pub fn get(&self, path: &Path) -> Option<&Node> {
        let index = self
            .controls
            .binary_search_by(|(own, _)| own.as_os_str().cmp(path.as_os_str()))
            .ok()?;
        Some(&self.controls[index].1)
    }

    /// Those of these files that are new or have changed.
    pub fn changed<'a>(&self, root: &Dir, self_running: &'a [PathBuf]) -> Vec<&'a PathBuf> {
        let before: BTreeMap<_, _> = self
            .self_running
            .iter()
            .map(|(path, hash)| (path.as_os_str(), hash))
            .collect();
        self_running
            .iter()
            .filter(|path| before.get(path.as_os_str()) != Some(&&fingerprint(root, path)))
            .collect()
    }
}

fn fingerprint(root: &Dir, path: &Path) -> String {
    match Node::at(root, path) {
        Some(Node::File { bytes, .. }) => short_hash(bytes),
        other => format!("{other:?}"),
    }
}

/// The files that a control file makes git read or run.
fn referred_to(path: &Path, role: Role, node: &Node) -> Vec<PathBuf> {
    match (role, node) {
        (Role::Hook, Node::Link(target)) if path.ends_with("hooks") => {
            hooks_in(&path.with_file_name(target))
        }
        (_, Node::Link(target)) => vec![path.with_file_name(target)],
        (Role::Config, Node::File { bytes, .. }) => {
            let entries = config::parse(bytes).unwrap_or_default();
            let value = |wanted: &[u8]| {
                entries
                    .iter()
                    .rfind(|(key, _)| key == wanted)
                    .and_then(|(_, value)| value.as_deref())
                    .map(OsStr::from_bytes)
            };
            let top = path.with_file_name(value(b"core.worktree").unwrap_or("..".as_ref()));
            let is_include = |key: &[u8]| key.starts_with(b"include") && key.ends_with(b".path");
            let includes = entries
                .iter()
                .filter(|(key, _)| is_include(key))
                .filter_map(|(_, file)| {
                    Some(path.with_file_name(OsStr::from_bytes(file.as_ref()?)))
                });
            includes
                .chain(
                    value(b"core.hookspath")
                        .map(|hooks| hooks_in(&top.join(hooks)))
                        .unwrap_or_default(),
                )
                .collect()
        }
        _ => Vec::new(),
    }
}

/// husky's hooks are in a folder `_`, and run the scripts of the same names beside that.
fn hooks_in(folder: &Path) -> Vec<PathBuf> {
    let folders = [
        Some(folder),
        folder.parent().filter(|_| folder.ends_with("_")),
    ];
    folders
        .into_iter()
        .flatten()
        .flat_map(|folder| HOOKS.split(' ').map(|name| folder.join(name)))
        .collect()
}

/// The path from `folder`, with no dots. `None` if it is not inside.
pub(crate) fn tidied(path: &Path, folder: &Path) -> Option<PathBuf> {
    let mut tidy = PathBuf::new();
    for part in folder.join(path).components() {
        match part {
            Component::ParentDir => _ = tidy.pop(),
            part => tidy.push(part),
        }
    }
    // A loop of links makes ever longer paths.
    Some(tidy.strip_prefix(folder).ok()?.to_owned()).filter(|path| path.as_os_str().len() < 4096)
}
