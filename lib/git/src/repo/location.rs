//! Where a repository and its working tree are.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use bstr::ByteSlice;

use super::Repo;
use crate::{GitError, HashKind, Result, disk, porcelain};

/// The folders of a repository.
pub(super) struct Location {
    git_dir: PathBuf,
    /// The root of the working tree; `None` in a bare repository, or inside a git folder.
    top: Option<PathBuf>,
}

impl Repo<'_> {
    /// The root of the working tree; `None` only if git has said that there is none.
    pub fn top(&self) -> Result<Option<&Path>> {
        Ok(self.location()?.top.as_deref())
    }

    pub fn git_dir(&self) -> Result<&Path> {
        Ok(&self.location()?.git_dir)
    }

    /// The git folder that all worktrees share.
    pub fn common_dir(&self) -> Result<PathBuf> {
        self.path("--git-common-dir")
    }

    fn location(&self) -> Result<&Location> {
        self.location.get_or_try_init(|| {
            // Unlike `--show-toplevel`, `--show-cdup` succeeds without a working tree, and prints nothing.
            let query = self.git("rev-parse --absolute-git-dir --show-cdup");
            let printed = query.output()?;
            let lines: Vec<_> = printed.split_str("\n").collect();
            let (git_dir, way_up) = match lines[..] {
                [git_dir, way_up, b""] if Path::is_dir(&porcelain::path(git_dir)) => {
                    (porcelain::path(git_dir), Some(way_up))
                }
                [git_dir, b""] => (porcelain::path(git_dir), None),
                // A folder's name has a line break.
                _ => {
                    return Ok(Location {
                        git_dir: self.path("--absolute-git-dir")?,
                        top: Some(self.path("--show-toplevel")?),
                    });
                }
            };
            let top =
                way_up.map(|way_up| normalise(&self.directory().join(porcelain::path(way_up))));
            Ok(Location { git_dir, top })
        })
    }

    /// The absolute path that `git rev-parse OPTION` prints.
    fn path(&self, option: &str) -> Result<PathBuf> {
        let query = self.git_with(&[], "rev-parse --path-format=absolute");
        query.arg(option).path()
    }

    /// Where git looks for `name`, such as `hooks/pre-push`. It need not exist, and its parent need not be a folder.
    pub fn git_path(&self, name: &str) -> Result<PathBuf> {
        let query = self.git_with(&[], "rev-parse --git-path").arg(name);
        Ok(real_path(&self.directory().join(query.path()?)))
    }

    /// The repository's hash function, and the absolute path of its folder `objects`.
    pub fn object_store(&self) -> Result<(HashKind, PathBuf)> {
        let query = "rev-parse --show-object-format --path-format=absolute --git-path objects";
        match self.git(query).line()?.split_once_str("\n") {
            Some((b"sha1", folder)) => Ok((HashKind::Sha1, porcelain::path(folder))),
            Some((b"sha256", folder)) => Ok((HashKind::Sha256, porcelain::path(folder))),
            _ => Err(GitError::garbled("rev-parse")),
        }
    }

    /// The directory that the command starts in, after each `-C`.
    pub fn directory(&self) -> PathBuf {
        let mut directory = PathBuf::from(".");
        for step in self.globals.iter().filter(|global| global.name == "-C") {
            directory.extend(&step.value);
        }
        fs::canonicalize(&directory).unwrap_or(directory)
    }

    /// What a relative pathspec starts from. For a command outside its working tree, that is the root.
    pub fn pathspec_base(&self, top: &Path) -> PathBuf {
        match self.directory() {
            here if here.starts_with(top) => here,
            _ => top.to_owned(),
        }
    }

    /// Whether the command starts in another directory than the caller's.
    pub fn changes_directory(&self) -> bool {
        self.global("-C").is_some()
    }

    /// The git folder that the command is given, so that it does not look upwards for one.
    pub fn named_git_dir(&self) -> Option<PathBuf> {
        let option = self.global("--git-dir").and_then(|it| it.value.clone());
        let named = option.or_else(|| self.variable("GIT_DIR"))?;
        Some(self.directory().join(named))
    }

    /// Whether the file system shows that git would find no repository. A query that fails does not.
    pub fn is_absent(&self) -> bool {
        let is_missing = |path: &Path| !disk::may_exist(path);
        let directory = self.directory();
        if is_missing(&directory) {
            return true;
        }
        if let Some(git_dir) = self.named_git_dir() {
            return !git_dir.is_file() && is_missing(&git_dir.join("HEAD"));
        }
        let ceilings: Vec<_> =
            env::split_paths(&self.variable("GIT_CEILING_DIRECTORIES").unwrap_or_default())
                .collect();
        let mut searched = directory.ancestors().take_while(|folder| {
            *folder == directory || !ceilings.iter().any(|ceiling| ceiling == folder)
        });
        directory.is_absolute()
            && searched
                .all(|folder| is_missing(&folder.join(".git")) && is_missing(&folder.join("HEAD")))
    }
}

/// Resolves `.` and `..` by the text alone, as git does in a pathspec.
pub fn normalise(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.has_root() || plain.file_name().is_some() => {
                _ = plain.pop()
            }
            part => plain.push(part),
        }
    }
    plain
}

/// The path with its links resolved, if it exists.
pub fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| normalise(path))
}
