//! Keeps a long pathspec cheap to ask about.
//!
//! git compares each file with each pathspec, and a `status` does so several times. So for many plain
//! names it is asked about a few folders that hold them, and the answer is sifted here.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::repo::normalise;
use ai_sandbox_git::{Repo, Result};

use super::everything::whole_tree;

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
        let mut scope = Self::exact(pathspec);
        if pathspec.len() > MAX_ASKED
            && let Some((top, names)) = plain_names(repo, pathspec)?
        {
            let absolute = |folder: PathBuf| normalise(&top.join(folder)).into();
            scope.pathspec = folders(&names).into_iter().map(absolute).collect();
            scope.names = Some(names);
        }
        Ok(scope)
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
    match plain_names(repo, pathspec)? {
        Some((_, names)) if !names.is_empty() => Ok(names.into_iter().collect()),
        _ => Ok(whole_tree()),
    }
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
    let Some(top) = repo.top()? else {
        return Ok(None);
    };
    let (here, mut names) = (repo.pathspec_base(top), BTreeSet::new());
    for spec in pathspec {
        match here.join(spec).strip_prefix(top).map(normalise) {
            Ok(name) if !name.starts_with("..") => names.insert(name),
            _ => return Ok(None),
        };
    }
    Ok(Some((top, names)))
}

/// Whether a pathspec can only mean one path and what is below it.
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
    let mut deepest = BTreeSet::new();
    for depth in 1..=MAX_FOLDER_DEPTH {
        let cut = |name: &PathBuf| name.components().take(depth).collect();
        let folders: BTreeSet<_> = names.iter().map(cut).collect();
        if folders.len() > MAX_ASKED {
            break;
        }
        deepest = folders;
    }
    deepest
}
