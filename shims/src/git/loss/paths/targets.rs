//! Commands that write a file somewhere other than its own path.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Paths, Reach, Result};
use crate::git::loss::Loss;
use crate::git::loss::files::{self, Threatened};
use crate::git::loss::keepers::Keepers;
use crate::git::loss::overwrite::{Overwrite, Source};
use crate::git::porcelain;
use crate::git::repo::normalise;

impl Paths<'_> {
    /// The files that `git mv -f` would replace.
    pub(super) fn moved_over(&self) -> Result<Loss> {
        let Some((destination, sources)) = self.invocation.operands.split_last() else {
            return Ok(Loss::default());
        };
        let destination = self.repo.directory().join(destination);
        let is_folder = destination
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir());
        let targets = sources
            .iter()
            .map(|source| match Path::new(source).file_name() {
                Some(name) if is_folder => normalise(&destination.join(name)),
                _ => normalise(&destination),
            });
        let targets: Vec<_> = targets
            .filter(|target| target.symlink_metadata().is_ok_and(|found| !found.is_dir()))
            .collect();
        if targets.is_empty() {
            return Ok(Loss::default());
        }
        let pathspec = targets.iter().map(Into::into).collect();
        Ok(Overwrite {
            source: Source::Index,
            pathspec,
            takes_untracked: true,
            takes_ignored: true,
            takes_skipped: true,
            ..Overwrite::default()
        }
        .loss(self.repo)?)
    }

    /// The files that `git checkout-index -f --prefix` would replace, wherever that leads.
    pub(super) fn exported_over(&self, prefix: &OsStr) -> Result<(Reach, Loss)> {
        let (paths, mut loss) = (self.index_paths()?, Loss::default());
        if let Some(top) = self.repo.top()?.filter(|_| !paths.is_empty()) {
            let mut threatened = Vec::new();
            self.repo
                .git("ls-files -z --full-name --")?
                .args(paths)
                .start()?
                .records(|name| {
                    // An export to a folder outside the working tree replaces no work of this repository's.
                    let target =
                        normalise(&top.join(porcelain::path(&[prefix.as_bytes(), name].concat())));
                    let tracked = target
                        .strip_prefix(top)
                        .ok()
                        .filter(|target| *target == porcelain::path(name));
                    threatened.extend(
                        tracked
                            .into_iter()
                            .flat_map(|path| files::in_the_way(top, path))
                            .map(Threatened::on_disk),
                    );
                })?;
            loss.add(
                top.to_owned(),
                files::not_kept(
                    self.repo,
                    top,
                    threatened,
                    &Keepers::named(self.repo, &["HEAD"])?.with_index(),
                )?,
            );
        }
        Ok((
            if self.invocation.on("all") {
                Reach::Swept
            } else {
                Reach::Named
            },
            loss,
        ))
    }
}
