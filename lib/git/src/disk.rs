//! The files that are on disk. One that cannot be examined counts as being there.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// What is at the path; `None` only if there is nothing.
fn metadata(path: &Path) -> Option<io::Result<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            None
        }
        found => Some(found),
    }
}

pub fn may_exist(path: &Path) -> bool {
    metadata(path).is_some()
}

/// What would have to go for a file to be written at `path`: a file there, the files in a directory
/// there, or a file in the place of one of its parents.
pub fn in_the_way(root: &Path, path: &Path) -> Vec<PathBuf> {
    let mut parents: Vec<_> = path.ancestors().skip(1).collect();
    parents.reverse();
    for parent in parents.into_iter().skip(1) {
        match metadata(&root.join(parent)) {
            Some(Ok(found)) if found.is_dir() => {}
            Some(_) => return vec![parent.to_owned()],
            None => return Vec::new(),
        }
    }
    below(root, path)
}

/// What would have to go for a file to be written at each of `paths`.
pub fn in_the_way_of(
    root: &Path,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Vec<PathBuf> {
    let paths = paths.into_iter();
    paths
        .flat_map(|path| in_the_way(root, path.as_ref()))
        .collect()
}

/// The files and links at or below `path`. A `.git` folder, and one that cannot be listed, are given
/// as themselves. Pipes, sockets and devices hold no work.
pub fn below(root: &Path, path: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = pending.pop() {
        let list = || {
            fs::read_dir(root.join(&path))?
                .map(|entry| Ok(path.join(entry?.file_name())))
                .collect::<io::Result<Vec<_>>>()
        };
        match metadata(&root.join(&path)) {
            Some(Ok(file)) if file.is_dir() && !is_git_folder(&path) => match list() {
                Ok(entries) => pending.extend(entries),
                Err(_) => found.push(path),
            },
            Some(Ok(file)) if !file.is_dir() && !file.is_file() && !file.is_symlink() => {}
            Some(_) => found.push(path),
            None => {}
        }
    }
    found
}

/// Whether the path is that of a repository's `.git`, which git may remove but never writes over.
pub fn is_git_folder(path: &Path) -> bool {
    path.ends_with(".git")
}

/// Whether a file or a link is at `path`, with only real folders on the way there.
pub fn has_file(root: &Path, path: &Path) -> bool {
    !is_folder(&root.join(path)) && in_the_way(root, path) == [path]
}

pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// The files in a submodule's folder. A `.git` file only points to the repository, and holds no work.
pub fn in_submodule(root: &Path, path: &Path) -> Vec<PathBuf> {
    let mut files = in_the_way(root, path);
    files.retain(|file| !is_git_folder(file) || is_folder(&root.join(file)));
    files
}
