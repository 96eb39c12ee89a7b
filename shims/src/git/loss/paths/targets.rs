//! Commands that write over files which they choose in ways of their own.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::Loss;

use super::{Paths, Result};
use crate::git::loss::copies::{SurvivingCopies, Version};
use crate::git::loss::overwrite::{Overwrite, Source};
use crate::git::loss::{disk, everything};
use crate::git::porcelain;
use crate::git::repo::{self, normalise};
use crate::input;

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
        Ok(Overwrite {
            source: Source::Index,
            pathspec,
            ..Overwrite::removal()
        }
        .loss(self.repo, self.policy)?)
    }

    /// The file that `git merge-file` would write its result to. It follows a link.
    pub(super) fn merged_into(&self) -> Result<Loss> {
        self.replaced(|top| {
            let file = self
                .invocation
                .operand(0)
                .and_then(|name| self.repo.directory().join(name).canonicalize().ok());
            Ok(Vec::from_iter(file.and_then(|file| {
                Some(file.strip_prefix(top).ok()?.to_owned())
            })))
        })
    }

    /// The files that `git apply --reverse` would take a patch out of.
    pub(super) fn patched(&self) -> Result<Loss> {
        let invocation = self.invocation;
        let files: Vec<_> = invocation
            .operands
            .iter()
            .map(|name| {
                if name == "-" {
                    name.into()
                } else {
                    self.repo.directory().join(name)
                }
            })
            .collect();
        let files = if files.is_empty() {
            vec![PathBuf::from("-")]
        } else {
            files
        };
        let patches = files
            .iter()
            .filter(|file| *file == Path::new("-") || disk::may_exist(file))
            .map(|file| input::named(file));
        let patches = patches.collect::<std::result::Result<Vec<_>, _>>()?;
        self.replaced(|_| {
            let mut paths = Vec::new();
            // Each direction names one side of a rename.
            for (patch, direction) in patches
                .iter()
                .flat_map(|patch| [(patch, "--reverse"), (patch, "--no-reverse")])
            {
                let options = [("-p", "p"), ("--directory", "directory")]
                    .into_iter()
                    .filter_map(|(flag, name)| Some([flag.as_ref(), invocation.value(name)?]));
                let query = self
                    .repo
                    .git("apply --numstat -z --allow-empty")?
                    .arg(direction)
                    .args(invocation.on("recount").then_some("--recount"))
                    .args(options.flatten());
                query.input(patch)?.records(|record| {
                    paths.extend(
                        record
                            .splitn(3, |&byte| byte == b'\t')
                            .nth(2)
                            .map(porcelain::path),
                    )
                })?;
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
                self.repo
                    .git_on("ls-files -z --full-name", &pathspec)?
                    .records(|name| {
                        let target = normalise(
                            &top.join(porcelain::path(&[prefix.as_bytes(), name].concat())),
                        );
                        paths.extend(
                            Some(porcelain::path(name)).filter(|path| top.join(path) == target),
                        );
                    })?;
            }
            Ok(paths)
        })
    }

    /// The loss of the versions on disk at `paths`, which is given the root and answers from there.
    fn replaced(&self, paths: impl FnOnce(&Path) -> repo::Result<Vec<PathBuf>>) -> Result<Loss> {
        let Some(top) = self.repo.top()? else {
            return Ok(Loss::default());
        };
        let Ok(paths) = paths(top) else {
            return Ok(everything::uncommitted(
                self.repo,
                self.policy,
                &everything::whole_tree(),
                false,
            )?);
        };
        let versions = paths
            .iter()
            .flat_map(|path| disk::in_the_way(top, path))
            .map(Version::on_disk)
            .collect();
        let copies = SurvivingCopies {
            index: !self.invocation.any_on(&["index", "3way"]),
            ..SurvivingCopies::default()
        };
        Ok(Loss::of_files(top, copies.lost(self.repo, top, versions)))
    }
}
