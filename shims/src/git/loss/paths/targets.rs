//! Commands that write over files which they choose in ways of their own.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_git::copies::SurvivingCopies;
use ai_sandbox_git::repo::normalise;
use ai_sandbox_git::{GitError, disk, porcelain};

use super::{Paths, Result};
use crate::git::loss::everything;
use crate::git::loss::overwrite::{Overwrite, Source};

impl Paths<'_> {
    /// The files that `git mv -f` would replace.
    pub(super) fn moved_over(&self) -> Result<Loss> {
        let Some((destination, sources)) = self.invocation.operands.split_last() else {
            return Ok(Loss::default());
        };
        let destination = self.repo.directory().join(destination);
        let is_folder = disk::is_folder(&destination);
        let targets = sources
            .iter()
            .map(|source| match Path::new(source).file_name() {
                Some(name) if is_folder => normalise(&destination.join(name)),
                _ => normalise(&destination),
            });
        let is_file = |target: &PathBuf| disk::may_exist(target) && !disk::is_folder(target);
        let pathspec: Vec<OsString> = targets.filter(is_file).map(Into::into).collect();
        if pathspec.is_empty() {
            return Ok(Loss::default());
        }
        let removal = Overwrite {
            source: Source::Index,
            pathspec,
            ..Overwrite::removal()
        };
        Ok(removal.loss(self.repo, self.policy)?)
    }

    /// The file that `git merge-file` would write its result to. It follows a link.
    pub(super) fn merged_into(&self) -> Result<Loss> {
        self.replaced(|top| {
            if let Some(name) = self.invocation.operand(0)
                && let Ok(file) = self.repo.directory().join(name).canonicalize()
                && let Ok(path) = file.strip_prefix(top)
            {
                return Ok(vec![path.to_owned()]);
            }
            Ok(Vec::new())
        })
    }

    /// The files that `git apply --reverse` would take a patch out of.
    pub(super) fn patched(&self) -> Result<Loss> {
        let (invocation, mut patches) = (self.invocation, Vec::new());
        for file in &invocation.operands {
            patches.extend(self.read_input(file)?);
        }
        if invocation.operands.is_empty() {
            patches.extend(self.read_input("-".as_ref())?);
        }
        let mut options = Vec::<&OsStr>::new();
        if invocation.on("recount") {
            options.push("--recount".as_ref());
        }
        for (flag, name) in [("-p", "p"), ("--directory", "directory")] {
            if let Some(value) = invocation.value(name) {
                options.extend([flag.as_ref(), value]);
            }
        }
        self.replaced(|_| {
            let mut paths = Vec::new();
            for patch in &patches {
                // Each direction names one side of a rename.
                for direction in ["--reverse", "--no-reverse"] {
                    let query = self.repo.git("apply --numstat -z --allow-empty");
                    let query = query.arg(direction).args(&options).input(&patch[..]);
                    query.records(|record| {
                        let path = record.splitn(3, |&byte| byte == b'\t').nth(2);
                        paths.extend(path.map(porcelain::path));
                    })?;
                }
            }
            Ok(paths)
        })
    }

    /// The files that `git checkout-index -f --prefix` would replace, if the prefix leads back to them.
    /// An export to any other folder replaces no work of this repository's.
    pub(super) fn exported_over(&self, prefix: &OsStr) -> Result<Loss> {
        let pathspec = self.index_paths()?;
        self.replaced(|top| {
            let mut paths = Vec::new();
            if !pathspec.is_empty() {
                self.repo.index(&pathspec, |path, _| {
                    let target = OsString::from_iter([prefix, path.as_os_str()]);
                    if normalise(&top.join(target)) == top.join(&path) {
                        paths.push(path);
                    }
                })?;
            }
            Ok(paths)
        })
    }

    /// The loss of the versions on disk at `paths`, which is given the root and answers from there.
    fn replaced(
        &self,
        paths: impl FnOnce(&Path) -> Result<Vec<PathBuf>, GitError>,
    ) -> Result<Loss> {
        let Some(top) = self.repo.top()? else {
            return Ok(Loss::default());
        };
        let Ok(paths) = paths(top) else {
            return Ok(everything::in_whole_tree(self.repo, self.policy)?);
        };
        let copies = SurvivingCopies {
            index: !self.invocation.any_on(&["index", "3way"]),
            ..SurvivingCopies::default()
        };
        Ok(copies.loss_of_files(self.repo, top, disk::in_the_way_of(top, paths)))
    }
}
