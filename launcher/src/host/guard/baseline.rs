//! A shared folder's control files as they were before the agent started.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::repo::normalise;
use ai_sandbox_support::Versioned;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::node::Node;
use super::pointer::{Lead, lead};
use super::scan::{Found, Role};
use super::self_running::{self, Runs};
use crate::config::git_config;
use crate::short_hash;

/// The names that git looks for in a folder of hooks, and the two scripts that husky's hooks call.
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg \
    post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update \
    reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change \
    p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit h husky.sh";

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Baseline {
    pub folder: OsString,
    /// The control files, and the files that run unasked, sorted by path.
    controls: Vec<(OsString, Node)>,
    /// The hooks and included configs that the user's own settings look for in the working tree.
    pub in_working_tree: Vec<OsString>,
    /// Those of them that are included configs, or folders on the way to one.
    #[serde(default)]
    pub included: Vec<OsString>,
    /// The real path to which each `.git` file or link led, which is empty if there was none.
    #[serde(default)]
    leads: Vec<(OsString, OsString)>,
    /// The files that run by themselves, each with its fingerprint.
    self_running: Vec<(OsString, String)>,
}

/// The baselines of a workspace's runs that have not been settled.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Baselines {
    pub baselines: Vec<Baseline>,
}

impl Versioned for Baselines {
    const VERSION: u32 = 1;
}

impl Baselines {
    /// Notes changes that the user has made, each with its baseline's folder.
    pub fn adopt(&mut self, changes: Vec<(OsString, PathBuf, Node)>) {
        for (folder, path, node) in changes {
            if let Some(baseline) = self.baselines.iter_mut().find(|own| own.folder == folder) {
                baseline.adopt(&path, node);
            }
        }
    }
}

impl Baseline {
    /// `hooks` is the folder in which the user's git looks for hooks, which their global config may have named.
    pub fn take(root: &Dir, folder: &Path, found: &Found, hooks: Option<&Path>) -> Self {
        let (mut controls, mut places) = (BTreeMap::new(), hooks.map(hooks_in).unwrap_or_default());
        for path in &found.self_running {
            if self_running::of(path) == Some(Runs::Unasked) {
                controls.extend(Node::at(root, path).map(|node| (OsString::from(path), node)));
            }
        }
        let (mut includes, mut leads) = (Vec::new(), Vec::new());
        for (path, role) in found.controls(root) {
            if let Some(node) = Node::at(root, &path) {
                let files = referred_to(&path, role, &node);
                let is_hook = |file: &&PathBuf| HOOKS.split(' ').any(|name| file.ends_with(name));
                if role == Role::Config {
                    includes.extend(files.iter().filter(|file| !is_hook(file)).cloned());
                }
                if role == Role::Pointer {
                    leads.push((path.clone().into(), real_lead(&folder.join(&path), &node)));
                }
                places.extend(files);
                controls.insert(OsString::from(path), node);
            }
        }
        let in_working_tree = on_the_way(root, folder, places);
        for (path, node) in &in_working_tree {
            controls.extend(node.clone().map(|node| (path.clone(), node)));
        }
        let with_fingerprint = |path: &PathBuf| (path.into(), fingerprint(root, path));
        Self {
            folder: folder.into(),
            controls: controls.into_iter().collect(),
            in_working_tree: in_working_tree.into_keys().collect(),
            included: on_the_way(root, folder, includes).into_keys().collect(),
            leads,
            self_running: found.self_running.iter().map(with_fingerprint).collect(),
        }
    }

    pub fn get(&self, path: &Path) -> Option<&Node> {
        let index = (self.controls).binary_search_by(|(own, _)| own.as_os_str().cmp(path.as_ref()));
        Some(&self.controls[index.ok()?].1)
    }

    /// Takes what the user has put at a path for their own.
    pub fn adopt(&mut self, path: &Path, node: Node) {
        match (self.controls).binary_search_by(|(own, _)| own.as_os_str().cmp(path.as_ref())) {
            Ok(index) => self.controls[index].1 = node,
            Err(index) => self.controls.insert(index, (path.into(), node)),
        }
    }

    /// Whether a pointer that has not changed itself now leads to another folder, as it does once a link is put in its way.
    pub fn is_diverted(&self, path: &Path, pointer: &Node) -> bool {
        let before = self.leads.iter().find(|(own, _)| own == path);
        let now = || real_lead(&Path::new(&self.folder).join(path), pointer);
        before.is_some_and(|(_, before)| {
            ![before.as_os_str(), "".as_ref()].contains(&now().as_os_str())
        })
    }

    /// Those of these files that are new or have changed.
    pub fn changed(&self, root: &Dir, mut self_running: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let before = BTreeMap::from_iter(self.self_running.clone());
        self_running.retain(|path| before.get(path.as_os_str()) != Some(&fingerprint(root, path)));
        self_running
    }
}

fn real_lead(path: &Path, pointer: &Node) -> OsString {
    match lead(path, pointer) {
        Lead::To(real) => real.into(),
        Lead::Nowhere(_) | Lead::Unknown => OsString::new(),
    }
}

/// What is at each of the places that lie in `folder`, and at each step on the way to them. A folder on the way could
/// be swapped for a link, and where a link leads is a place too.
fn on_the_way(
    root: &Dir,
    folder: &Path,
    mut places: Vec<PathBuf>,
) -> BTreeMap<OsString, Option<Node>> {
    let mut nodes = BTreeMap::new();
    while let Some(place) = places.pop() {
        let Some(place) = tidied(&place, folder) else {
            continue;
        };
        for path in place.ancestors() {
            if path.file_name().is_none() || nodes.contains_key(path.as_os_str()) {
                continue;
            }
            let node = Node::at(root, path);
            if let (Some(Node::Link(target)), Ok(rest)) = (&node, place.strip_prefix(path)) {
                places.push(path.with_file_name(target).join(rest));
            }
            nodes.insert(path.into(), node);
        }
    }
    nodes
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
        (Role::Link, _) => Vec::new(),
        (_, Node::Link(target)) => vec![path.with_file_name(target)],
        (Role::Config, Node::File { bytes, .. }) => named_in_config(path, bytes),
        _ => Vec::new(),
    }
}

/// The files that a config includes, and the hooks that it points to.
fn named_in_config(path: &Path, text: &[u8]) -> Vec<PathBuf> {
    let (mut files, mut top, mut hooks) = (Vec::new(), path.with_file_name(".."), None);
    if !git_config::mentions(text, &["hookspath", "include"]) {
        return files;
    }
    for (key, value) in git_config::parse(text).unwrap_or_default() {
        let Some(value) = value.as_deref().map(OsStr::from_bytes) else {
            continue;
        };
        if key == b"core.worktree" {
            top = path.with_file_name(value);
        } else if key == b"core.hookspath" {
            hooks = Some(value.to_owned());
        } else if key.starts_with(b"include") && key.ends_with(b".path") {
            files.push(path.with_file_name(value));
        }
    }
    if let Some(hooks) = hooks {
        files.extend(hooks_in(&top.join(hooks)));
    }
    files
}

/// The paths of all hooks in a folder. husky's are in one called `_`, and run the scripts of the same names beside it.
fn hooks_in(folder: &Path) -> Vec<PathBuf> {
    let mut hooks = Vec::from_iter(HOOKS.split(' ').map(|name| folder.join(name)));
    if folder.ends_with("_") {
        hooks.extend(HOOKS.split(' ').map(|name| folder.with_file_name(name)));
    }
    hooks
}

/// The path from `folder`, with no dots. `None` if it is not inside.
pub(in crate::host) fn tidied(path: &Path, folder: &Path) -> Option<PathBuf> {
    let tidy = normalise(&folder.join(path));
    // A loop of links makes ever longer paths.
    Some(tidy.strip_prefix(folder).ok()?.to_owned()).filter(|path| path.as_os_str().len() < 4096)
}
