//! Which folders a build or an install can make again. Neither a save nor a checkpoint holds those.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_support::files::if_found;

/// The file by which a program marks a folder as its cache.
pub const CACHE_TAG: &str = "CACHEDIR.TAG";
/// How that file has to begin.
const SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";

/// The names that people give to folders of source as well as to folders of build products.
const AMBIGUOUS_NAMES: [&str; 4] = ["build", "dist", "target", "coverage"];
/// The size from which a folder with such a name is taken for build products, in bytes.
const LARGE: u64 = 10 << 20;

/// What the decision needs to know of a folder. The shims ask git, and the checkpoints read git's files.
pub trait Facts {
    /// The most entries that are looked at in one folder, at all depths together.
    const SEARCH_LIMIT: usize;

    fn path(&self) -> &Path;
    /// The folder's [`CACHE_TAG`], if that is a regular file.
    fn cache_tag(&self) -> Option<File>;
    /// Whether git is known to ignore the folder.
    fn is_ignored(&self) -> bool;
    /// False only if the folder is known to be no working tree, and to have no tracked file at any depth.
    fn may_hold_tracked_files(&self) -> bool;
}

/// Which of the files in a folder can be made again.
#[derive(Debug, PartialEq, Eq)]
pub enum Rebuildable {
    Nothing,
    /// The folder has the name of build products, but is small enough to be source. Its ignored files are work,
    /// though so often not that their loss calls for a save and never for a refusal.
    Perhaps,
    /// The untracked files that git ignores.
    IgnoredFiles(Exceptions),
    Everything(Exceptions),
}

/// The parts of a rebuildable folder that are not known to be rebuildable. Each path begins with the folder's.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Exceptions {
    /// The outermost working trees and bare repositories. Each is work as a whole.
    pub repositories: Vec<PathBuf>,
    /// The first folder that could not be read, or at which the search reached its limit.
    pub unsearched: Option<PathBuf>,
}

impl Rebuildable {
    pub fn in_folder<F: Facts>(folder: &F, policy: &Policy) -> Self {
        let path = folder.path();
        let is_tagged = folder.cache_tag().is_some_and(is_signed);
        let verdict = if is_tagged && !folder.may_hold_tracked_files() {
            Self::Everything
        } else if has_listed_name(path, policy) && folder.is_ignored() {
            Self::IgnoredFiles
        } else {
            return Self::Nothing;
        };
        let size_to_show = if has_ambiguous_name(path) && !is_tagged {
            LARGE
        } else {
            0
        };
        let search = Search::of(path, size_to_show, F::SEARCH_LIMIT);
        if search.found.repositories.iter().any(|top| top == path) {
            Self::Nothing
        } else if search.size_to_show > 0 {
            Self::Perhaps
        } else {
            verdict(search.found)
        }
    }
}

/// Whether the policy lists the folder's name. It matters only for such a folder whether git ignores it.
pub fn has_listed_name(folder: &Path, policy: &Policy) -> bool {
    let name = folder.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| policy.is_rebuildable(name))
}

/// Whether people also give a folder's name to one that holds work.
pub fn has_ambiguous_name(folder: &Path) -> bool {
    AMBIGUOUS_NAMES.iter().any(|name| folder.ends_with(name))
}

fn is_signed(mut tag: File) -> bool {
    let mut start = [0; SIGNATURE.len()];
    tag.read_exact(&mut start).is_ok() && start == *SIGNATURE
}

/// One pass over a folder, which finds its repositories and measures the rest. It follows no link.
struct Search {
    found: Exceptions,
    /// The bytes that are still missing for the folder to count as large. At zero, no more files are measured.
    size_to_show: u64,
    entries_left: usize,
}

impl Search {
    /// Searches level by level, so that the limit cuts off only the deepest folders.
    fn of(root: &Path, size_to_show: u64, limit: usize) -> Self {
        let mut search = Self {
            found: Exceptions::default(),
            size_to_show,
            entries_left: limit,
        };
        let mut pending = VecDeque::from([root.to_owned()]);
        while let Some(folder) = pending.pop_front() {
            match if_found(search.visit(&folder)) {
                Ok(subfolders) => pending.extend(subfolders.unwrap_or_default()),
                Err(_) => {
                    search.found.unsearched.get_or_insert(folder);
                    if search.entries_left == 0 {
                        break;
                    }
                }
            }
        }
        search
    }

    /// Lists one folder, and returns the subfolders that have to be searched too.
    fn visit(&mut self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let (mut subfolders, mut size) = (Vec::new(), 0_u64);
        let (mut has_git, mut has_head) = (false, false);
        for entry in fs::read_dir(folder)? {
            let entries_left = self.entries_left.checked_sub(1);
            self.entries_left = entries_left.ok_or(io::ErrorKind::QuotaExceeded)?;
            let entry = entry?;
            // An entry that has gone meanwhile must not pass for the whole folder having gone.
            let Some(kind) = if_found(entry.file_type())? else {
                continue;
            };
            let name = entry.file_name();
            has_head |= name == "HEAD";
            // uv marks folders of its cache with an empty `.git`, which leads to no repository.
            has_git |= name == ".git" && !entry.metadata().is_ok_and(|it| is_empty_file(&it));
            if kind.is_dir() {
                subfolders.push(entry.path());
            } else if size < self.size_to_show {
                size = size.saturating_add(entry.metadata().map_or(0, |file| file.len()));
            }
        }
        let has_folder = |name| subfolders.iter().any(|path| path.ends_with(name));
        if has_git || (has_head && has_folder("objects") && has_folder("refs")) {
            self.found.repositories.push(folder.to_owned());
            return Ok(Vec::new());
        }
        self.size_to_show = self.size_to_show.saturating_sub(size);
        Ok(subfolders)
    }
}

fn is_empty_file(file: &fs::Metadata) -> bool {
    file.is_file() && file.len() == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An ignored folder with no tracked file.
    struct Ignored(PathBuf);

    impl Facts for Ignored {
        const SEARCH_LIMIT: usize = 20;

        fn path(&self) -> &Path {
            &self.0
        }

        fn cache_tag(&self) -> Option<File> {
            File::open(self.0.join(CACHE_TAG)).ok()
        }

        fn is_ignored(&self) -> bool {
            true
        }

        fn may_hold_tracked_files(&self) -> bool {
            false
        }
    }

    fn write(path: PathBuf, size: u64) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        File::create(path).unwrap().set_len(size).unwrap();
    }

    fn judge(folder: &Path) -> Rebuildable {
        Rebuildable::in_folder(&Ignored(folder.to_owned()), &Policy::default())
    }

    #[test]
    fn an_ambiguous_name_needs_a_size_or_a_tag() {
        let root = tempfile::tempdir().unwrap();
        let [build, dist] = ["build", "dist"].map(|name| root.path().join(name));
        write(build.join("deep/a"), LARGE - 1);
        assert_eq!(judge(&build), Rebuildable::Perhaps);
        write(build.join("b"), 1);
        let none = Exceptions::default;
        assert_eq!(judge(&build), Rebuildable::IgnoredFiles(none()));

        write(dist.join(CACHE_TAG), 0);
        std::os::unix::fs::symlink(&build, dist.join("link")).unwrap();
        assert_eq!(judge(&dist), Rebuildable::Perhaps);
        fs::write(dist.join(CACHE_TAG), SIGNATURE).unwrap();
        assert_eq!(judge(&dist), Rebuildable::Everything(none()));
    }

    #[test]
    fn repositories_are_found_at_any_depth() {
        let root = tempfile::tempdir().unwrap();
        let venv = root.path().join(".venv");
        for file in ["bare/HEAD", "bare/objects/a", "bare/refs/a", "src/lib/.git"] {
            write(venv.join(file), 1);
        }
        write(venv.join("cache/.git"), 0);
        let expected = Exceptions {
            repositories: vec![venv.join("bare"), venv.join("src/lib")],
            unsearched: None,
        };
        assert_eq!(judge(&venv), Rebuildable::IgnoredFiles(expected));
        write(venv.join(".git/HEAD"), 1);
        assert_eq!(judge(&venv), Rebuildable::Nothing);
    }

    #[test]
    fn a_search_that_reaches_its_limit_says_where() {
        let root = tempfile::tempdir().unwrap();
        let venv = root.path().join(".venv");
        for number in 0..Ignored::SEARCH_LIMIT {
            write(venv.join(format!("many/{number}")), 0);
        }
        let expected = Exceptions {
            repositories: Vec::new(),
            unsearched: Some(venv.join("many")),
        };
        assert_eq!(judge(&venv), Rebuildable::IgnoredFiles(expected));
    }
}
