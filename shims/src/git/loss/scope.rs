//! Keeps a long pathspec cheap to ask about.
//!
//! git compares each file with each pathspec, and a `status` does so several times. So for many plain
//! names it is asked about a few folders that hold them, and the answer is sifted here.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::everything::whole_tree;
use crate::git::repo::{Repo, Result, normalise};

/// Comparing a file with this many pathspecs costs git about as much as looking at it on disk.
const MAX_ASKED: usize = 32;
const MAX_FOLDER_DEPTH: usize = 16;

pub(super) struct Scope {
    /// What to ask git about. Empty for the whole tree.
    pub pathspec: Vec<OsString>,
    /// The names from the root, if `pathspec` takes in more than they do.
    names: Option<BTreeSet<PathBuf>>,
}

impl Scope {
    pub fn exact(pathspec: &[OsString]) -> Self {
        Self {
            pathspec: pathspec.to_vec(),
            names: None,
        }
    }

    pub fn widened(repo: &Repo, pathspec: &[OsString]) -> Result<Self> {
        let names = if pathspec.len() > MAX_ASKED {
            plain_names(repo, pathspec)?
        } else {
            None
        };
        let Some((top, names)) = names else {
            return Ok(Self::exact(pathspec));
        };
        Ok(Self {
            pathspec: folders(&names)
                .iter()
                .map(|folder| normalise(&top.join(folder)).into())
                .collect(),
            names: Some(names),
        })
    }

    pub fn is_widened(&self) -> bool {
        self.names.is_some()
    }

    /// Whether the command's own pathspec takes in a path that git has reported.
    pub fn holds(&self, path: &Path) -> bool {
        self.names
            .as_ref()
            .is_none_or(|names| path.ancestors().any(|part| names.contains(part)))
    }
}

/// The paths, from the root, below which a command with this pathspec can act. It takes no query that
/// the pathspec could make fail.
pub(super) fn reach(repo: &Repo, pathspec: &[OsString]) -> Result<Vec<PathBuf>> {
    let names = plain_names(repo, pathspec)?.filter(|(_, names)| !names.is_empty());
    Ok(names.map_or_else(whole_tree, |(_, names)| names.into_iter().collect()))
}

/// The root, and each pathspec as a path from there. `None` if one is a pattern, leaves the working
/// tree, or comes by way of a link.
fn plain_names<'r>(
    repo: &'r Repo,
    pathspec: &[OsString],
) -> Result<Option<(&'r Path, BTreeSet<PathBuf>)>> {
    if !pathspec.iter().all(is_plain) || repo.ignores_case_in_pathspecs() {
        return Ok(None);
    }
    Ok(repo.top()?.and_then(|top| {
        let here = repo.pathspec_base(top);
        let from_root = |spec: &OsString| {
            Some(normalise(here.join(spec).strip_prefix(top).ok()?))
                .filter(|name| !name.starts_with(".."))
        };
        Some((top, pathspec.iter().map(from_root).collect::<Option<_>>()?))
    }))
}

/// Whether it can only mean one path and what is below it.
fn is_plain(spec: &OsString) -> bool {
    let bytes = spec.as_bytes();
    let is_folder_only = ["/", "/.", "/.."]
        .iter()
        .any(|end| bytes.ends_with(end.as_bytes()));
    !is_folder_only
        && !matches!(bytes, [] | [b':', ..])
        && !bytes.iter().any(|byte| br"*?[\".contains(byte))
}

/// The names cut to the greatest depth at which few enough are left; none, which is the whole tree,
/// if even the first has too many.
fn folders(names: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let cut_to = |depth| {
        names
            .iter()
            .map(|name| name.components().take(depth).collect())
            .collect()
    };
    (1..=MAX_FOLDER_DEPTH)
        .map(cut_to)
        .take_while(|folders: &BTreeSet<PathBuf>| folders.len() <= MAX_ASKED)
        .last()
        .unwrap_or_default()
}
